"""Deaths that need a real lack of memory, and what is known of them afterwards."""

import os
import shutil
import signal
import subprocess

import guest
import pytest
from harness import LEAKBRAKE, MIB, hog, kinds, until

GROWS = """
import os, time
model = b"x" * (70 << 20)  # MODEL
def grow():
    open("/proc/self/oom_score_adj", "w").write("1000")
    kept = []
    while True:
        kept.append(b"y" * (4 << 20))  # LEAK
        time.sleep(0.05)
"""
IN_A_WORKER = "if not os.fork():\n    grow()\nos.wait()\nraise RuntimeError"


def sh(command):
    subprocess.run(command, shell=True, check=True)


def check_leak(site, run):
    job = site.wait_for(run.job_id, lambda view: view["state"] == "finished")
    leak = job["top_at_end"]["sites"][0]
    assert job["outcome"]["kind"] == "out_of_memory" and run.marks(leak["locations"])[0] == "LEAK", run.err
    assert run.marks(job["outcome"]["locations"])[0] == "LEAK" and kinds(job).count("kernel_kill") == 1
    assert [alert["kind"] for alert in job["alerts"]].count("out_of_memory") == 1 and "would suit" not in run.err
    return job["outcome"]["summary"]


@pytest.mark.parametrize("victim", ["main", "worker"])
@pytest.mark.parametrize("scoped", [False, True])
def test_the_kernel_kills(site, scoped, victim):
    if not scoped:
        site.env["SLURM_JOB_ID"] = "1"
    # In large steps, since Python between two small ones would thrash for minutes first.
    run = site.run_script(
        "--on-limit alert", GROWS.replace("4 << 20", "64 << 20") + ("grow()" if victim == "main" else IN_A_WORKER)
    )
    assert run.finish() == (-signal.SIGKILL if victim == "main" else 1)
    summary = check_leak(site, run)
    assert ("its worker python3 (PID" if victim == "worker" else ": it was killed by the kernel") in summary, summary


def in_cgroup(site, code, *properties):
    (site.directory / "train.py").write_text(code)
    limits = [f"--property={text}" for text in ("MemoryMax=350M", *properties)]
    command = [LEAKBRAKE, "run", "--on-limit", "alert", "python3", "train.py"]
    run = site.start("systemd-run", "--quiet", "--scope", *limits, *command)
    run.marks = lambda places: [code.splitlines()[place["line"] - 1].partition("# ")[2] for place in places]
    return run


def test_a_cgroups_limit_is_named(site):
    run = in_cgroup(site, GROWS + "grow()", "OOMPolicy=continue")
    run.finish()
    assert "under the limit of 350 MiB of its cgroup" in check_leak(site, run)


def test_a_cgroup_that_is_killed_with_its_daemon_leaves_the_last_breakdown(bare):
    whole = "open('/sys/fs/cgroup' + open('/proc/self/cgroup').read()[3:-1] + '/memory.oom.group', 'w').write('1')\n"
    run = in_cgroup(bare, GROWS.replace("0.05", "0.4") + whole + "grow()")
    assert run.finish() == -signal.SIGKILL
    until(lambda: not list(bare.leftovers()))
    shutil.rmtree(bare.directory / "leakbrake-0")
    leak = bare.json("top", run.job_id)["sites"][0]
    assert run.marks(leak["locations"])[0] == "LEAK" and leak["bytes"] > 100 * MIB
    assert "was last seen" in bare.ok("why", run.job_id)


def test_a_full_dev_shm(site):
    code = """
        from multiprocessing.shared_memory import SharedMemory
        segment = SharedMemory(create=True, size=40 << 20)  # MAPS
        segment.buf[:] = bytes(40 << 20)
    """
    sh("mount -t tmpfs -o size=16M tmpfs /dev/shm")
    try:
        run = site.run_script("", code)
        assert run.finish() == -signal.SIGBUS
    finally:
        sh("umount -l /dev/shm")
    outcome = site.show(run.job_id)["outcome"]
    assert (outcome["kind"], outcome["requested_bytes"]) == ("out_of_memory", 40 * MIB), run.err
    assert "/dev/shm had no room for it (it has 16 MiB)" in outcome["summary"] and run.marks(outcome["locations"]) == [
        "MAPS"
    ]


def test_a_home_that_hangs_or_is_full_holds_up_nothing(bare):
    home = bare.directory / "home"
    sh(f"mkfs.ext4 -qF {guest.SWAP_DEVICE} 20M && mkdir {home} && mount {guest.SWAP_DEVICE} {home}")
    try:
        sh(f"fsfreeze -f {home}")
        try:
            assert bare.run("--name hung --limit 50M", hog("-r 30")).finish() == 124
            assert bare.show("hung")["outcome"]["kind"] == "ended"
        finally:
            sh(f"fsfreeze -u {home}")
        until(lambda: list(home.glob("leakbrake/jobs/[0-9]*.json")))
        subprocess.run(f"cat /dev/zero >{home}/filler; sync; cat /dev/zero >{home}/more", shell=True, check=False)
        assert bare.run("--name full --limit 50M", hog("-r 30")).finish() == 124
        assert bare.show("full")["outcome"]["kind"] == "ended"
    finally:
        for pid in bare.leftovers():
            os.kill(pid, signal.SIGKILL)
        sh(f"umount -l {home}")
