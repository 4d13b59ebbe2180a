"""What is stored, and what becomes of a store that cannot be used."""

import os
import sqlite3
import time
from contextlib import closing

import pytest
from harness import SOURCE, hog, saves_on_usr1, state, until


def restart(site, sigkill=False):
    site.daemon.kill() if sigkill else site.daemon.terminate()
    site.daemon.finish()
    site.start_daemon("--state-dir", site.directory / "state")


def query(site, sql):
    with closing(sqlite3.connect(site.directory / "state/jobs.db")) as database:
        return database.execute(sql).fetchall()


def test_what_was_acknowledged_survives_a_kill_at_that_instant(site):
    for number in range(15):
        process = site.start(*hog("-b 5"))
        limit = {"pid": process.ready_pid, "limit": "1M", "on_limit": "alert"}
        job = site.http("POST", "/api/v1/jobs", limit)[1]
        while not job["alerts"]:  # where anything on the machine has used MADV_FREE, a scan comes first
            job = site.http("GET", f"/api/v1/jobs/{job['id']}?after={job['revision']}")[1]
        restart(site, sigkill=True)
        again = site.show(job["id"])
        assert again["state"] == "running" and again["alerts"] == job["alerts"] and len(job["alerts"]) == 1, number


def test_a_database_of_the_first_format_is_migrated_whole(bare):
    (bare.directory / "state").mkdir()
    with closing(sqlite3.connect(bare.directory / "state/jobs.db")) as database:
        database.executescript((SOURCE / "tests/integration/format1.sql").read_text())
        database.execute(f"UPDATE jobs SET document = json_set(document, '$.job.finished_unix_s', {time.time()})")
        database.execute(f"UPDATE jobs SET document = json_set(document, '$.job.owner_uid', {os.getuid()})")
        database.commit()
    (rows,) = query(bare, "SELECT series FROM jobs")[0]
    bare.start_daemon("--state-dir", "state")
    (job,) = bare.json("list", "--all")
    assert job["ended_by"] == "limit" and bare.ok("export", job["id"]) == rows
    assert query(bare, "PRAGMA user_version") == [(4,)]
    assert ("terminate",) in query(bare, "SELECT kind FROM events") and ("limit",) in query(
        bare, "SELECT kind FROM alerts"
    )


def foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE recipes (name)")


def torn(path):
    with path.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 200)


@pytest.mark.parametrize(("spoil", "cause"), [(foreign, "not one of leakbrake's"), (torn, "damaged")])
def test_a_spoilt_database_is_reported_and_left_alone(site, spoil, cause):
    site.ok("run", "true")
    site.daemon.terminate()
    site.daemon.finish()
    path = site.directory / "state/jobs.db"
    query(site, "PRAGMA journal_mode = DELETE")
    spoil(path)
    before = path.read_bytes()
    site.start_daemon("--state-dir", path.parent)
    assert site.run("--limit 50M", hog("-r 200")).finish() == 124
    assert cause in site.call("doctor").stdout and path.read_bytes() == before


def test_retention_is_bounded_by_count_and_by_age(bare):
    bare.start_configured("[history]; keep_jobs = 3", "--state-dir", "state")
    for number in range(6):
        bare.ok("run", "--name", number, "true")
    until(lambda: query(bare, "SELECT count(*) FROM jobs") == [(3,)])
    assert [job["name"] for job in bare.json("list", "--all")] == ["3", "4", "5"]
    bare.daemon.terminate()
    bare.daemon.finish()
    bare.start_configured("[history]; keep_time = 1ms", "--state-dir", "state")
    until(lambda: bare.json("list", "--all") == [] and query(bare, "SELECT count(*) FROM jobs") == [(0,)])


def test_a_job_that_is_saving_at_a_restart_still_gets_its_term(site):
    process = site.start(*saves_on_usr1())
    process.says("ready")
    job = site.json("watch", "--checkpoint-signal", "USR1", "--grace", "3s", process.pid)
    site.ok("set", job["id"], "--limit", f"{job['mem_bytes'] - 4096}B")
    process.says("saving")
    restart(site)
    assert process.finish() == 7


def test_a_pause_can_be_lifted_by_a_daemon_that_comes_back_as_a_dry_run(site):
    run = site.run("", hog(""))
    pid = run.ready_pid
    site.ok("pause", run.job_id)
    site.daemon.terminate()
    site.daemon.finish()
    site.start_daemon("--state-dir", "state", "--dry-run")
    assert site.json("resume", run.job_id)["state"] == "running"
    until(lambda: state(pid) == "S")


@pytest.mark.parametrize("flag", ["--dry-run", "--on-limit alert"])
def test_a_limit_alert_does_not_flap_through_spikes_a_label_or_a_restart(site, flag):
    job = site.run(f"--limit 80M {flag}", hog("-b 30 -s 80")).job_id
    site.wait_for(job, lambda view: view["elapsed_s"] > 4)
    site.ok("set", job, "--label", "a=b")
    restart(site)
    alerts = site.wait_for(job, lambda view: view["elapsed_s"] > 9)["alerts"]
    assert [alert["state"] for alert in alerts if alert["kind"] == "limit"] == ["open"]
