"""Finished jobs stay on disk, and every command still finds them."""

import json
import os
import sqlite3
from contextlib import closing

import pytest
from harness import hog, until
from histories import add_copies

COUNT = 1234


def serve(site, text="[history]; keep_jobs = 100000"):
    return site.start_configured(text, "--state-dir", "state")


def stop(site):
    site.daemon.terminate()
    assert site.daemon.finish() == 0


@pytest.fixture
def model(bare):
    """The id of the one recent job, among many from a month ago."""
    serve(bare)
    run = bare.run("--limit 20M --name model", hog("-b 30"))
    assert run.finish() == 124
    stop(bare)
    add_copies(bare.directory / "state/jobs.db", run.job_id, COUNT, os.getuid())
    serve(bare)
    return run.job_id


def ids(items):
    return [item["id"] for item in items]


def test_lists_join_the_store_with_the_running_jobs(bare, model):
    running = bare.run("", hog("")).job_id
    old = [f"j-{number:08}" for number in range(COUNT)]
    assert ids(bare.json("list")) == [model, running]
    assert ids(bare.json("list", "--all")) == [*old, model, running]
    assert {alert["job_id"] for alert in bare.json("alerts")} == {model}
    assert [name for name in ids(bare.json("alerts", "--all")) if len(name) == 10] == [f"a{name[1:]}" for name in old]
    overview = bare.http("GET", "/api/v1/overview")[1]
    assert ids(overview["jobs"]) == [running, model, *old[:-200:-1]] and overview["finished_omitted"] == COUNT - 199
    assert f'leakbrake_job_ended{{job_id="{model}"' in (metrics := bare.http("GET", "/metrics")[1])
    assert metrics.count("leakbrake_job_ended{") == 1


def test_an_old_job_is_found_by_its_id_or_name_and_can_be_forgotten(bare, model):
    assert bare.show("j-00000005")["events"] == bare.show(model)["events"] != []
    assert bare.ok("export", "j-00000005") == bare.ok("export", model)
    assert bare.show("job1")["id"] == "j-00001233"
    bare.ok("forget", "job1")
    assert bare.show("job1")["id"] == "j-00001226" and bare.call("show", "j-00001233").returncode != 0
    running = bare.run("--name job1", hog("")).job_id
    assert bare.show("job1")["id"] == running


def test_a_stream_shows_each_job_as_it_finishes_and_when_it_is_forgotten(bare, model):
    def overviews():
        while line := reply.readline():
            if line.startswith(b'data: {"machine"'):
                yield {job["id"]: job["state"] for job in json.loads(line[6:])["jobs"]}

    job = bare.run("", hog("")).job_id
    with bare.request("GET", "/api/v1/events?overview=1") as reply:
        assert next(overviews())[job] == "running"
        bare.ok("stop", job)
        next(states for states in overviews() if states[job] == "finished")
        assert next(overviews())[job] == "finished"
        bare.ok("forget", job)
        assert model in next(states for states in overviews() if job not in states)


def test_a_lower_bound_drops_the_oldest_of_the_user_who_has_most(bare, model):
    stop(bare)
    add_copies(bare.directory / "state/jobs.db", model, 3, os.getuid() + 1, first=5000, days_ago=60)
    serve(bare, "[history]; keep_jobs = 10")
    kept = [f"j-{number:08}" for number in (5000, 5001, 5002, *range(COUNT - 6, COUNT))] + [model]
    until(lambda: ids(bare.http("GET", "/api/v1/jobs", tcp=True)[1]["items"]) == kept)


def test_damage_deep_in_the_file_is_named_and_nothing_more_is_written(bare, model):
    stop(bare)
    path = bare.directory / "state/jobs.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    content = path.read_bytes()
    with path.open("r+b") as file:
        file.seek(content.index(b'j-00000600{"job"') // 4096 * 4096)
        file.write(b"\xff" * 100)
    serve(bare)
    done = bare.call("show", "j-00000600")
    assert done.returncode != 0 and "damaged" in done.stderr
    assert "damaged" in bare.call("list", "--all").stderr
    before = path.read_bytes()
    assert bare.run("--limit 20M", hog("-b 30")).finish() == 124
    assert "damaged" in bare.call("doctor").stdout and path.read_bytes() == before


def test_a_daemon_without_a_store_remembers_its_finished_jobs(bare):
    bare.start_configured("[history]; keep_jobs = 2")
    for number in range(4):
        bare.ok("run", "--name", number, "true")
    until(lambda: [job["name"] for job in bare.json("list")] == ["2", "3"])
    assert bare.show("2")["exit_code"] == 0


def test_the_summary_columns_are_there_for_sql(site):
    run = site.run("--limit 1G --name sum --label a=b", hog("-b 100"))
    site.wait_for(run.job_id, lambda view: view["elapsed_s"] > 3 and view["mem_bytes"] > 100 << 20)
    site.ok("stop", run.job_id)
    run.finish()
    job = site.show(run.job_id)
    with closing(sqlite3.connect(site.directory / "state/jobs.db")) as database:
        columns = "owner_uid, name, labels, started_ms, finished_unix_s, peak_bytes, limit_bytes, byte_seconds"
        (row,) = database.execute(f"SELECT {columns} FROM summaries")
    start = round(1000 * job["started_unix_s"])
    assert row[:7] == (os.getuid(), "sum", '{"a":"b"}', start, job["finished_unix_s"], job["peak_bytes"], 1 << 30)
    samples = [tuple(map(float, line.split(",")[:2])) for line in site.ok("export", run.job_id).splitlines()[1:]]
    least = sum((t1 - t0) * kb * 1024 for (t0, kb), (t1, _) in zip(samples, samples[1:]))
    assert 0.95 * least <= row[7] == job["byte_seconds"] <= job["peak_bytes"] * job["elapsed_s"] * 1.01
