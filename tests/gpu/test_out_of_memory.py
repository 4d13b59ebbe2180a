"""The verdict on a job that runs out of GPU memory, and the lines that allocate there."""

import textwrap

import pytest
from double import hold, install
from harness import MIB, hog, kinds

START = "import os, time, torch\nMIB = 1 << 20\n"
SCENES = {
    "huge_request": ("small = torch.Tensor(MIB)", 9000, "more than the GPU's 3.91 GiB"),
    "does_not_fit": (
        "model = torch.Module(700 * MIB); optimizer = torch.Optimizer(model); batch = torch.Tensor(500 * MIB)",
        600,
        "parameters 700 MiB, gradients 700 MiB, optimizer state 1.37 GiB, the rest 500 MiB",
    ),
    "fragmentation": (
        "torch.cuda.unusable = 1500 * MIB; weights = torch.Tensor(2000 * MIB)",
        600,
        "cache had 1.46 GiB free",
    ),
}


def start(site, code, **variables):
    return site.run_script("", START + textwrap.dedent(code), env={**site.env, "STANDIN_TOTAL": "4000", **variables})


def run_out(site, setup, mib, **variables):
    code = f"{setup}\nwhile not os.path.exists('go'): time.sleep(0.02)\ntorch.Tensor({mib} * MIB)  # FAILS"
    run = start(site, code, **variables)
    site.wait_for(run.job_id, lambda job: job["gpu_bytes"])
    (site.directory / "go").touch()
    assert run.finish() == 1 and "ran out of GPU memory" in run.err
    outcome = site.show(run.job_id)["outcome"]
    assert (outcome["kind"], outcome["requested_bytes"]) == ("out_of_memory", mib * MIB)
    assert run.marks(outcome["locations"])[-1] == "FAILS"
    return outcome


@pytest.fixture
def gpu(bare):
    install(bare, "gpu 0 4000")
    bare.start_daemon()
    return bare


@pytest.mark.parametrize("verdict", SCENES)
def test_each_verdict_has_its_figures(gpu, verdict):
    setup, mib, figures = SCENES[verdict]
    outcome = run_out(gpu, setup, mib)
    assert outcome["gpu_verdict"] == verdict and figures in outcome["summary"] and outcome["advice"], outcome


def test_the_verdict_on_a_neighbour_names_it(gpu):
    neighbour = gpu.run("--name greedy", hog(""))
    hold(gpu, neighbour.ready_pid, "0 compute 3000")
    outcome = run_out(gpu, "weights = torch.Tensor(500 * MIB)", 600, STANDIN_OTHERS="3000")
    assert outcome["gpu_verdict"] == "neighbour" and "the job greedy" in outcome["summary"], outcome
    assert "2.93 GiB of the GPU's 3.91 GiB" in outcome["summary"]


def test_an_error_that_is_caught_is_an_event(gpu):
    code = """
        try:
            torch.Tensor(9000 * MIB)
        except torch.cuda.OutOfMemoryError:
            weights = torch.Tensor(MIB)
        time.sleep(1000)
    """
    job = gpu.wait_for(start(gpu, code).job_id, kinds)
    assert kinds(job) == ["allocation_failed"] and job["outcome"] is None


def test_a_leak_is_measured_by_pytorchs_history_and_is_the_verdict(bare):
    install(bare, "gpu 0 4000")
    bare.simulate_clock()
    bare.start_daemon()
    code = """
        while not os.path.exists("go"):
            batch = torch.Tensor(20 * MIB)
            torch.leak(MIB)  # LEAK
            time.sleep(0.05)
        print("history:", torch.cuda.memory.is_recording)
        torch.Tensor(1900 * MIB), torch.Tensor(1900 * MIB)
    """
    run = start(bare, code)
    cause = bare.wait_for(run.job_id, lambda job: job["cause"] and not job["probe_asked"])["cause"]
    assert (cause["kind"], run.marks(cause["locations"])) == ("allocation", ["LEAK"]) and cause["explained_share"] > 0.5
    (bare.directory / "go").touch()
    assert (run.finish(), run.out) == (1, "history: False\n")
    assert bare.show(run.job_id)["outcome"]["gpu_verdict"] == "leak"


def test_a_history_that_the_job_records_itself_stays_on(bare):
    install(bare, "gpu 0 4000")
    bare.simulate_clock()
    bare.start_daemon()
    code = """
        torch.cuda.memory._record_memory_history()
        while not os.path.exists("go"):
            torch.leak(MIB)  # LEAK
            time.sleep(0.05)
        print("history:", torch.cuda.memory.is_recording)
    """
    run = start(bare, code)
    cause = bare.wait_for(run.job_id, lambda job: job["cause"] and not job["probe_asked"])["cause"]
    (bare.directory / "go").touch()
    assert (run.marks(cause["locations"]), run.finish(), run.out) == (["LEAK"], 0, "history: True\n")
