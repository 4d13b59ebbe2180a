"""Every end has an outcome."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest
from harness import MIB, hog, kinds, python, until

DATE = r"on \d{4}-\d\d-\d\d at \d\d:\d\d, after"
TOO_MUCH = 1 << 50


def ended(site, run):
    run.finish()
    return site.wait_for(run.job_id, lambda job: job["state"] == "finished")


@pytest.mark.parametrize(
    ("script", "kind", "headline", "word"),
    [
        ("true", "success", "finished", "succeeded"),
        ("exit 3", "failure", "exited with status 3", "failed"),
        ("kill -SEGV $$", "signal", "died of SIGSEGV", "killed"),
        ("kill -KILL $$", "signal", "died of SIGKILL", "killed"),
        (f"exec {hog('')[0]} -r 100", "ended", "was ended at its limit", "ended"),
    ],
)
def test_each_command_leads_with_the_outcome_and_its_date(site, script, kind, headline, word):
    run = site.run("--name job --limit 50M --report report.json", ["sh", "-c", script])
    job = ended(site, run)
    assert (job["outcome"]["kind"], job["outcome"]["requested_bytes"]) == (kind, None)
    assert job["outcome"]["summary"].startswith(headline) and re.search(f"job {headline} {DATE}", run.err)
    assert "would suit it" not in run.err  # the one that succeeds is too short to tell
    for command in ("show", "why", "top"):
        assert re.search(f"job {headline} (today|yesterday) at", site.ok(command, "job").splitlines()[0])
    assert site.ok("list").splitlines()[1].split()[1] == word
    assert json.loads((site.directory / "report.json").read_text())["outcome"] == job["outcome"]


def test_it_is_null_while_the_job_runs_and_unknown_where_nobody_saw_the_status(site):
    process = site.start(*hog(""))
    job = site.json("watch", process.ready_pid)
    assert job["outcome"] is None
    process.kill()
    assert site.wait_for(job["id"], lambda view: view["outcome"])["outcome"]["kind"] == "unknown"


FAILS = f"""
    kept = b"x" * (100 << 20)  # KEPT
    def load():
        return bytearray({TOO_MUCH})  # FAILS
    load()  # CALLS
"""


def test_an_allocation_that_fails_is_named_and_sends_one_notice(site, receiver):
    run = site.run_script(f"--quiet --name big --notify {receiver.url}/hook", FAILS)
    plain = subprocess.run([sys.executable, "train.py"], cwd=site.directory, capture_output=True, text=True)
    assert run.finish() == plain.returncode == 1 and run.err.startswith(
        plain.stderr + "leakbrake: big ran out of memory"
    )
    job = site.show("big")
    assert job["outcome"]["kind"] == "out_of_memory" and job["state"] == "finished" and kinds(job) == []
    assert 0 <= job["outcome"]["requested_bytes"] - TOO_MUCH < 100
    assert run.marks(job["outcome"]["locations"]) == ["FAILS", "CALLS"]
    assert run.marks(job["top_at_end"]["sites"][0]["locations"]) == ["KEPT"] and "# KEPT" in run.err
    (notice,) = until(lambda: receiver.got.get("/hook"))
    assert notice["change"] == "died" and re.search(
        f": big ran out of memory {DATE} .*1 PiB.* train.py:4", notice["text"]
    )


@pytest.mark.parametrize("status", [0, 3])
def test_an_error_that_is_caught_is_an_event(site, status):
    code = f"""
        try:
            bytearray({TOO_MUCH})
        except MemoryError:
            raise SystemExit({status})
    """
    job = ended(site, site.run_script("", code))
    assert job["outcome"]["kind"] == ("failure" if status else "success") and job["alerts"] == []
    assert kinds(job) == ["allocation_failed"] and "1 PiB failed at train.py:3" in job["events"][0]["message"]


def test_a_crash_after_an_allocation_has_failed_is_a_lack_of_memory(site):
    code = f"""
        import ctypes, os, time
        time.sleep(0.5)
        ctypes.CDLL(None).malloc(ctypes.c_size_t({TOO_MUCH})) or os.abort()  # FAILS
    """
    run = site.run_script("", code)
    outcome = ended(site, run)["outcome"]
    assert (outcome["kind"], outcome["requested_bytes"]) == ("out_of_memory", TOO_MUCH)
    assert run.marks(outcome["locations"]) == ["FAILS"] and "then died of SIGABRT" in outcome["summary"]


def test_running_into_a_limit_on_address_space_by_small_blocks(site):
    code = """
        import resource, time
        time.sleep(0.5)
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (150 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (size, size))
        kept = []
        while True:
            kept.append(bytearray(5000))  # FAILS
    """
    run = site.run_script("", code)
    outcome = ended(site, run)["outcome"]
    assert outcome["kind"] == "out_of_memory" and run.marks(outcome["locations"]) == ["FAILS"], run.err


def test_another_exception_is_named_without_its_message_or_its_own_code(site):
    code = """
        class Secret(Exception):
            def __str__(self):
                print("called")
                return "hunter2"
        raise Secret("hunter2")  # RAISES
    """
    run = site.run_script("", code)
    job = ended(site, run)
    assert (job["outcome"]["kind"], run.marks(job["outcome"]["locations"])) == ("failure", ["RAISES"])
    assert (
        "Secret" in job["outcome"]["summary"] and "hunter2" not in json.dumps(job["outcome"]) and run.out == "called\n"
    )


def test_an_error_in_a_pools_worker_is_blamed_on_the_workers_line(site):
    code = f"""
        import multiprocessing
        def work(_):
            return bytearray({TOO_MUCH})  # FAILS
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(work, [1])
    """
    run = site.run_script("", code)
    outcome = ended(site, run)["outcome"]
    assert outcome["kind"] == "out_of_memory" and run.marks(outcome["locations"])[0] == "FAILS"


WORKER = """
    import multiprocessing, os, time
    def work():
        kept = b"x" * (140 << 20)  # KEPT
        print("ready", os.getpid())
        time.sleep(1000)
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
    raise SystemExit({status})
"""


@pytest.mark.parametrize("status", [0, 1])
def test_a_worker_that_dies_before_its_parent(site, status):
    run = site.run_script("", WORKER.format(status=status))
    site.wait_for(run.job_id, lambda job: job["probes"] == 2 and job["mem_bytes"] > 140 * MIB)
    os.kill(run.ready_pid, signal.SIGKILL)
    job = ended(site, run)
    told = rf"PID {run.ready_pid}, which had reached 1[45]\d MiB\) died of SIGKILL"
    assert kinds(job) == ["worker_died"] and re.search(told, job["events"][0]["message"])
    assert job["outcome"]["kind"] == ("failure" if status else "success")
    assert bool(re.search(told, job["outcome"]["summary"])) == bool(status)
    assert run.marks(job["top_at_end"]["sites"][0]["locations"])[0] == "KEPT"


def test_a_helper_that_the_job_kills_itself_is_no_event(site):
    code = """
        import subprocess
        helper = subprocess.Popen(["sleep", "1000"])
        helper.kill()
        assert helper.wait() == -9
    """
    job = ended(site, site.run("", python(code)))
    assert (job["outcome"]["summary"], kinds(job)) == ("finished", [])


def test_a_command_that_leaves_processes_behind_has_its_outcome_at_once(site):
    run = site.run("", ["sh", "-c", "sleep 1000 & exit 4"])
    assert run.finish() == 4 and re.search(f"exited with status 4 {DATE}", run.err)
    job = site.show(run.job_id)
    assert (job["state"], job["outcome"]["kind"]) == ("running", "failure")


def test_the_last_notice_of_an_alert_leads_with_the_outcome(site, receiver):
    assert site.run(f"--limit 50M --notify {receiver.url}/hook", hog("-r 100")).finish() == 124
    notice = until(lambda: next((each for each in receiver.got.get("/hook", []) if each["change"] == "ended"), None))
    assert re.search(f"^[^ ]+: hog was ended at its limit {DATE}", notice["text"])


def test_a_stranger_sees_only_the_headline(site):
    run = site.run_script("", FAILS)
    ended(site, run)
    _, job = site.http("GET", f"/api/v1/jobs/{run.job_id}", tcp=True)
    assert set(job["outcome"]) == {"kind", "headline", "at_unix_s"} and "top_at_end" not in job
    assert site.http("GET", f"/api/v1/jobs/{run.job_id}/top", tcp=True)[0] == 403
