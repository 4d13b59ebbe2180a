"""The machine guard, with the machine really running out."""

import os
import signal
from pathlib import Path

import pytest
from guest import leaker, oom_kills, share_of_ram, steady, swap
from harness import HOG, LEAKBRAKE, alive, hog, kinds, until


@pytest.mark.parametrize("with_swap", [False, True], ids=["without_swap", "with_swap"])
def test_the_leaker_is_ended_and_its_steady_neighbour_survives(site, with_swap):
    kills = oom_kills()
    with swap(with_swap):
        neighbour = site.run("--name steady", steady())
        neighbour.says("ready")
        for _ in range(int(os.environ.get("LEAKBRAKE_ROUNDS") or 10)):
            run = site.run("", leaker())
            assert run.finish() == 124, run.err + site.daemon.err
            assert site.show(run.job_id)["ended_by"] == "reserve"
            assert alive(neighbour.ready_pid) and site.show("steady")["state"] == "running"
        site.ok("stop", "steady")
    assert oom_kills() == kills
    assert "the candidates, by recent growth" in site.daemon.err


def test_a_leaker_that_ignores_term_is_killed_in_time_beside_an_unregistered_job(site):
    kills = oom_kills()
    neighbour = site.start(*steady())
    neighbour.says("ready")
    run = site.run("--grace 1h", leaker("-t"))
    assert run.finish() == 124 and "cut short" in run.err
    assert neighbour.poll() is None and oom_kills() == kills


@pytest.mark.parametrize("first_spike", [False, True])
def test_an_unregistered_leaker_is_named_and_the_spiking_job_is_spared(site, first_spike):
    spiking = site.run("", steady(f"-s {share_of_ram(0.05)} -w go"))
    spiking.says("ready")
    if not first_spike:
        (site.directory / "go").touch()
    outsider = site.start(*hog("-r 15"))
    Path(f"/proc/{outsider.pid}/oom_score_adj").write_text("1000")
    if first_spike:
        site.wait_for(spiking.job_id, lambda job: job["resources"][0]["ceiling"] - job["mem_bytes"] < 50 << 20)
        (site.directory / "go").touch()
    until(lambda: "is at risk" in spiking.err or spiking.poll() is not None)
    alert = next((alert for alert in site.json("alerts") if alert["job_id"] is None), None)
    assert alert, site.daemon.err
    assert f"(PID {outsider.pid})" in alert["message"]
    outsider.finish()
    assert set(kinds(site.show(spiking.job_id))) == {"warning"}, site.daemon.err
    assert spiking.poll() is None


def test_the_limit_of_an_enclosing_cgroup_is_guarded_and_not_escaped(site):
    kills = oom_kills()
    inside = ["systemd-run", "--quiet", "--scope", "-p", "MemoryMax=300M"]
    run = site.start(*inside, LEAKBRAKE, "run", "--limit", "100%", *leaker())
    assert run.finish() == 124 and oom_kills() == kills
    job = site.show(run.job_id)
    assert (job["ended_by"], job["limit_bytes"], job["brakes"]["method"]) == ("reserve", 300 << 20, "signals")


@pytest.mark.parametrize("scoped", [False, True])
def test_a_kill_by_the_kernel_is_reported_as_such(site, scoped):
    if not scoped:
        site.env["SLURM_JOB_ID"] = "1"
    run = site.run("--on-limit alert", hog("-r 200"))
    assert run.finish() == -signal.SIGKILL
    assert "killed by the kernel" in run.err
    assert site.show(run.job_id)["brakes"]["method"] == ("cgroup" if scoped else "signals")


def in_one_cgroup(site, script, *properties):
    limits = [f"--property={text}" for text in ("MemoryMax=400M", *properties)]
    return site.start("systemd-run", "--quiet", "--scope", *limits, "bash", "-c", script)


def test_equal_leakers_are_ended_together_and_their_steady_neighbour_survives(site):
    kills = oom_kills()
    leakers = f"for rank in 1 2 3 4; do {LEAKBRAKE} run --name rank$rank {HOG} -r 4 -w go & done"
    in_one_cgroup(site, f"{leakers}; {LEAKBRAKE} run --name steady {HOG} -b 100; wait").says(r"(ready(.|\n)*){5}")
    (site.directory / "go").touch()
    assert [site.call("wait", f"rank{rank}").returncode for rank in (1, 2, 3, 4)] == [124] * 4, site.daemon.err
    assert "is one of 4 jobs that together have brought" in site.daemon.err
    assert site.show("steady")["state"] == "running" and oom_kills() == kills


def test_swap_that_a_cgroup_never_uses_does_not_put_off_its_reserve(site):
    kills, setting = oom_kills(), Path("/proc/sys/vm/swappiness")
    before = setting.read_text()
    with swap(True):
        setting.write_text("0")
        try:
            assert in_one_cgroup(site, f"{LEAKBRAKE} run {HOG} -r 40").finish() == 124 and oom_kills() == kills
        finally:
            setting.write_text(before)
