"""The released programs, built from their own commit, with this build's."""

import subprocess

import pytest
from harness import BUILD, LEAKBRAKED, MIB, SOURCE, hog, kinds, state, until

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
    site.daemon = site.start(program, "--socket", site.socket, "--listen", "none", "--state-dir", "state")
    site.daemon.says("is ready")
    site.env["LEAKBRAKE_SOCKET"] = str(site.socket)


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
    assert {**bare.show(ended.job_id), "revision": 0} == {**before, "revision": 0}
    assert bare.ok("export", ended.job_id) == samples
    job = bare.show(growing.job_id)
    assert (job["limit_bytes"], job["labels"], kinds(job)) == (100 * MIB, {"a": "b"}, [])
    assert bare.show(paused.job_id)["state"] == "paused"
    for words in (["set", "--limit", "1G"], ["resume"]):
        assert bare.start(released / "leakbrake", *words, paused.job_id).finish() == 0
    until(lambda: state(paused.ready_pid) == "S")
    (bare.directory / "go").touch()
    assert growing.finish() == 124


def test_the_new_command_works_with_a_daemon_that_has_not_been_restarted(bare, released):
    serve(bare, released / "leakbraked")
    assert bare.run("--limit 50M", hog("-r 200")).finish() == 124
    assert "gVisor" not in bare.ok("doctor")
