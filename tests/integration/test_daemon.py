"""Finding, starting, asking and restarting the daemon."""

import os
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
from harness import (
    LEAKBRAKED,
    MIB,
    alive,
    as_nobody,
    descendants,
    hog,
    kinds,
    needs_root,
    peer_pid,
    state,
    until,
)


def private_daemon(site):
    (socket,) = site.directory.glob("leakbrake-*/leakbrake.sock")
    return peer_pid(socket)


def test_runs_started_at_once_share_one_private_daemon(bare):
    runs = [bare.run(f"--name r{i}", hog("")) for i in range(8)]
    ids = {run.job_id for run in runs}
    assert {job["id"] for job in bare.json("list")} == ids and len(ids) == 8


def test_list_starts_no_daemon_for_nothing(bare):
    assert bare.json("list") == bare.json("alerts") == []
    assert not list(bare.directory.glob("leakbrake-*"))


def test_finished_jobs_outlast_an_idle_daemon(bare):
    daemon = bare.start(LEAKBRAKED, "--private", "--idle-exit", "2s")
    daemon.says("is ready")
    bare.call("run", "--name", "short", "sh", "-c", "sleep 0.2; exit 7")
    assert daemon.finish() == 0
    assert bare.show("short")["exit_code"] == 7
    assert len(bare.json("export", "short")) >= 1


def test_run_revives_its_private_daemon_and_keeps_its_limit(bare):
    run = bare.run("--limit 80M", hog("-r 200 -w go"))
    run.says("ready")
    os.kill(private_daemon(bare), signal.SIGKILL)
    run.says("watched again")
    (bare.directory / "go").touch()
    assert run.finish() == 124


def test_a_private_directory_that_others_can_use_is_refused(bare):
    bare.ok("run", "true")
    (directory,) = bare.directory.glob("leakbrake-*")
    directory.chmod(0o755)
    done = bare.call("run", "echo", "ran")
    assert done.stdout == "ran\n" and "only you can use" in done.stderr


@needs_root
def test_an_ordinary_user_needs_no_setup(bare):
    done = bare.call("run", "--limit", "50M", "sh", "-c", "head -c 500M /dev/zero | tail", **as_nobody(bare))
    assert done.returncode == 124, done.stderr


@needs_root
def test_users_neither_see_nor_touch_each_other(site):
    nobody = as_nobody(site)
    run = site.run("", hog(""))
    assert site.json("list", **nobody) == []
    for command in ("show", "stop", "pause", "forget", "export"):
        assert "another user" in site.call(command, run.job_id, **nobody).stderr
    assert "another user" in site.call("watch", run.ready_pid, **nobody).stderr
    assert site.show(run.job_id)["state"] == "running"


def test_tcp_gives_a_read_only_summary(site):
    job = site.run("--label key=secret", ["sh", "-c", "sleep 1000 # secret"]).job_id
    status, page = site.http("GET", "/api/v1/jobs", tcp=True)
    assert (status, page["next"], page["items"][0]["id"]) == (200, None, job)
    assert "secret" not in str(page) + str(site.http("GET", f"/api/v1/jobs/{job}", tcp=True))
    assert site.http("POST", f"/api/v1/jobs/{job}/stop", tcp=True)[0] == 403
    assert site.http("GET", "/api/v1/jobs", tcp=True, headers={"Host": "example.org"})[0] == 403
    assert site.http("GET", "/healthz", tcp=True)[1]["status"] == "ok"


def test_a_private_daemon_tells_tcp_nothing(bare):
    bare.start_daemon("--private")
    for path in ("/api/v1/jobs", "/api/v1/overview", "/api/v1/events", "/metrics"):
        assert bare.http("GET", path, tcp=True)[0] == 401


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/api/v1/jobs", "{", 400, "not a JSON object"),
        ("POST", "/api/v1/jobs", {"pid": "x"}, 400, "pid must be"),
        ("POST", "/api/v1/jobs", {"pid": 1}, 403, "init"),
        ("POST", "/api/v1/jobs", {"pid": 2, "limt": "1G"}, 400, "limt"),
        ("POST", "/api/v1/jobs", {"name": "x" * 300_000}, 413, "larger than"),
        ("GET", "/api/v1/jobs/nothing", None, 404, "no job"),
        ("PUT", "/api/v1/jobs", None, 405, "PUT"),
        ("GET", "/a/b/c/d/e/f/g/h", None, 404, "no such path"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_requests_get_their_cause(site, method, path, body, status, cause):
    answer = site.http(method, path, body)
    assert answer[0] == status and cause in answer[1]["error"]["message"]


def test_watch_names_what_is_wrong_with_a_pid(site):
    child = subprocess.Popen(["true"])
    until(lambda: state(child.pid) == "Z")
    assert "zombie" in site.call("watch", child.pid).stderr
    child.wait()
    assert "no process" in site.call("watch", child.pid).stderr
    assert "own daemon" in site.call("watch", site.daemon.pid).stderr
    assert site.call("watch", "train.py").returncode == 2


def test_only_loopback_is_served_and_only_by_one_daemon(site):
    outward = site.start(LEAKBRAKED, "--socket", "other", "--listen", "0.0.0.0:0")
    second = site.start(LEAKBRAKED, "--socket", site.socket, "--listen", "none")
    assert outward.finish() == second.finish() == 1
    assert "loopback" in outward.err and "already listening" in second.err
    assert site.http("GET", "/healthz")[0] == 200


def test_a_restart_keeps_jobs_settings_and_pauses(site):
    process = site.start(*hog("-b 30"))
    job = site.ok("watch", "--limit", "1G", process.ready_pid).strip()
    site.ok("pause", job)
    site.daemon.terminate()
    site.daemon.finish()
    assert state(process.pid) == "T"
    site.start_daemon("--state-dir", site.directory / "state")
    view = site.show(job)
    assert (view["state"], view["limit_bytes"], kinds(view)) == ("paused", 1024 * MIB, ["pause"])
    site.ok("resume", job)
    until(lambda: state(process.pid) == "S")


def test_run_registers_again_with_a_daemon_that_keeps_nothing(bare):
    bare.start_daemon()
    run = bare.run("--limit 80M", hog("-r 200 -w go"))
    run.says("ready")
    bare.daemon.kill()
    bare.daemon.finish()
    bare.start_daemon()
    run.says("watched again")
    (bare.directory / "go").touch()
    assert run.finish() == 124


@pytest.mark.parametrize("kind", ["damaged", "later"])
def test_a_database_that_cannot_be_used_is_left_alone(bare, kind):
    path = bare.directory / "jobs.db"
    if kind == "later":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 999")
    else:
        path.write_bytes(b"not a database" * 100)
    before = path.read_bytes()
    assert "left untouched" in bare.start_daemon("--state-dir", bare.directory).err
    run = bare.run("--limit 50M", hog("-r 200"))
    assert run.finish() == 124 and not alive(run.ready_pid)
    assert path.read_bytes() == before


def test_a_daemon_that_was_started_inside_a_job_does_not_keep_it_alive(bare):
    bare.start_daemon("--state-dir", bare.directory / "state")
    again = f"{LEAKBRAKED} --socket {bare.socket} --listen none --state-dir {bare.directory}/state"
    run = bare.run("", ["sh", "-c", f"until [ -e go ]; do sleep 0.01; done; (setsid {again} &); exec sleep 1000"])
    job = run.job_id
    bare.daemon.terminate()
    bare.daemon.finish()
    (bare.directory / "go").touch()
    run.says("watched again, as")
    bare.ok("stop", job)
    assert run.finish() == 124


def test_a_restart_finds_a_job_whose_first_process_has_gone(site):
    shell = site.start("sh", "-c", "sleep 1000 & sleep 1000 & echo ready $!; read line", stdin=subprocess.PIPE)
    shell.says("ready")
    job = site.ok("watch", shell.pid).strip()
    shell.stdin.close()
    shell.finish()
    site.daemon.terminate()
    site.daemon.finish()
    site.start_daemon("--state-dir", site.directory / "state")
    assert site.wait_for(job, lambda view: view["processes"] == 2)["state"] == "running"


def test_with_no_gpu_it_logs_one_line_and_keeps_no_reader(site):
    report = site.json("doctor")
    if report["machine"]["gpus"]:
        assert "GPU" in site.ok("doctor")
        return
    run = site.run("--gpu-limit 1G", hog(""))
    run.says("--gpu-limit that cannot be enforced")
    assert site.show(run.job_id)["gpu_bytes"] is None and site.daemon.err.count("no GPU is watched") == 1
    until(lambda: len(descendants(site.daemon.pid)) == 2)  # lb-thawer and lb-http
