"""A private daemon's jobs are also files in the user's home, and come back from there."""

import contextlib
import json
import os
import shutil
import signal
import time
from pathlib import Path

from harness import MIB, until

HOLDS = """
    import time
    kept = b"x" * (90 << 20)  # KEPT
    time.sleep(1000)
"""


def folder(site):
    return Path(site.env["XDG_STATE_HOME"], "leakbrake/jobs")


def files(site):
    return sorted(folder(site).glob("[0-9]*.json"))


def reboot(site):
    pids = list(site.leftovers())
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    until(lambda: not list(site.leftovers()))
    for path in site.directory.glob("leakbrake-*"):
        shutil.rmtree(path)


def names(site):
    return sorted(job["name"] for job in site.json("list", "--all"))


def run_job(site, name, **options):
    site.ok("run", "--name", name, "--", "sleep", "0.1", **options)
    until(lambda: any(f'"name":"{name}"' in path.read_text() for path in files(site)))


def test_a_finished_job_outlives_a_reboot_whole_and_a_forgotten_one_does_not(bare):
    run_job(bare, "kept")
    run_job(bare, "forgotten")
    before = bare.show("kept"), bare.ok("export", "kept"), files(bare)[0].stat().st_ino
    bare.ok("forget", "forgotten")
    until(lambda: len(files(bare)) == 1)
    reboot(bare)
    assert (bare.show("kept"), bare.ok("export", "kept"), files(bare)[0].stat().st_ino) == before
    assert names(bare) == ["kept"] and folder(bare).stat().st_mode & 0o077 == 0


def test_a_job_that_went_down_with_its_daemon_has_its_last_breakdown(bare):
    run = bare.run_script("", HOLDS)
    running = folder(bare) / f"running-{run.job_id}.json"

    def saved():
        return running.exists() and (json.loads(running.read_text())["job"]["top_at_end"] or {}).get("total_bytes", 0)

    until(lambda: saved() > 90 * MIB)
    reboot(bare)
    job = bare.show(run.job_id)
    assert (job["state"], job["outcome"]["kind"]) == ("finished", "unknown")
    assert "was last seen" in bare.ok("why", run.job_id) and not running.exists()
    assert run.marks(bare.json("top", run.job_id)["sites"][0]["locations"]) == ["KEPT"]


def test_daemons_of_several_allocations_share_finished_jobs_and_not_running_ones(bare):
    inside = {**bare.env, "SLURM_JOB_ID": "7"}
    run = bare.run("--name long", ["sleep", "1000"], env=inside)
    until((folder(bare) / f"running-{run.job_id}.json").exists)
    run_job(bare, "short", env=inside)
    assert names(bare) == ["short"]
    bare.ok("stop", "long", env=inside)
    until(lambda: names(bare) == ["long", "short"])
    assert bare.show("long")["outcome"]["kind"] == "ended"


def test_another_machines_job_is_taken_for_ended_only_after_a_silence(bare):
    run = bare.run("--name far", ["sleep", "1000"])
    running = folder(bare) / f"running-{run.job_id}.json"
    until(running.exists)
    reboot(bare)
    running.write_text(json.dumps({**json.loads(running.read_text()), "host": "other", "boot_id": "other"}))
    assert names(bare) == []
    os.utime(running, (time.time() - 600,) * 2)
    until(lambda: names(bare) == ["far"])


def test_files_are_pruned_like_the_store_and_strange_ones_are_left_alone(bare):
    (bare.directory / "leakbrake").mkdir()
    (bare.directory / "leakbrake/leakbrake.conf").write_text("[history]\nkeep_jobs = 3\n")
    for name in "abcde":
        run_job(bare, name)
    until(lambda: len(files(bare)) == 3)
    reboot(bare)
    first, second, _ = files(bare)
    first.write_text(first.read_text()[:100])
    second.write_text(json.dumps({**json.loads(second.read_text()), "format": 2}))
    (folder(bare) / "notes.txt").write_text("mine")
    os.mkfifo(folder(bare) / "running-j-pipe.json")
    assert names(bare) == ["e"] and len(list(folder(bare).iterdir())) == 5
    log = next(bare.directory.glob("leakbrake-*/daemon.log")).read_text()
    assert f"{first} is damaged" in log and f"a later release wrote {second}" in log


def test_a_home_that_cannot_be_written_costs_only_the_copies(bare):
    Path(bare.env["XDG_STATE_HOME"]).write_text("not a folder")
    bare.ok("run", "--name", "job", "true")
    assert names(bare) == ["job"]
    until(lambda: "a reboot may lose them" in next(bare.directory.glob("leakbrake-*/daemon.log")).read_text())
