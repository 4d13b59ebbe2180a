"""Real TensorFlow and PyTorch jobs, live."""

import csv
import re
import subprocess
import sys

import pytest
from harness import CORPUS, MIB, SOURCE, corpus_job, framework_python, kinds

LONG = 600


@pytest.mark.parametrize("name", ["torch_loss_sum", "tf_assign_in_loop"])
def test_the_leak_is_ended_and_its_fixed_twin_is_quiet(site, name):
    flags = "--limit 3G --on-leak terminate"
    leaky, fixed = site.run(flags, corpus_job(name)), site.run(flags, corpus_job(f"{name}_fixed"))
    assert leaky.finish(LONG) == 124
    assert re.search(
        rf"{name}.py is leaking .* per step \([\d.]+ [MG]iB/h\). It reaches its limit of 3 GiB in about", leaky.err
    )
    ended = site.show(leaky.job_id)
    assert ended["ended_by"] == "leak" and ended["eta_s"] > 0
    assert re.search(rf"{name}.py:\d+ .*# LEAK", leaky.err)
    twin = site.wait_for(fixed.job_id, lambda job: job["elapsed_s"] > 2 * ended["elapsed_s"] or job["alerts"], LONG)
    assert (twin["state"], twin["alerts"]) == ("running", [])


def true_peak_kb(site, name, seconds):
    """By the corpus's recorder, which reads smaps_rollup at every sample."""
    trace = site.directory / f"{name}.csv"
    subprocess.run([sys.executable, CORPUS / "record", f"--seconds={seconds}", trace, *corpus_job(name)], check=True)
    with trace.open() as file:
        return max(int(row["mem_kb"]) for row in csv.DictReader(file))


@pytest.mark.parametrize("name", ["torch_memmap", "torch_refork_workers"])
def test_a_healthy_job_lives_under_a_limit_30_percent_above_its_footprint(site, name):
    peak_kb = true_peak_kb(site, name, 40)
    run = site.run(f"--limit {int(1.3 * peak_kb)}K", corpus_job(name))
    job = site.wait_for(run.job_id, lambda job: job["elapsed_s"] > 150 or job["state"] == "finished", LONG)
    assert (job["state"], job["alerts"]) == ("running", [])
    assert job["peak_bytes"] / 1024 == pytest.approx(peak_kb, rel=0.2)


def test_growth_by_copy_on_write_is_seen(site):
    job = site.run("", corpus_job("torch_copy_on_write")).job_id
    forked = site.wait_for(job, lambda job: job["processes"] == 3, LONG)
    assert site.wait_for(job, lambda job: job["verdict"] in ("growing", "leak"), LONG)["processes"] == 3
    site.wait_for(job, lambda job: job["mem_bytes"] > forked["mem_bytes"] + 250 * MIB, LONG)


@pytest.mark.parametrize("name", ["torch_pair_matrix", "tf_lstm_cell"])
def test_a_runaway_is_throttled_and_ended(site, name):
    run = site.run("--limit 2G", corpus_job(name))
    assert run.finish(LONG) == 124
    assert {"runaway", "throttle", "terminate"} <= set(kinds(site.show(run.job_id)))
    assert re.search(rf"{name}.py:\d+ .*# LEAK", run.err)


# A leak in somebody else's library: each step keeps 0.5 MiB, so 2000 steps need 1000 MiB more than the job starts with.
LEAKY_LIBRARY = """
import runpy, sys, time
kept = []
def leak(*_, **__):
    kept.append(bytearray(b"x") * (1 << 19))
    time.sleep(0.01)
if "keras" in sys.argv[1]:
    import keras
    keras.callbacks.Callback.on_train_batch_begin = leak
else:
    from torch.optim.optimizer import register_optimizer_step_post_hook
    register_optimizer_step_post_hook(leak)
runpy.run_path(sys.argv[1])
"""


LOGGED = """
import glob
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
for path in glob.glob("**/*tfevents*", recursive=True):
    print(EventAccumulator(path).Reload().Tags())
"""


@pytest.mark.parametrize(
    ("recipe", "environment"),
    [("pytorch", "torch"), ("lightning", "trackers"), ("huggingface", "trackers"), ("keras", "tf")],
)
def test_a_recipe_finishes_all_its_steps_under_a_limit_that_one_run_cannot_fit(site, recipe, environment):
    site.env.update(PYTHONPATH=str(SOURCE / "src/python"), OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1")
    script = SOURCE / "docs" / "recipes" / f"with_{recipe}.py"
    by_hand = "--checkpoint-signal USR1" if recipe == "pytorch" else ""
    python = framework_python(environment)
    run = site.run(f"--limit 900M {by_hand} --checkpoint-lead 3s --restart 10", [python, "-c", LEAKY_LIBRARY, script])
    assert run.finish(LONG) == 0, run.err
    if not by_hand:
        assert "leakbrake/mem_bytes" in subprocess.check_output([python, "-c", LOGGED], cwd=site.directory, text=True)
    starts = [int(step) for step in re.findall(r"starting after step (\d+)", run.out)]
    assert len(starts) > 1 and starts == sorted(set(starts))
    assert "finished step 2000" in run.out


COUNTERS_NEED = {
    "torch": "import torch; torch.cuda.memory_stats_as_nested_dict, torch.cuda.is_initialized",
    "tf": "from tensorflow.python.eager.context import context as c; "
    "c().get_memory_info, c().num_gpus, c()._initialized",
    "jax": "import jax; from jax._src import xla_bridge as b; "
    "b._backends, jax.Device.memory_stats, jax.Device.local_hardware_id",
}
IS_UNTOUCHED = {"torch": "not torch.cuda.is_initialized()", "tf": "not c()._initialized", "jax": "not b._backends"}


@pytest.mark.parametrize("name", COUNTERS_NEED)
def test_the_counters_find_what_they_need_and_start_no_device(name):
    look = "from leakbrake_probe import counters as k; assert [*k._torch(), *k._tensorflow(), *k._jax()] == []"
    code = f"{COUNTERS_NEED[name]}; {look}; assert {IS_UNTOUCHED[name]}"
    subprocess.run([framework_python(name), "-c", code], cwd=SOURCE / "src/probe", check=True)
