"""Jobs whose GPU memory grows, on the double."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from double import HERE, hold, install, resources, scene, trainer
from harness import BUILD, MIB, alive, descendants, hog, kinds

ACTIONS = {"throttle", "pause", "terminate", "kill"}
LEAKS_IN_A_POOL = """
        torch.cuda.reserve(6000 * MIB)
        kept = []
        while True:
            kept.append(torch.Tensor(MIB))
            time.sleep(0.1)
"""
LEAKS_UP_TO_ITS_SHARE = """
        torch.cuda.fraction = 1 / 16
        kept = []
        while True:
            kept.append(torch.Tensor(MIB))
            time.sleep(0.1)
"""
CACHE_GROWS = """
        for size in range(1, 10000):
            weights = torch.Tensor(50 * MIB)
            torch.cuda.reserve((100 + size) * MIB)
            time.sleep(0.1)
"""
TAKES_IT_ALL_AT_ONCE = """
        context = torch.Tensor(MIB)
        time.sleep(1.5)
        torch.cuda.reserve(7500 * MIB)
        weights = torch.Tensor(7400 * MIB)
        time.sleep(1000)
"""


def on_gpu(site, device, flags, command):
    return site.run(flags, command, env={**site.env, "STANDIN_GPU": str(device)})


def test_a_leak_is_told_from_its_neighbour_a_pool_and_a_cache(bare):
    """One minute serves for all of them."""
    install(bare, "gpu 0 16000; gpu 1 8000; gpu 2 1500; gpu 3 8000; gpu 4 8000")
    bare.start_daemon("--state-dir", bare.directory / "state")
    neighbour = on_gpu(bare, 0, "--gpu-limit 12G", trainer(9000, 0))
    leaker = on_gpu(bare, 0, "--gpu-limit 2G", trainer(500, 16))
    pool, cache = on_gpu(bare, 1, "", scene(LEAKS_IN_A_POOL)), on_gpu(bare, 2, "", scene(CACHE_GROWS))
    greedy = on_gpu(bare, 3, "", scene(TAKES_IT_ALL_AT_ONCE))
    unprobed = on_gpu(bare, 4, "--no-probe", trainer(500, 16))

    leaker.says(r"is leaking .* on GPU 0. It reaches its limit of 2 GiB in about")
    job = bare.show(leaker.job_id)
    (alert,) = job["alerts"]
    assert alert["device"] == "0" and alert["resource"].startswith("gpu") and job["verdict"] == "leak"
    assert 0.7 < job["eta_s"] * 16 * MIB / (2048 * MIB - job["gpu_bytes"]) < 1.4
    assert leaker.finish() == 124
    assert "has reached its limit of 2 GiB" in leaker.err and "try --gpu-limit" in leaker.err
    job = bare.show(leaker.job_id)
    assert job["gpu_unreleased_bytes"] == 0 and [alert["kind"] for alert in job["alerts"]] == ["leak", "limit"]
    assert "outputs.append(output)" in leaker.err
    (size,) = bare.json("size", leaker.job_id)["gpus"]
    assert size["is_lower_bound"] and size["need_bytes"] >= 2000 * MIB
    (used,) = bare.json("usage")
    assert 0 < used["gpu_used_gib_hours"] and used["gpu_limit_gib_hours"] > 0

    pool.says("is leaking .* of tensors on GPU 1. It runs out of room at 7.5")
    assert resources(bare.show(pool.job_id))["1"]["verdict"] == "steady"
    unprobed.says("is leaking .*/s on GPU 4. It runs out of room at 7.81 GiB")
    assert "allocator's cache" in resources(bare.show(cache.job_id))["2"]["evidence"]
    for run in (neighbour, cache, greedy):
        assert run.poll() is None and kinds(bare.show(run.job_id)) == []

    table = bare.ok("export", leaker.job_id)
    assert table.splitlines()[0].endswith(",gpu_0_kb,gpu_0_allocated_kb,gpu_0_cached_kb")
    assert bare.json("export", leaker.job_id)[-1]["gpu_0_kb"] >= 2 << 20
    rows = [
        json.loads(line) for line in bare.ok("replay", "--json", "--gpu-limit", "1900M", "-", input=table).splitlines()
    ]
    assert "leak" in {row["verdict"] for row in rows} and "terminate" in {row["action"] for row in rows}
    assert "on GPU 0 (limit)" in bare.ok("replay", "--gpu-limit", "1900M", "-", input=table)

    (before,) = bare.show(pool.job_id)["alerts"]
    bare.daemon.terminate()
    bare.daemon.finish()
    bare.start_daemon("--state-dir", bare.directory / "state")
    (after,) = bare.wait_for(pool.job_id, lambda job: job["verdict"] == "leak")["alerts"]
    assert (after["id"], after["state"]) == (before["id"], "open")


def test_tensors_meet_the_frameworks_share_or_the_limit_and_are_gone_with_their_process(bare):
    install(bare, "gpu 0 16000; gpu 1 16000; gpu 2 16000")
    bare.start_daemon()
    small = LEAKS_IN_A_POOL.replace("6000", "900")
    shared = on_gpu(bare, 0, "--gpu-limit 8G", scene(LEAKS_UP_TO_ITS_SHARE))
    limited = on_gpu(bare, 1, "--gpu-limit 2G", ["sh", "-c", '"$@"; sleep 1000', "-", *scene(small)])
    unseen = on_gpu(bare, 2, "", scene(small.replace("kept.append(torch.Tensor(MIB))", "torch.cuda.allocate(MIB)")))
    shared.says("of tensors on GPU 0. It runs out of room at 1000 MiB")
    limited.says("of tensors on GPU 1. It reaches its limit of 2 GiB")
    limited.says("of 1 MiB each")
    assert bare.wait_for(unseen.job_id, lambda job: job["cause"])["cause"]["locations"] == []
    assert "on the GPU" in unseen.says("No Python object.*")[0] and "MALLOC" not in unseen.err

    (trainer_pid,) = (pid for pid in descendants(limited.pid) if Path(f"/proc/{pid}/comm").read_text()[:2] == "py")
    os.kill(trainer_pid, signal.SIGKILL)
    limited.says("has stopped growing, at 0 B of tensors on GPU 1. The alert is resolved")


def test_a_full_device_earns_a_checkpoint_and_never_an_end(bare):
    install(bare, "gpu 0 3000")
    bare.start_daemon()
    run = bare.run(
        "--checkpoint-signal USR1",
        scene("""
        signal.signal(signal.SIGUSR1, lambda *_: print("saved"))
        kept = []
        for _ in range(140):
            kept.append(torch.Tensor(20 * MIB))
            time.sleep(0.1)
        time.sleep(3)
        """),
    )
    assert run.finish() == 0 and run.out == "saved\n"
    assert "running out of memory at" in run.err and not ACTIONS & set(kinds(bare.show(run.job_id)))


def test_the_limit_is_for_each_device_and_a_pause_can_be_lifted(bare):
    install(bare, "gpu 0 16000; gpu 1 16000")
    bare.start_daemon()
    run = bare.run("--gpu-limit 1G --on-limit pause", hog(""))
    hold(bare, run.ready_pid, "0 compute 900; 1 compute 900")
    assert bare.wait_for(run.job_id, lambda job: job["gpu_bytes"] == 1800 * MIB)["state"] == "running"
    hold(bare, run.ready_pid, "0 compute 900; 1 compute 1100")
    run.says("on GPU 1.*paused. To go on: leakbrake set .* --gpu-limit SIZE")
    assert "--gpu-limit" in bare.call("resume", run.job_id).stderr
    bare.ok("set", run.job_id, "--gpu-limit", "2G")
    bare.ok("resume", run.job_id)
    assert bare.wait_for(run.job_id, lambda job: job["alerts"][0]["state"] == "resolved")["state"] == "running"


def test_memory_that_does_not_come_back_is_reported(bare):
    install(bare, "gpu 0 16000; linger")
    bare.start_daemon()
    run = bare.run("--gpu-limit 1G", hog(""))
    hold(bare, run.ready_pid, "0 compute 1030")
    assert run.finish() == 124 and not alive(run.ready_pid)
    assert "1.01 GiB of its memory on GPU 0 has not come back" in run.err


def test_the_framework_stands_in_where_the_driver_gives_no_figure(bare):
    install(bare, "gpu 0 16000")
    bare.start_daemon()
    run = bare.run("--gpu-limit 1G", trainer(500, 100), env={**bare.env, "STANDIN_FIGURE": "-1"})
    assert run.finish() == 124
    assert resources(bare.show(run.job_id))["0"]["source"] == "framework"


def test_the_hardware_check_passes_on_the_double_and_notices_a_wrong_figure(bare):
    install(bare, "gpu 0 16000")
    smi = bare.directory / "nvidia-smi"
    smi.write_text("""#!/bin/sh
        cd "$NVML_DOUBLE"
        case $1 in
        --query-gpu*) echo "GPU-00000000-aaaa-bbbb, 15000, $((16000 - $(cut -d' ' -f3 ./*.uses)))" ;;
        *) echo "$(basename ./*.uses .uses), $(cut -d' ' -f3 ./*.uses)" ;;
        esac""")
    smi.chmod(0o755)
    env = {**bare.env, "PATH": f"{bare.directory}:{bare.env['PATH']}", "LEAKBRAKE_BUILD": str(BUILD)}
    done = subprocess.run(
        [sys.executable, HERE / "on_hardware.py"], env=env, capture_output=True, text=True, check=False
    )
    verdicts = [line.split()[0] for line in done.stdout.splitlines() if line.startswith(("ok     ", "FAILED"))]
    failures = [line for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert done.returncode == 1 and len(verdicts) >= 10, done.stdout + done.stderr
    assert len(failures) == 1 and "nvidia-smi has 15000" in failures[0], done.stdout


def test_a_pause_may_hold_a_gpu_only_so_long(bare):
    install(bare, "gpu 0 16000")
    bare.start_configured("[defaults]; max_gpu_pause = 1s")
    on_host, on_device = bare.run("", hog("")), bare.run("--restart 3", hog(""))
    hold(bare, on_device.ready_pid, "0 compute 900")
    bare.ok("pause", on_host.job_id)
    bare.ok("pause", on_device.job_id)
    assert on_device.finish() == 124 and "was ended for holding a GPU while paused" in on_device.err
    assert "restarting" not in on_device.err and bare.show(on_host.job_id)["state"] == "paused"
