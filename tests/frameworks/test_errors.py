"""The real frameworks' errors for a lack of memory, and the real pprof."""

import re
import subprocess

import pytest
from harness import MIB, framework_python

HUGE = 4 * 10**12
LOADER = """
import torch
class Data(torch.utils.data.Dataset):
    def __len__(self): return 4
    def __getitem__(self, index):
        return torch.ones(10**12)  # FAILS
for batch in torch.utils.data.DataLoader(Data(), num_workers=1): pass
"""
ON_HOST = {
    "numpy": (
        "torch",
        "import numpy as np\nnp.zeros((10**6, 1)) - np.zeros(10**6)  # FAILS",
        2 * HUGE,
        "(1000000, 1000000)",
    ),
    "torch": ("torch", "import torch\ntorch.ones(10**6, 10**6)  # FAILS", HUGE, "3.64 TiB"),
    "loader": ("torch", LOADER, HUGE, "3.64 TiB"),
    "tf": (
        "tf",
        "import tensorflow as tf\ntf.ones((10**6, 10**6))  # FAILS",
        HUGE,
        "(1000000, 1000000) and type float",
    ),
    "jax": ("jax", "import jax.numpy as jnp\njnp.ones((10**6, 10**6)).block_until_ready()  # FAILS", HUGE, "3.64 TiB"),
}


@pytest.mark.parametrize("case", ON_HOST)
def test_an_allocation_that_fails_on_the_host(site, case):
    environment, code, size, text = ON_HOST[case]
    run = site.run_script("", code, interpreter=framework_python(environment))
    assert run.finish() == 1
    outcome = site.show(run.job_id)["outcome"]
    assert (outcome["kind"], outcome["requested_bytes"], outcome["gpu_verdict"]) == ("out_of_memory", size, None), (
        run.err
    )
    assert run.marks(outcome["locations"])[0] == "FAILS" and text in outcome["summary"]


# Real models and exceptions, on the device that has no memory. The messages are those of public reports.
TORCH = """
import torch
class Trainer:
    def __init__(self):
        self.model = torch.nn.Linear(16384, 16384, bias=False, device="meta")
        self.optimizer = torch.optim.Adam(self.model.parameters())
    def step(self):
        self.model(torch.ones(1, 16384, device="meta")).sum().backward()
        self.optimizer.step()
        raise torch.OutOfMemoryError({!r})  # FAILS
Trainer().step()
"""
ON_GPU = {
    "torch 1": (
        "torch",
        TORCH.format(
            "CUDA out of memory. Tried to allocate 512.00 MiB (GPU 0; 6.00 GiB total capacity; 5.00 GiB already "
            "allocated; 0 bytes free; 5.10 GiB reserved in total by PyTorch)"
        ),
        "parameters 1 GiB, gradients 1 GiB, optimizer state 2 GiB, the rest 1 GiB",
    ),
    "tf": (
        "tf",
        "import tensorflow as tf\nraise tf.errors.ResourceExhaustedError(None, None, 'OOM when allocating tensor with "
        "shape[128,1024,1024] and type float on /job:localhost/replica:0/task:0/device:GPU:0')  # FAILS",
        "a tensor with shape (128, 1024, 1024)",
    ),
    "jax": (
        "jax",
        "import jax, sys\nsys.modules['jax_cuda12_plugin'] = sys\nraise jax.errors.JaxRuntimeError("
        "'RESOURCE_EXHAUSTED: Out of memory while trying to allocate 536870912 bytes.')  # FAILS",
        "an allocation of 512 MiB failed",
    ),
}


@pytest.mark.parametrize("case", ON_GPU)
def test_an_error_about_a_gpu_is_recognised(site, case):
    environment, code, text = ON_GPU[case]
    run = site.run_script("", code, interpreter=framework_python(environment))
    assert run.finish() == 1
    outcome = site.show(run.job_id)["outcome"]
    assert (outcome["headline"], outcome["requested_bytes"]) == ("ran out of GPU memory", 512 * MIB), run.err
    assert run.marks(outcome["locations"])[0] == "FAILS" and text in outcome["summary"]


def test_pprof_reads_the_profile(site):
    code = """
        def load():
            return b"x" * (150 << 20)
        kept = load()
    """
    run = site.run_script("", code)
    assert run.finish() == 0
    profile = site.directory / "memory.pb"
    profile.write_bytes(site.ok("export", "--pprof", run.job_id, text=False))
    go = framework_python("go").removesuffix("python") + "go"
    table = subprocess.check_output([go, "tool", "pprof", "-top", "-unit=MB", profile], text=True)
    assert "Type: inuse_space" in table and re.search(r"^ +150MB .* train.py:3$", table, re.M), table
    assert re.search(r"^ +0 .* 150MB .* train.py:4$", table, re.M), table
