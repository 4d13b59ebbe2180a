"""The process that speaks HTTP: what it may do, and what happens when it fails or is flooded."""

import os
import signal
import socket
import threading
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest
from harness import PATIENCE, alive, helper_pid, hog, until


def status_of(pid):
    return dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines() if ":\t" in line)


def connect(site, tcp=False):
    link = socket.socket(socket.AF_INET if tcp else socket.AF_UNIX)
    link.settimeout(PATIENCE)
    link.connect(("127.0.0.1", site.port) if tcp else str(site.socket))
    return link


def head(path, length, more=""):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n{more}\r\n".encode()


def test_it_has_no_capabilities_no_files_and_a_filter(site):
    site.ok("run", "true")
    pid = helper_pid(site.daemon.pid, "lb-http")
    status = status_of(pid)
    assert {int(status[key], 16) for key in ("CapPrm", "CapEff", "CapAmb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            assert int(path.name) <= 2 or os.readlink(path).startswith(("socket:", "anon_inode:", "pipe:"))


@pytest.mark.parametrize(("mishap", "said"), [(signal.SIGKILL, "has exited"), (signal.SIGSTOP, "does not answer")])
def test_a_job_is_guarded_without_it_and_it_comes_back(site, mishap, said):
    process, run = site.start(*hog("-r 100 -w go")), site.run("--limit 50M", hog("-r 100 -w later"))
    job = site.json("watch", "--limit", "50M", process.ready_pid)["id"]
    token = site.json("dashboard")["token"]
    run.says("ready")
    pid = helper_pid(site.daemon.pid, "lb-http")
    os.kill(pid, mishap)
    (site.directory / "go").touch()
    assert process.finish() == -signal.SIGTERM
    site.daemon.says(f"lb-http {said}")
    reply = site.http("GET", f"/api/v1/jobs/{job}", tcp=True, headers={"Authorization": f"Bearer {token}"})
    assert reply[1]["ended_by"] == "limit" and "events" in reply[1] and not alive(pid)
    (site.directory / "later").touch()
    assert run.finish() == 124


def test_it_leaves_with_the_daemon(site):
    pid = helper_pid(site.daemon.pid, "lb-http")
    site.daemon.kill()
    until(lambda: not alive(pid))


def test_a_job_is_guarded_during_a_flood(site):
    process = site.start(*hog("-r 100 -w go"))
    site.ok("watch", "--limit", "50M", process.ready_pid)
    stop, answered = threading.Event(), []

    def flood(tcp):
        while not stop.is_set():
            with suppress(OSError), connect(site, tcp) as link:
                link.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 50 + b"\0garbage\r\n\r\n")
                answered.append(link.recv(20))

    threads = [threading.Thread(target=flood, args=(number % 2,)) for number in range(4)]
    for thread in threads:
        thread.start()
    try:
        until(lambda: len(answered) > 200)
        (site.directory / "go").touch()
        assert process.finish() == -signal.SIGTERM
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert site.http("GET", "/healthz")[0] == 200 and "lb-http" not in site.daemon.err


def test_a_body_is_not_awaited_from_a_caller_who_may_not_send_one(site):
    with connect(site, tcp=True) as link:
        link.sendall(head("/api/v1/jobs/any/stop", 200_000))
        assert link.recv(100).startswith(b"HTTP/1.1 403")


def test_a_users_bodies_are_bounded_and_the_next_waits_for_room(site):
    def offer():
        link = stack.enter_context(connect(site))
        link.sendall(head("/api/v1/jobs", 256 << 10, "Expect: 100-continue\r\n"))
        return link

    with ExitStack() as stack:
        links = [offer() for _ in range(8)]
        assert all(link.recv(100).startswith(b"HTTP/1.1 100") for link in links)
        late = offer()
        assert [site.http("GET", "/healthz")[0] for _ in range(20)] == [200] * 20
        late.setblocking(False)
        with pytest.raises(BlockingIOError):
            late.recv(100)
        links[0].sendall(b"{}".ljust(256 << 10))
        late.settimeout(PATIENCE)
        assert late.recv(100).startswith(b"HTTP/1.1 100")


@pytest.mark.parametrize("tcp", [False, True])
@pytest.mark.parametrize("size", [60, 4000])  # a browser keeps at most 180 for a host
def test_a_browsers_cookies_are_no_obstacle(site, tcp, size):
    cookies = "; ".join(f"c{number}={'x' * size}" for number in range(12_000 // (size + 8)))
    assert site.http("GET", "/", tcp=tcp, headers={"Cookie": cookies})[0] == 200


def test_one_connection_carries_requests_of_every_kind(site):
    token = {"Authorization": "Bearer " + site.json("dashboard")["token"]}
    job = "/api/v1/jobs/" + site.json("watch", site.start(*hog("")).ready_pid)["id"]
    connection = HTTPConnection("127.0.0.1", site.port, timeout=PATIENCE)
    connection.connect()
    link = connection.sock
    for method, path, body, headers, status in [
        ("GET", "/dygraph.min.js", None, {}, 200),
        ("PATCH", job, '{"limit": "1G"}', {}, 403),
        ("PATCH", job, "[", token, 400),
        ("PATCH", job, iter([b'{"limit":', b' "2G"}']), token, 200),
        ("PATCH", job, " " * 300_000, token, 413),
        ("GET", job, '{"unread": 1}', {}, 200),
        ("HEAD", "/healthz", None, {}, 200),
    ]:
        connection.request(method, path, body, headers)
        with connection.getresponse() as reply:
            reply.read()
            assert (reply.status, connection.sock) == (status, link), (method, body)
    connection.close()
    assert site.http("GET", job)[1]["limit_bytes"] == 2 << 30 and "lb-http" not in site.daemon.err
