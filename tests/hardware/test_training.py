"""Real jobs, all at once on an NVIDIA GPU with 64 GiB free. Run it with a Python that has PyTorch, JAX and CuPy."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import pytest
from harness import MIB, Site, kinds

JOBS = Path(__file__).with_name("jobs.py")
SECONDS, LONG = 110, 400
TORCHRUN = "-m torch.distributed.run --nproc-per-node 1 --master-addr 127.0.0.1".split()
GATE = "--fail-on-leak"
# For each: the job, the options of `run`, PyTorch's allocator, and the exit status.
LEAKS = {
    "graph": ("torch_validation_loss", "--gpu-limit 2G --checkpoint-signal USR1", "", 124),
    "outputs": ("torch_kept_outputs", GATE, "", 120),
    "expandable": ("torch_kept_outputs", "", "expandable_segments:True", 0),
    "async": ("torch_kept_outputs", "", "backend:cudaMallocAsync", 0),
    "cached": ("torch_inside_its_cache", "", "", 0),
    "history": ("torch_history", "", "", 0),
    "pinned": ("torch_pinned", "", "", 0),
    "share": ("torch_runs_out", "", "", 1),
    "rank": ("torch_rank", "", "", 0),
    "jax": ("jax_snapshots", GATE, "", 120),
    "cupy": ("cupy_frames", "", "", 0),
}
HEALTHY = """torch_validation_loss_fixed torch_variable_length torch_epochs torch_loader torch_graphs torch_transformer
    torch_compiled jax_steady""".split()


@pytest.fixture(scope="module")
def gpu():
    with tempfile.TemporaryDirectory(dir="/tmp") as directory, contextlib.closing(Site(directory)) as site:
        site.env.update(OMP_NUM_THREADS="1", XLA_PYTHON_CLIENT_MEM_FRACTION="0.04", NCCL_SOCKET_IFNAME="lo")
        site.start_daemon("--state-dir", "state")

        def start(job, flags, allocator=""):
            command = [sys.executable, *(TORCHRUN if job == "torch_rank" else ()), JOBS, job, SECONDS]
            return site.run(flags, command, env={**site.env, "PYTORCH_CUDA_ALLOC_CONF": allocator})

        site.runs = {name: start(*case[:3]) for name, case in LEAKS.items()}
        site.runs.update({job: start(job, GATE) for job in HEALTHY})
        site.runs["native"] = start("cupy_never_freed", "")
        site.runs["paused"] = start("torch_kept_outputs", "--no-probe --gpu-limit 1400M --on-limit pause")
        yield site
        for name, run in site.runs.items():
            print(f"== {name}\n{run.err}")
            if directory := os.environ.get("LEAKBRAKE_TRACES"):
                Path(directory, f"{name}.csv").write_text(site.ok("export", run.job_id))


def finished(gpu, name, status):
    run = gpu.runs[name]
    assert run.finish(LONG) == status, run.err
    return gpu.show(run.job_id)


def test_a_census_does_not_break_the_capture_of_a_graph(gpu):
    run = gpu.runs["torch_graphs"]
    gpu.wait_for(run.job_id, lambda job: (job["step"] or 0) > 10, LONG)
    assert gpu.json("why", run.job_id)["probe_counters"]["torch.cuda:0.capacity_bytes"] and run.poll() is None


def test_a_paused_job_keeps_its_gpu_and_goes_on(gpu):
    run = gpu.runs["paused"]
    gpu.wait_for(run.job_id, lambda job: job["state"] == "paused", LONG)
    gpu.ok("set", run.job_id, "--gpu-limit", "8G")
    gpu.ok("resume", run.job_id)
    gpu.wait_for(run.job_id, lambda job: job["gpu_bytes"] > 1500 * MIB)
    finished(gpu, "paused", 0)


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_caught_and_only_its_line_is_named(gpu, name):
    job = finished(gpu, name, LEAKS[name][3])
    lines = [JOBS.read_text().splitlines()[place["line"] - 1] for place in job["cause"]["locations"]]
    assert job["verdict"] == "leak" and [line.rpartition("# LEAK ")[2] for line in lines] == [LEAKS[name][0]]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_is_left_alone_and_passes_the_gate(gpu, name):
    assert kinds(finished(gpu, name, 0)) == []


def test_a_job_saves_before_its_limit_and_its_memory_comes_back(gpu):
    job, run = finished(gpu, "graph", 124), gpu.runs["graph"]
    assert "saved" in run.out and "on GPU 0. It reaches its limit of 2 GiB" in run.err
    assert job["gpu_unreleased_bytes"] == 0


def test_the_figures_for_each_step_are_the_jobs_own(gpu):
    job = finished(gpu, "outputs", 120)
    assert job["alerts"][0]["per_step"] == pytest.approx(128 * 1024 * 4, rel=0.03)
    assert "gains 1 item per step, of 512 KiB each" in job["cause"]["summary"]


def test_the_forecast_is_to_the_share_that_pytorch_was_given(gpu):
    finished(gpu, "share", 1)
    assert "it runs out of room at 1.46 GiB" in gpu.runs["share"].err and "OutOfMemory" in gpu.runs["share"].err


def test_a_cache_that_outgrows_the_tensors_is_mentioned(gpu):
    assert kinds(finished(gpu, "history", 0)).count("leak") == 1
    assert "cache grows faster" in gpu.runs["history"].err


def test_no_line_is_invented_for_memory_that_python_cannot_see(gpu):
    cause = finished(gpu, "native", 0)["cause"]
    assert (cause["kind"], cause["locations"]) == ("native", []) and "on the GPU" in cause["summary"]
