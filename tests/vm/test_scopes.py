"""Jobs in their own systemd scopes."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from guest import oom_kills
from harness import HOG, LEAKBRAKE, MIB, alive, hog, kinds, python, until


def cgroup(pid):
    return Path("/sys/fs/cgroup" + Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::"))


def frozen(directory):
    return (directory / "cgroup.freeze").read_text() == "1\n"


def test_unmapped_shared_files_count_and_cgroup_kill_leaves_nothing(site):
    script = f"(setsid {HOG} -t &); head -c 120M /dev/zero >/dev/shm/data; sleep 1000"
    run = site.run("--limit 100M --on-limit kill", ["sh", "-c", script])
    try:
        assert run.finish() == 124 and not alive(run.ready_pid)
    finally:
        Path("/dev/shm/data").unlink()
    assert "freezer and cgroup.kill" in site.ok("show", run.job_id)


def test_pause_freezes_and_resume_thaws(site):
    run = site.run("--limit 100M --on-limit pause", hog("-r 50 -m 150 -x"))
    run.says("paused")
    assert frozen(cgroup(run.ready_pid))
    site.ok("set", run.job_id, "--limit", "300M")
    site.ok("resume", run.job_id)
    assert run.finish() == 0 and "throttle" in kinds(site.show(run.job_id))


def test_the_hard_limit_follows_set_and_outlasts_a_reload(site):
    run = site.run("--limit 100M --hard-limit", hog(""))
    directory = cgroup(run.ready_pid)
    assert (directory / "memory.max").read_text() == f"{105 * MIB}\n"
    site.ok("set", run.job_id, "--limit", "200M")
    subprocess.run(["systemctl", "daemon-reload"], check=True)
    assert (directory / "memory.max").read_text() == f"{210 * MIB}\n"
    assert (directory / "memory.swap.max").read_text() == "0\n"
    assert "--on-limit pause" in site.call("set", run.job_id, "--on-limit", "pause").stderr


def test_the_hard_limit_holds_a_flat_out_allocator_on_huge_pages(site):
    run = site.run("--limit 200M --hard-limit", hog("-H -t -w go -p peak"))
    run.says("ready")
    kills = oom_kills()
    site.daemon.send_signal(signal.SIGSTOP)  # emulation is too slow to outrun it otherwise
    (site.directory / "go").touch()
    until(lambda: not alive(run.ready_pid))
    site.daemon.send_signal(signal.SIGCONT)
    assert run.finish() == 124 and "under its hard limit" in run.err
    assert oom_kills() > kills and int((site.directory / "peak").read_text()) * 1024 <= 212 * MIB


def test_an_ordinary_user_gets_a_scope_from_their_own_manager(site):
    subprocess.run(["useradd", "--uid", "1234", "researcher"], check=True)
    subprocess.run(["systemctl", "start", "user@1234.service"], check=True)
    try:
        site.directory.chmod(0o777)
        environment = [f"--setenv=LEAKBRAKE_SOCKET={site.socket}"]
        as_user = ["systemd-run", "--quiet", "--user", "--machine=researcher@", "--pipe", "--wait", *environment]
        run = site.start(*as_user, LEAKBRAKE, "run", "--limit", "100M", "--hard-limit", *hog("-r 30"))
        assert run.finish() == 124, run.err
        job = site.show(run.job_id)
        assert (job["owner_uid"], job["brakes"]["method"], job["scope"]["user_manager"]) == (1234, "cgroup", True)
    finally:
        subprocess.run(["systemctl", "stop", "user@1234.service"], check=True)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_no_job_stays_frozen_without_its_daemon(bare, blow):
    for number in range(3):
        bare.start_daemon()
        run = bare.run("--limit 100M --on-limit pause", hog("-b 80 -r 10 -m 98"))
        directory = cgroup(run.ready_pid)
        run.says("throttled")
        time.sleep(random.Random(number).uniform(0, 0.2))
        until(lambda directory=directory: frozen(directory))
        bare.daemon.send_signal(blow)
        until(lambda directory=directory: not frozen(directory))
        bare.daemon.kill()
        bare.daemon.finish()
        os.killpg(run.pid, signal.SIGKILL)


def test_a_reused_pid_is_never_signalled(site):
    first = site.start(*hog("-t"))
    job = site.ok("watch", "--grace", "3s", first.ready_pid).strip()
    site.http("POST", f"/api/v1/jobs/{job}/stop")
    site.daemon.send_signal(signal.SIGSTOP)
    first.kill()
    first.finish()
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(first.pid - 1))
    second = site.start(*hog(""))
    assert second.ready_pid == first.pid
    time.sleep(3)  # so that the daemon wakes with the kill overdue
    site.daemon.send_signal(signal.SIGCONT)
    site.wait_for(job, lambda view: view["state"] == "finished")
    assert second.poll() is None


def test_a_victim_that_is_stuck_in_the_kernel_is_reported_and_stalls_nothing(site):
    subprocess.run(["fsfreeze", "--freeze", "/mnt"], check=True)
    try:
        stuck = site.run("--grace 0", ["sh", "-c", "echo ready $$; : >/mnt/blocked"])
        until(lambda: " D " in Path(f"/proc/{stuck.ready_pid}/stat").read_text())
        assert "outlived SIGKILL" in site.call("stop", stuck.job_id).stderr
        assert stuck.finish() == 124 and "stuck in the kernel" in stuck.err
        assert site.run("--limit 50M", hog("-r 50")).finish() == 124
    finally:
        subprocess.run(["fsfreeze", "--unfreeze", "/mnt"], check=True)


@pytest.mark.parametrize(("kill_mode", "survives"), [("process", True), ("control-group", False)])
def test_a_job_ends_with_its_service_only_if_it_would_without_us(site, kill_mode, survives):
    script = f"{LEAKBRAKE} run --name nightly {HOG} & exec sleep 1000"
    options = [f"--unit=cron-{kill_mode}", f"--property=KillMode={kill_mode}", f"-ELEAKBRAKE_SOCKET={site.socket}"]
    subprocess.run(["systemd-run", "--quiet", *options, "sh", "-c", script], check=True)
    (job,) = until(lambda: site.json("list"))
    assert site.show(job["id"])["brakes"]["method"] == "cgroup"
    subprocess.run(["systemctl", "stop", f"cron-{kill_mode}"], check=True)
    until(lambda: not subprocess.getoutput("systemctl list-jobs --no-legend | grep leakbrake"))
    assert alive(job["pid"]) if survives else until(lambda: not alive(job["pid"]))
    site.ok("stop", job["id"])


def test_pages_freed_with_madv_free_are_not_held_in_a_scope_either(site):
    code = """
        import mmap, time
        regions = [mmap.mmap(-1, 10 << 20, flags=mmap.MAP_PRIVATE) for _ in range(20)]
        for region in regions:
            region[::4096] = bytes(len(region) // 4096)
            region.madvise(mmap.MADV_FREE)
            time.sleep(0.2)
    """
    run = site.run("--limit 100M", python(code))
    assert run.finish() == 0
    job = site.show(run.job_id)
    assert (job["brakes"]["method"], kinds(job)) == ("cgroup", [])
