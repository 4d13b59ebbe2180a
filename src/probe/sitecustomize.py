"""Starts leakbrake's probe, then hands over to the sitecustomize that this one hides. Any Python can read this file."""

import os
import sys


def _start():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    try:
        if sys.version_info >= (3, 9) and "LEAKBRAKE_PROBE_SOCKET" in os.environ:  # noqa: UP036
            import leakbrake_probe

            if leakbrake_probe.is_main_interpreter():
                leakbrake_probe.start()
    except Exception:
        pass
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        sys.modules["sitecustomize"] = ours
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise


_start()
