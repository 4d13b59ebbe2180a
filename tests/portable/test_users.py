"""The tarball and the wheel, for an ordinary user of an old system with no compiler and none of our libraries."""

import http.server
import json
import re
import shutil
import signal
import ssl
import subprocess
import threading
from pathlib import Path

import pytest
from guest import PYTHONS, Guest, artefact
from harness import until

TRAINER = """import time
kept = []
while True:
    kept.append(bytearray(1 << 20))
    time.sleep(0.05)
"""
OURS = re.compile(r"lib(systemd|proc2|procps|microhttpd|jansson|curl|sqlite3|inih)\b.*\.so.*")


@pytest.fixture(params=PYTHONS)
def guest(bare, request):
    return Guest(bare, request.param)


def install_wheel(guest):
    guest.ok(guest.python, "-m", "venv", "venv")
    guest.add_to_path(guest.home / "venv/bin")
    guest.python = "python"
    before = set((guest.home / "venv").rglob("*"))
    guest.ok("pip", "install", "--no-index", shutil.copy(artefact(".whl"), guest.home))
    return before


def unpack_tarball(guest):
    subprocess.run(["tar", "-xf", artefact(".tar.gz"), "-C", guest.home], check=True)
    (top,) = guest.home.glob("leakbrake-*-linux-*")
    return top


def catches_a_leak(guest):
    (guest.home / "train.py").write_text(TRAINER)
    run = guest.start("leakbrake", "run", "--limit", "150M", "--report", "a.html", guest.python, "train.py")
    assert run.finish() == 124 and "train.py:4   kept.append" in run.err, run.err
    assert "Dygraph" in (guest.home / "a.html").read_text()
    (job,) = json.loads(guest.ok("leakbrake", "list", "--all", "--json"))
    assert job["cause"]["locations"][0]["line"] == 4
    assert json.loads(guest.ok("leakbrake", "top", "--json", job["id"]))["sites"][0]["locations"][0]["line"] == 4


def test_the_root_is_bare(guest):
    # The Python of glibc228 keeps libraries of its own where no other program looks.
    names = [
        path.name
        for top in ("bin", "lib", "lib64", "usr")
        for path in (guest.root / top).rglob("*")
        if not path.is_dir()
    ]
    assert "libc.so.6" in names
    assert [name for name in names if name in ("cc", "gcc", "systemctl") or OURS.fullmatch(name)] == []
    facts = guest.ok(guest.python, "-c", "import os; print(os.getuid(), os.confstr('CS_GNU_LIBC_VERSION'))")
    assert facts == f"65534 glibc {'2.28' if 'glibc228' in guest.root.name else '2.31'}\n"


def test_the_wheel_catches_a_leak_and_uninstalls(guest):
    before = install_wheel(guest)
    assert (guest.home / "venv/bin/leakbrake").read_bytes().startswith(b"\x7fELF")
    assert "/site-packages/" in guest.ok("python", "-c", "import leakbrake; print(leakbrake.__file__)")
    catches_a_leak(guest)
    guest.ok("pip", "uninstall", "--yes", "leakbrake")
    left = set((guest.home / "venv").rglob("*")) - before
    assert [path for path in left if "leakbrake" in str(path.relative_to(guest.home))] == []


@pytest.mark.parametrize("option", ["--user", "--target=.local"])
def test_the_wheel_works_outside_a_virtual_environment(bare, option):
    guest = Guest(bare, "glibc228")
    guest.ok(guest.python, "-m", "pip", "install", "--no-index", option, shutil.copy(artefact(".whl"), guest.home))
    guest.add_to_path(guest.home / ".local/bin")
    said = guest.ok("leakbrake", "run", guest.python, "-c", "import sitecustomize; print(sitecustomize.__file__)")
    assert said.startswith(f"{guest.home}/.local/share/leakbrake/probe/")
    assert len(json.loads(guest.ok("leakbrake", "list", "--all", "--json"))) == 1


def test_the_tarball_catches_a_leak_after_a_move_and_through_a_link(guest):
    top = unpack_tarball(guest)
    guest.ok(top / "bin/leakbrake", "--version")
    top = top.rename(guest.home / "another place")
    (guest.home / "bin").mkdir()
    (guest.home / "bin/leakbrake").symlink_to(top / "bin/leakbrake")
    guest.add_to_path(guest.home / "bin")
    catches_a_leak(guest)


@pytest.mark.parametrize("origin", ["wheel", "tarball"])
def test_the_module_finds_the_program_and_the_probe_without_path(bare, origin):
    guest = Guest(bare, "debian11")
    if origin == "wheel":
        install_wheel(guest)
        guest.python = guest.home / "venv/bin/python"
    else:
        guest.env["PYTHONPATH"] = str(unpack_tarball(guest) / "share/leakbrake/python")
    guest.env["PATH"] = "/nonexistent"
    (guest.home / "train.py").write_text(f"import leakbrake; leakbrake.watch(limit='150M'); {TRAINER}")
    run = guest.start(guest.python, "train.py")
    assert run.finish() == -signal.SIGTERM, run.err
    until(lambda: "train.py:4   kept.append" in run.err, "the faulty line")


def test_history_outlives_the_daemon(bare):
    """The bundled SQLite is much newer than the one that the other suites run with."""
    guest = Guest(bare, "glibc228")
    guest.add_to_path(unpack_tarball(guest) / "bin")
    guest.env["LEAKBRAKE_SOCKET"] = str(bare.socket)
    for count in (1, 2):
        daemon = guest.start("leakbraked", "--socket", bare.socket, "--listen", "127.0.0.1:0", "--state-dir", "state")
        daemon.says("is ready")
        guest.ok("leakbrake", "run", guest.python, "-c", "pass")
        assert len(json.loads(guest.ok("leakbrake", "list", "--all", "--json"))) == count, daemon.err
        daemon.terminate()
        assert daemon.finish() == 0


def test_the_bundled_libraries_come_before_ld_library_path(bare):
    guest = Guest(bare, "debian11")
    top = unpack_tarball(guest)
    (guest.home / "others").mkdir()
    for library in top.glob("libexec/leakbrake/*"):
        (guest.home / "others" / library.name).write_text("not the library that we were built with")
    for program in ("leakbrake", "leakbraked"):
        start = "import os, sys; os.execve(sys.argv[1], ['-', '--version'], {'LD_LIBRARY_PATH': 'others'})"
        guest.ok(guest.python, "-c", start, top / "bin" / program)


def make_certificate(stem):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=hook -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", f"{stem}.key", "-out", f"{stem}.crt"], check=True, capture_output=True)
    return Path(f"{stem}.crt")


@pytest.fixture
def hook(tmp_path):
    """An HTTPS server that keeps what it is sent."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            server.notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.notices, server.certificate = [], make_certificate(tmp_path / "hook")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(server.certificate, tmp_path / "hook.key")
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("bundle", ["etc/ssl/certs/ca-certificates.crt", "etc/pki/tls/certs/ca-bundle.crt"])
def test_webhooks_trust_the_hosts_certificates_and_no_others(bare, hook, tmp_path, bundle):
    guest = Guest(bare, "glibc228")
    address = f"https://127.0.0.1:{hook.server_port}/"
    command = [unpack_tarball(guest) / "bin/leakbrake", "doctor", "--test-notify", "--notify", address]
    (guest.home / bundle).parent.mkdir(parents=True)
    shutil.copy(make_certificate(tmp_path / "other"), guest.home / bundle)
    refused = guest.start(*command)
    assert refused.finish() != 0 and "certificate" in refused.out + refused.err and hook.notices == []
    shutil.copy(hook.certificate, guest.home / bundle)
    guest.ok(*command)
    assert [notice["change"] for notice in hook.notices] == ["test"]
