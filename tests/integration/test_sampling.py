"""What the daemon sees of real processes."""

import json

import pytest
from harness import HOG, LEAKBRAKE, MIB, SPEED, hog, kinds, leaks_until_told, python


def resource(job, kind):
    return next(item for item in job["resources"] if item["kind"] == kind)


def holds(low, high):
    return lambda job: low * MIB <= (job["mem_bytes"] or 0) <= high * MIB


def test_forked_pages_count_once_until_they_are_copied(site):
    code = """
        import os, time
        data = bytearray(b"x") * (200 << 20)
        for _ in range(3):
            if os.fork() == 0:
                while not os.path.exists("go"):
                    time.sleep(0.01)
                for i in range(0, 100 << 20, 4096):
                    data[i] = 1
                break
        time.sleep(1000)
    """
    job = site.run("--limit 700M", python(code)).job_id
    view = site.wait_for(job, lambda view: view["processes"] == 4 and view["elapsed_s"] > 2)
    assert holds(200, 240)(view) and view["peak_bytes"] < 240 * MIB
    (site.directory / "go").touch()
    assert site.wait_for(job, holds(500, 550))["state"] in ("running", "throttled")


def test_copy_on_write_alone_can_reach_the_limit(site):
    code = """
        import os, time
        data = bytearray(b"x") * (200 << 20)
        if os.fork() == 0:
            for i in range(0, len(data), 4096):
                data[i] = 1
        time.sleep(1000)
    """
    assert site.run("--limit 300M", python(code)).finish() == 124


def test_mapped_files_are_left_out_and_shared_memory_counts_once(site):
    code = """
        import mmap, os, sys, time
        with open("data", "wb") as file:
            file.truncate(200 << 20)
        with open("data", "rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        shared = mmap.mmap(-1, 100 << 20)
        child = os.fork() and os.fork()
        sum(mapped[i] for i in range(0, len(mapped), 4096))
        for i in range(0, len(shared), 4096):
            shared[i] = 1
        sys.stdout.write("touched\\n")
        time.sleep(1000)
    """
    run = site.run("--limit 150M", python(code))
    run.says("(touched\n){3}")
    assert "terminate" not in kinds(site.wait_for(run.job_id, holds(100, 130)))
    assert run.poll() is None


def test_workers_that_come_and_go_raise_no_false_peak(site):
    code = """
        import os, subprocess, time
        data = bytearray(b"x") * (150 << 20)
        for _ in range(25):
            for _ in range(3):
                if os.fork() == 0:
                    time.sleep(0.1)
                    os._exit(0)
            subprocess.run(["true"])
            for _ in range(3):
                os.wait()
    """
    run = site.run("--limit 210M --report r.json", python(code))
    assert run.finish() == 0
    assert json.loads((site.directory / "r.json").read_text())["peak_bytes"] < 195 * MIB


def test_a_double_fork_with_setsid_stays_in_the_job(site):
    job = site.run("", ["sh", "-c", f"(setsid {HOG} -b 90 &); exec sleep 1000"]).job_id
    assert site.wait_for(job, holds(90, 120))["processes"] == 2


def test_jobs_nest(site):
    outer = site.run("--name outer", [LEAKBRAKE, "run", "--name", "inner", *hog("-b 90")])
    outer.says("ready")
    assert site.wait_for("inner", holds(90, 110))["parent_id"] == site.show("outer")["id"]
    site.wait_for("outer", lambda job: job["mem_bytes"] > 90 * MIB)
    site.ok("stop", "outer")
    assert site.wait_for("inner", lambda job: job["state"] == "finished")["processes"] == 0


def test_a_job_has_the_promised_fields(site):
    site.run("--limit 50%", hog("-b 10")).says("ready")
    (job,) = site.json("list")
    assert {"id", "parent_id", "name", "processes", "state", "mem_bytes", "peak_bytes", "verdict"} <= set(job)
    assert job["gpu_bytes"] is job["eta_s"] is job["cause"] is None
    memory = resource(job, "memory")
    assert {"device", "unit", "used", "peak", "verdict", "rate_per_s", "per_step", "eta_s"} <= set(memory)
    assert memory["limit"] == job["limit_bytes"] > 100 * MIB and memory["ceiling"] > memory["used"]


def test_steps_from_a_shell_loop(site):
    run = site.run("", ["sh", "-ec", f"for i in 1 2 3; do {LEAKBRAKE} step; done; echo counted; sleep 1000"])
    run.says("counted")
    assert site.show(run.job_id)["step"] == 3
    site.ok("step", "--job", run.job_id, 40)
    assert site.show(run.job_id)["step"] == 40
    assert site.call("step").returncode == 0 and site.show(run.job_id)["step"] == 40


LEAKER = """
    import os, socket, time
    steps = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    if WORKER and os.fork():
        time.sleep(1000)
    kept = []
    while True:
        kept.append(LEAK)
        steps.sendto(b"1 step %d" % len(kept), os.environ["LEAKBRAKE_STEP_SOCKET"])
        time.sleep(STEP_S)
"""


def leaker(what, worker=False):
    return python(
        LEAKER.replace("WORKER", str(worker)).replace("(LEAK)", f"({what})").replace("STEP_S)", f"{0.1 / SPEED})")
    )


@pytest.mark.long
def test_leaks_are_reported_explained_and_answered(quick):
    """One test for all that needs a verdict of `leak`, so that they wait for it together."""
    site = quick
    memory = "bytearray(b'x') * (256 << 10)"
    alerted = site.run("--limit 2G", leaker(memory, worker=True))
    ended = site.run("--limit 2G --on-leak terminate", leaker(memory))
    paused = site.run("--on-leak pause", leaker(memory))
    slowed = site.run("--on-leak throttle", leaker(memory))
    files = site.run("", leaker("os.open('/dev/null', os.O_RDONLY)"))
    zombies = site.run("", leaker("len(kept) % 5 or os.fork() or os._exit(0)"))
    filled = site.run("", leaks_until_told(1))
    steady = site.run("--on-leak terminate", hog("-b 50 -s 80"))

    assert ended.finish() == 124, ended.err + site.daemon.err
    assert "is leaking" in ended.err and "ended for its leak" in ended.err
    alerted.says("is leaking .* per step .* reaches its limit of 2 GiB in about")
    job = site.show(alerted.job_id)
    figures = resource(job, "memory")
    assert 0.2 * MIB < figures["per_step"] < 0.32 * MIB
    assert figures["eta_low_s"] < job["eta_s"] < figures["eta_high_s"]
    assert "anonymous memory in the workers" in job["evidence"] and job["state"] == "running"
    assert "per step" in site.ok("alerts") and "steps are left" in site.ok("show", job["id"])

    (site.directory / "trace.csv").write_text(site.ok("export", job["id"]))
    assert json.loads(site.ok("replay", "--json", "trace.csv").splitlines()[-1])["verdict"] == "leak"

    files.says("leaking .* descriptors per step .* its limit of")
    zombies.says("leaking .* processes per step")
    site.wait_for(paused.job_id, lambda view: view["state"] == "paused")
    site.ok("resume", paused.job_id)

    view = site.wait_for(slowed.job_id, lambda view: view["held_s"] > 10)
    assert (view["state"], view["verdict"]) == ("throttled", "leak")
    assert view["step"] < site.show(alerted.job_id)["step"] - 30

    filled.says("is leaking")
    (site.directory / "enough").touch()
    filled.says("The alert is resolved")
    assert [alert["state"] for alert in site.json("alerts") if alert["job_id"] == filled.job_id] == ["resolved"]
    assert site.show(paused.job_id)["state"] == "running"
    assert site.show(steady.job_id)["verdict"] == "steady" and site.show(steady.job_id)["alerts"] == []


def test_step_numbers_that_start_over_are_counted_once_among_ranks(site):
    code = """
        import os, socket, time
        def report(numbers):
            for number in numbers:
                channel = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
                channel.sendto(b"1 step %d" % number, os.environ["LEAKBRAKE_STEP_SOCKET"])
        def lagging_rank(numbers):
            if not os.fork():
                report(numbers)
                while not os.path.exists("go"):
                    time.sleep(0.01)
                os._exit(0)
        for epoch in range(3):
            report(range(1, 51))
        report([1, 2])
        lagging_rank([50, 1, 2, 3])
        time.sleep(1000)
    """
    site.wait_for(site.run("", python(code)).job_id, lambda job: job["step"] == 153)
