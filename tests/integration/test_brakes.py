"""The ladder, by signals, on real processes."""

import os
import random
import signal
import time

import pytest
from harness import HOG, LEAKBRAKE, MIB, alive, descendants, helper_pid, hog, kinds, python, state, until


def test_a_runaway_is_throttled_and_then_terminated(site):
    run = site.run("--limit 400M", hog("-r 200"))
    assert run.finish() == 124 and not alive(run.ready_pid)
    job = site.show(run.job_id)
    assert kinds(job).index("throttle") < kinds(job).index("terminate")
    assert (job["verdict"], job["ended_by"], job["held_s"] > 0) == ("runaway", "limit", True)
    assert "has reached its limit of 400 MiB" in run.err


def test_a_job_that_sits_at_95_percent_is_left_alone(site):
    process = site.start(*hog("-b 380"))
    job = site.ok("watch", "--limit", "402M", process.ready_pid).strip()
    view = site.wait_for(job, lambda view: view["elapsed_s"] > 3)
    assert (view["events"], view["held_s"]) == ([], 0)


def test_term_is_followed_by_kill_after_the_grace(site):
    run = site.run("--limit 200M --grace 1s", hog("-t -r 100 -m 202"))
    assert run.finish() == 124
    assert site.show(run.job_id)["events"][-1]["reason"] == "grace_over"


def test_growth_cuts_the_grace_short(site):
    run = site.run("--limit 200M --grace 1h", hog("-t -r 100"))
    assert run.finish() == 124
    assert "cut short" in run.err and site.show(run.job_id)["exit_signal"] == signal.SIGKILL


@pytest.mark.parametrize("adopted", [False, True])
def test_a_fork_loop_and_a_daemonised_child_end_with_their_job(site, adopted):
    code = """
        import os, signal, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork() == 0:
            os.setsid()
            if os.fork():
                while not os.path.exists("go"):
                    time.sleep(0.01)
                os._exit(0)
            print("ready", os.getpid())
            time.sleep(1000)
        while not os.path.exists("go"):
            time.sleep(0.01)
        os.wait()
        print("looping")
        for _ in range(300):
            if os.fork() == 0:
                time.sleep(1000)
            time.sleep(0.002)
        time.sleep(1000)
    """
    before = set(site.leftovers())
    process = site.start(*python(code)) if adopted else site.run("--grace 0", python(code))
    process.says("ready")
    job = site.ok("watch", "--grace", "0", process.pid).strip() if adopted else process.job_id
    site.wait_for(job, lambda view: view["processes"] == 3)
    (site.directory / "go").touch()
    process.says("looping")
    site.ok("stop", job)
    process.finish()
    assert set(site.leftovers()) <= before | set(descendants(site.daemon.pid))


def test_pause_at_the_limit_then_raise_it_and_resume(site):
    run = site.run("--limit 100M --on-limit pause", hog("-r 100 -m 200 -x"))
    run.says("paused. To go on")
    until(lambda: state(run.ready_pid) == "T")
    assert "not below its limit" in site.call("resume", run.job_id).stderr
    site.ok("set", run.job_id, "--limit", "1G")
    site.ok("resume", run.job_id)
    assert run.finish() == 0


def test_a_paused_jobs_time_left_counts_from_when_it_is_resumed(site):
    run = site.run("--limit 400M --on-limit pause", hog("-r 100"))
    run.says("paused. To go on")
    site.wait_for(run.job_id, lambda job: any("after it is resumed" in alert["message"] for alert in job["alerts"]))
    assert "loading after" not in site.ok("alerts")
    site.ok("set", run.job_id, "--limit", "2G")
    site.wait_for(run.job_id, lambda job: job["eta_s"] > 5)


def test_a_paused_job_can_be_stopped_and_runs_its_handler(site):
    run = site.run("", ["sh", "-c", "trap 'echo saved; exit' TERM; echo ready $$; sleep 1000 & wait"])
    run.says("ready")
    site.ok("pause", run.job_id)
    site.ok("stop", run.job_id)
    assert (run.finish(), run.out.splitlines()[-1]) == (124, "saved")


def test_forget_lets_a_paused_job_go(site):
    run = site.run("--limit 50M --on-limit pause", hog("-r 100 -m 100 -x"))
    run.says("paused")
    site.ok("forget", run.job_id)
    assert run.finish() == 0 and site.json("list") == []


def test_wait_gives_the_jobs_status(site):
    run = site.run("", ["sh", "-c", "until [ -e go ]; do sleep 0.01; done; exit 9"])
    assert site.call("wait", "--timeout", "0.1s", run.job_id).returncode == 125
    waiter = site.start(LEAKBRAKE, "wait", run.job_id)
    (site.directory / "go").touch()
    assert waiter.finish() == 9


@pytest.mark.parametrize(("daemon_flags", "flags"), [([], "--dry-run"), (["--dry-run"], "")])
def test_a_dry_run_decides_and_does_nothing(bare, daemon_flags, flags):
    bare.start_daemon(*daemon_flags)
    run = bare.run(f"--limit 100M {flags}", hog("-r 100 -m 200 -x"))
    assert run.finish() == 0 and "dry run: would terminate" in run.err
    job = bare.show(run.job_id)
    assert (job["held_s"], job["ended_by"]) == (0, None)


def test_on_limit_alert_only_alerts(site):
    run = site.run("--limit 100M --on-limit alert", hog("-r 100 -m 200 -x"))
    assert run.finish() == 0
    assert [alert["kind"] for alert in site.json("alerts")].count("limit") == 1


SAVER = """
    import os, signal, sys, time
    step = int(open("saved").read()) if os.path.exists("saved") else 0
    def save(*_):
        with open("saved", "w") as file:
            file.write(str(step))
        print("saved by", os.getpid())
    signal.signal(signal.SIGUSR1, save)
    if os.fork() == 0:
        while os.getppid() > 1 and not os.path.exists("done"):
            time.sleep(0.05)
        os._exit(0)
    print("from", step, "restarts", os.environ["LEAKBRAKE_RESTARTS"])
    kept = []
    while step < 200:
        kept.append(bytearray(b"x") * (1 << 20))
        step += 1
        time.sleep(0.02)
    open("done", "w").close()
"""


def test_a_leaker_finishes_through_checkpoints_and_restarts(site):
    run = site.run("--limit 120M --checkpoint-signal USR1 --checkpoint-lead 0 --grace 0.5 --restart 4", python(SAVER))
    assert run.finish() == 0, run.err
    jobs = site.json("list")
    assert len(jobs) > 1 and run.out.count("saved by") == sum(job["checkpoints"] for job in jobs)
    assert [job["ended_by"] for job in jobs] == ["limit"] * (len(jobs) - 1) + [None]
    assert "restarts 1" in run.out and run.out.count("from 0 ") == 1


def test_no_signal_goes_to_a_job_with_no_handler(site):
    run = site.run("--limit 100M --checkpoint-signal USR1", hog("-r 100"))
    assert run.finish() == 124 and "no handler for SIGUSR1" in run.err
    assert site.show(run.job_id)["exit_signal"] == signal.SIGTERM


@pytest.mark.parametrize("adopted", [False, True])
def test_the_checkpoint_command_runs_while_the_job_lives(site, adopted):
    flags = ["--limit", "100M", "--checkpoint-command", "kill -0 $LEAKBRAKE_PID && echo $LEAKBRAKE_JOB >saved"]
    if adopted:
        job = site.ok("watch", *flags, site.start(*hog("-r 30 -m 102")).ready_pid).strip()
    else:
        job = site.start(LEAKBRAKE, "run", *flags, *hog("-r 30 -m 102")).job_id
    assert site.call("wait", job).returncode == 124
    assert (site.directory / "saved").read_text() == f"{job}\n"
    assert kinds(site.show(job)).index("checkpointed") < kinds(site.show(job)).index("terminate")


def test_restart_gives_up_on_a_tight_loop_and_ignores_other_failures(site):
    run = site.run("--limit 20M --restart 1000", hog("-b 100"))
    assert site.call("run", "--restart", "3", "sh", "-c", "echo once; exit 1").stdout == "once\n"
    assert run.finish() == 124 and "not restarting" in run.err
    assert run.err.count("watching") == 5


def throttled_job(site):
    run = site.run("--limit 300M --on-limit pause", ["sh", "-c", f"{HOG} -b 240 -r 40 -m 296; :"])
    run.says("throttled")
    return run


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_a_throttle_ends_with_the_daemon(site, blow):
    pid = throttled_job(site).ready_pid
    until(lambda: state(pid) == "T")
    site.daemon.send_signal(blow)
    until(lambda: state(site.daemon.pid) in "TZ")
    until(lambda: state(pid) != "T")
    assert alive(pid)


def test_a_lost_thawer_is_replaced(site):
    thawer = helper_pid(site.daemon.pid, "lb-thawer")
    os.kill(thawer, signal.SIGKILL)
    pid = throttled_job(site).ready_pid
    until(lambda: state(pid) == "T")
    site.daemon.kill()
    until(lambda: state(pid) != "T")


def test_killing_the_daemon_at_random_moments_leaves_no_job_stopped(bare):
    rounds = int(os.environ.get("LEAKBRAKE_ROUNDS") or 8)
    caught_held = 0
    for number in range(rounds):
        bare.start_daemon()
        run = throttled_job(bare)
        members = descendants(run.pid)
        time.sleep(random.Random(number).uniform(0, 0.6))
        caught_held += state(run.ready_pid) == "T"
        bare.daemon.kill()
        bare.daemon.finish()
        until(lambda members=members: all(state(pid) != "T" for pid in members), f"the thaw in round {number}")
        assert alive(run.ready_pid)
        os.killpg(run.pid, signal.SIGKILL)
    assert caught_held > 0


def test_a_percentage_follows_set_and_a_bad_change_changes_nothing(site):
    job = site.run("--limit 1G", hog("")).job_id
    assert site.call("set", job, "--limit", "2G", "--grace", "never").returncode == 2
    assert site.show(job)["limit_bytes"] == 1024 * MIB
    whole, half = (site.json("set", job, "--limit", share)["limit_bytes"] for share in ("100%", "50%"))
    assert half == whole // 2
    assert site.json("set", job, "--limit", "none")["limit_bytes"] is None


HOLDER = """
    import os, signal, time
    signal.signal(signal.SIGUSR1, lambda *_: print("saving"))
    data = bytearray(b"x") * (100 << 20)
    print("ready", os.getpid())
    while not os.path.exists("go"):
        time.sleep(0.01)
"""


def saving_at_its_limit(site, flags):
    run = site.run(f"--checkpoint-signal USR1 {flags}", python(HOLDER))
    run.says("ready")
    held = site.wait_for(run.job_id, lambda job: job["mem_bytes"] > 100 * MIB and job["elapsed_s"] > 3)["mem_bytes"]
    site.ok("set", run.job_id, "--limit", f"{held - MIB}B")
    run.says("saving")
    return run


def test_a_job_that_finishes_while_saving_has_succeeded(site):
    run = saving_at_its_limit(site, "--restart 1 --grace 1h")
    (site.directory / "go").touch()
    assert run.finish() == 0 and run.out.count("ready") == 1


def test_a_raised_limit_reprieves_a_saving_job_unless_it_was_stopped(site):
    spared, stopped = saving_at_its_limit(site, "--grace 1h"), saving_at_its_limit(site, "--grace 1h")
    site.http("POST", f"/api/v1/jobs/{stopped.job_id}/stop")
    assert site.json("set", spared.job_id, "--limit", "1G")["state"] == "running"
    assert site.json("set", stopped.job_id, "--limit", "1G")["state"] == "ending"


def test_a_restart_follows_a_handled_ctrl_c_and_keeps_what_was_set(site):
    script = f"trap 'echo caught' INT; echo ready $$; until [ -e go ]; do sleep 0.01; done; exec {HOG} -r 100"
    run = site.run("--limit 40M --restart 1", ["sh", "-c", script])
    run.says("ready")
    run.send_signal(signal.SIGINT)
    run.says("caught")
    site.ok("set", run.job_id, "--limit", "80M")
    (site.directory / "go").touch()
    assert run.finish() == 124
    assert [job["limit_bytes"] for job in site.json("list")] == [80 * MIB] * 2


def test_a_checkpoint_command_does_not_run_on_into_the_next_life(site):
    flags = ["--limit", "40M", "--grace", "0.2", "--checkpoint-command", "echo saver $$ >&2; exec sleep 1000"]
    run = site.start(LEAKBRAKE, "run", *flags, *hog("-r 30"))
    assert run.finish() == 124 and not alive(int(run.says(r"saver (\d+)")[1]))


def test_a_pause_is_put_back_after_sigcont_and_ends_with_a_hangup(site):
    run = site.run("", hog(""))
    site.ok("pause", run.job_id)
    run.says("paused")
    os.kill(run.ready_pid, signal.SIGCONT)
    until(lambda: state(run.ready_pid) == "T")
    run.send_signal(signal.SIGHUP)
    assert run.finish() == -signal.SIGHUP
