"""The released programs, built from their own commit, with this build's."""

import subprocess
import sys

import pytest
from harness import BUILD, LEAKBRAKED, MIB, SOURCE, hog, kinds, saves_on_usr1, state, until

RELEASE = "d598e36"


@pytest.fixture(scope="module")
def released():
    tree = BUILD / "releases" / RELEASE
    if not (tree / "build/leakbraked").exists():
        tree.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "-C", SOURCE, "archive", RELEASE])
        subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
        subprocess.run([tree / "bootstrap", "build"], check=True)
    return tree / "build"


def serve(site, program):
    if site.daemon:
        site.daemon.terminate()
        assert site.daemon.finish() == 0
    site.daemon = site.start(program, "--socket", site.socket, "--listen", "127.0.0.1:0", "--state-dir", "state")
    site.port = int(site.daemon.says(r"127\.0\.0\.1:(\d+)")[1])
    site.daemon.says("is ready")
    site.env["LEAKBRAKE_SOCKET"] = str(site.socket)


def is_kept(old, new):
    """A later release may add fields, and change none."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and is_kept(value, new[key]) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(is_kept, old, new))
    return old == new


def test_an_upgrade_keeps_what_was_stored_and_the_jobs_that_run(bare, released):
    def run(flags, options):
        return bare.start(released / "leakbrake", "run", *flags.split(), *hog(options))

    serve(bare, released / "leakbraked")
    ended, paused = run("--limit 20M", "-b 30"), run("--limit 20M --on-limit pause", "-b 30")
    growing = run("--limit 100M --label a=b", "-r 200 -w go")
    paused.says("paused")
    growing.says("ready")
    assert ended.finish() == 124
    before, samples = bare.show(ended.job_id), bare.ok("export", ended.job_id)

    serve(bare, LEAKBRAKED)
    assert is_kept({key: before[key] for key in before.keys() - {"revision", "url"}}, bare.show(ended.job_id))
    assert bare.ok("export", ended.job_id) == samples
    job = bare.show(growing.job_id)
    assert (job["limit_bytes"], job["labels"], kinds(job)) == (100 * MIB, {"a": "b"}, [])
    assert bare.show(paused.job_id)["state"] == "paused"
    for words in (["set", "--limit", "1G"], ["resume"]):
        assert bare.start(released / "leakbrake", *words, paused.job_id).finish() == 0
    until(lambda: state(paused.ready_pid) == "S")
    (bare.directory / "go").touch()
    assert growing.finish() == 124


def test_causes_alerts_and_lists_keep_their_text(bare, released):
    code = "import time\nkept = []  # é <b>\nwhile True:\n    kept.append(bytearray(1 << 20))\n    time.sleep(0.05)\n"
    (bare.directory / "train.py").write_text(code)
    serve(bare, released / "leakbraked")
    flags = ["--limit", "150M", "--name", 'né "x"\t', "--label", "k=v"]
    run = bare.start(released / "leakbrake", "run", *flags, sys.executable, "train.py")
    assert run.finish() == 124

    def everything():
        views = [
            bare.json("list", "--all"),
            bare.json("alerts", "--all"),
            bare.http("GET", "/api/v1/overview")[1]["jobs"],
        ]
        return [{**bare.show(run.job_id), "revision": None, "url": None}, *views, bare.ok("why", run.job_id)]

    before = everything()
    assert before[0]["cause"]["locations"][0]["line"] == 4
    serve(bare, LEAKBRAKED)
    after = everything()
    assert bare.json("usage")[0]["older_jobs"] == 1
    assert bare.json("size", run.job_id)["is_lower_bound"] and bare.ok("compare", run.job_id, run.job_id)
    assert [(old, new) for old, new in zip(before, after) if not is_kept(old, new)] == []


def test_an_ending_and_a_dry_run_go_on_where_they_were(bare, released):
    serve(bare, released / "leakbraked")
    process, dry = bare.start(*saves_on_usr1()), bare.run("--limit 20M --dry-run", hog("-b 30"))
    process.says("ready")
    dry.says("would terminate")
    job = bare.json("watch", "--checkpoint-signal", "USR1", "--grace", "5s", process.pid)
    bare.ok("set", job["id"], "--limit", f"{job['mem_bytes'] - 4096}B")
    process.says("saving")
    before = kinds(bare.show(dry.job_id))
    serve(bare, LEAKBRAKED)
    assert process.finish() == 7 and bare.show(job["id"])["ended_by"] == "limit"
    assert kinds(bare.show(dry.job_id)) == before


def test_the_new_command_works_with_a_daemon_that_has_not_been_restarted(bare, released):
    serve(bare, released / "leakbraked")
    assert bare.run("--limit 50M", hog("-r 200")).finish() == 124
    assert "gVisor" not in bare.ok("doctor")
