import os
import shutil
import signal
import sys
import tempfile

import pytest

sys.path.insert(0, os.path.dirname(__file__))
pytest.register_assert_rewrite("harness")

from harness import Site  # noqa: E402

# A shell ignores these in what it starts in the background, and every job of the tests would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def bare():
    """No daemon yet. The path is short, because a socket's must be."""
    directory = tempfile.mkdtemp(prefix="lb", dir="/tmp")
    place = Site(directory)
    try:
        yield place
    finally:
        place.close()
        shutil.rmtree(directory)


@pytest.fixture
def site(bare):
    bare.start_daemon("--state-dir", bare.directory / "state")
    return bare
