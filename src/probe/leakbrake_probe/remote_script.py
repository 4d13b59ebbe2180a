"""What a Python with PEP 768 is asked to run, with a call of enter() added. It is short, as the main thread waits."""

import _imp
import os
import sys


def enter(library: str, directory: bytes, error_path: bytes) -> None:
    functions = getattr(sys.modules.get("leakbrake_probe"), "native", None)
    try:
        if not functions:
            _imp.create_dynamic(type("Spec", (), {"name": "recorder", "origin": library}))  # type: ignore[arg-type]
    except Exception as error:
        functions = error.args[0] if error.args else None
    if type(functions) is dict:
        functions["attach"](directory, error_path)
    elif not os.path.lexists(error_path):
        os.symlink(f"it cannot load the recorder: {functions}", error_path)
