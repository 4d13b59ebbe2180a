import json
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

sys.path.insert(0, os.path.dirname(__file__))
pytest.register_assert_rewrite("harness")

from harness import Site  # noqa: E402

# A shell ignores these in what it starts in the background, and every job of the tests would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_collection_modifyitems(items):
    """Tests run side by side, and a long one that began last would keep the rest waiting."""
    items.sort(key=lambda item: not item.get_closest_marker("long"))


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


@pytest.fixture
def quick(bare):
    """A daemon on a simulated clock, for tests that only wait for a verdict."""
    bare.simulate_clock()
    bare.start_daemon("--state-dir", bare.directory / "state")
    return bare


@pytest.fixture
def receiver():
    """It keeps what is posted to each path, and first answers with the statuses in `refusals`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.refusals.pop(0) if server.refusals else 200
            if status == 200:
                server.got.setdefault(self.path, []).append(body)
            server.times.append(time.time())
            self.send_response(status)
            if status == 429 and server.retry_after:
                self.send_header("Retry-After", server.retry_after)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.got, server.refusals, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
    server.times, server.retry_after = [], None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
