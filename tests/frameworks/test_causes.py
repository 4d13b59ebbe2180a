"""The probe in real frameworks and under real launchers. tests/corpus/blame covers the corpus's faults."""

import textwrap
from pathlib import Path

import pytest
from harness import CORPUS, corpus_job, framework_python

LONG = 600

PLAIN = """
import time, torch
class Trainer:
    def __init__(self):
        self.model = torch.nn.Linear(8, 1)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        self.total = 0.0
    def fit(self):
        while True:
            loss = self.model(torch.randn(4, 8)).square().mean()
            loss.backward()
            self.optimizer.step()
            self.total += loss  # LEAK
            time.sleep(0.02)
"""
LIGHTNING = """
import time, lightning, torch
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.outputs = torch.nn.Linear(8, 4096), []
    def training_step(self, x):
        y = self.layer(x)
        self.outputs.append(y.detach())  # LEAK
        time.sleep(0.02)
        return y.square().mean()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)
class Trainer:
    def fit(self):
        batches = torch.utils.data.DataLoader(torch.randn(80_000, 8), batch_size=8)
        lightning.Trainer(logger=False, enable_checkpointing=False, enable_progress_bar=False).fit(Model(), batches)
"""
TRANSFORMERS = """
import time, torch, transformers
class Recording(transformers.Trainer):
    seen = []
    def compute_loss(self, model, inputs, **_):
        y = model(inputs["input"])
        self.seen.append(y.detach())  # LEAK
        time.sleep(0.02)
        return y.square().mean()
class Trainer:
    def fit(self):
        arguments = transformers.TrainingArguments("out", max_steps=10**6, report_to=[], save_strategy="no")
        Recording(torch.nn.Linear(8, 4096), arguments, train_dataset=[{"input": torch.randn(8)}] * 8000).train()
"""
COMPILED = """
import time, torch
torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 10_000
class Trainer:
    def fit(self):
        model = torch.nn.Linear(8, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        forward = torch.compile(lambda x, tag: model(x) * len(tag), backend="eager")  # LEAK
        for step in range(10_000):
            forward(torch.randn(4, 8), f"step {step}").sum().backward()
            optimizer.step()
            time.sleep(0.2)
"""
CASES = {
    "torchrun": (PLAIN, "torchrun --nproc-per-node 2 --master-addr 127.0.0.1", "autograd_graph", "self.total"),
    "uv": (PLAIN, "uv run --offline --no-project --python {bin}/python", "autograd_graph", "self.total"),
    "lightning": (LIGHTNING, "python", "growing_container", "outputs"),
    "transformers": (TRANSFORMERS, "python", "growing_container", "seen"),
    "compile": (COMPILED, "python", "recompile", "tag"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_line_is_found_in_a_class_in_another_module(site, case):
    code, launcher, kind, words = CASES[case]
    (site.directory / "training.py").write_text(code)
    (site.directory / "main.py").write_text("import training\ntraining.Trainer().fit()\n")
    programs = Path(framework_python("launchers")).parent
    site.env.update(OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1", UV_CACHE_DIR=str(site.directory / "uv"))
    run = site.run("--limit 3G", [*f"{programs}/{launcher.format(bin=programs)}".split(), "main.py"])
    site.wait_for(run.job_id, lambda job: (job["step"] or 0) > 10 or job["state"] == "finished", LONG)
    cause = site.why(run.job_id)["cause"]
    assert cause and (cause["kind"], words in cause["summary"]) == (kind, True), (cause, run.err)
    first = cause["locations"][0]
    assert first["file"].endswith("training.py") and "# LEAK" in code.splitlines()[first["line"] - 1]


def test_a_finite_cache_gets_its_size_and_an_unused_pipeline_none(site):
    code = """
        import time, tensorflow as tf
        frames = tf.data.Dataset.range(20_000).map(lambda i: tf.fill((128, 128), float(i)))
        unused = frames.shuffle(7777)
        data = frames.cache().shuffle(100).batch(8).prefetch(3)
        for step, batch in enumerate(data):
            time.sleep(0.15)
    """
    (site.directory / "train.py").write_text(textwrap.dedent(code))
    run = site.run("--limit 3G --on-leak terminate", [framework_python("tf"), "train.py"])
    site.wait_for(run.job_id, lambda job: job["elapsed_s"] > 80, LONG)  # long enough for a leak to be ended
    job = site.why(run.job_id)
    size = site.json("size", run.job_id)
    assert size["basis"] == "plateau" and size["need_bytes"] > 20_000 << 16
    assert sorted(job["probe_notes"]) == [
        "tf.data's cache() holds 20000 elements of 64 KiB, 1.22 GiB in all",
        "tf.data's prefetch() holds 3 elements of 512 KiB, 1.5 MiB in all",
        "tf.data's shuffle() holds 100 elements of 64 KiB, 6.25 MiB in all",
    ]
    assert (job["state"], job["cause"]["locations"][0]["line"]) == ("running", 5)


@pytest.mark.parametrize("name", ["jax_recompile", "tf_retrace", "torch_hook"])
def test_why_needs_no_alarm(site, name):
    job = site.run("--limit 3G", corpus_job(name)).job_id
    site.wait_for(job, lambda view: (view["step"] or 0) > 5, LONG)
    first = site.why(job)["cause"]["locations"][0]
    assert "# LEAK" in (CORPUS / "jobs" / f"{name}.py").read_text().splitlines()[first["line"] - 1]


def test_the_oldest_python(site):
    code = "import time\nkept = []\nwhile True:\n    kept.append(bytes(200_000) + b'x')\n    time.sleep(0.02)\n"
    (site.directory / "train.py").write_text(code)
    job = site.run("--limit 3G", [framework_python("oldest"), "train.py"]).job_id
    site.wait_for(job, lambda view: view["probes"] == 1)
    assert site.why(job)["cause"]["locations"][0]["line"] == 4


def test_losses_are_bit_identical_with_a_probe_that_is_being_asked(site):
    code = """
        import random, time, torch
        torch.set_num_threads(1), torch.manual_seed(0), random.seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
        optimizer, total = torch.optim.Adam(model.parameters()), 0
        for _ in range(1000):
            loss = model(torch.randn(4, 8) * random.random()).square().mean()
            loss.backward()
            optimizer.step()
            total = total + loss
            print(loss.item().hex())
            time.sleep(0.015)
    """
    command = [framework_python("torch"), "-c", textwrap.dedent(code)]
    plain, probed = site.start(*command), site.run("", command)
    site.wait_for(probed.job_id, lambda job: job["step"], LONG)
    assert site.why(probed.job_id)["cause"]["kind"] == "autograd_graph"
    assert (probed.finish(LONG), probed.out) == (plain.finish(LONG), plain.out)


FILLS_AN_ARRAY = """
import time, numpy as np
{before}
for step in range(900):
    {inside}
    rows[step] = 1
    time.sleep(0.02)
"""


def test_an_array_that_fills_has_a_bound_unless_it_is_made_again_and_again(site):
    make = "rows = np.empty((4000, 25_000), np.float32)"
    python = framework_python("data")
    once = site.run_script("", FILLS_AN_ARRAY.format(before=make, inside="pass"), "once.py", python)
    again = FILLS_AN_ARRAY.format(before="rows = None", inside=f"if rows is None or step == 4000: {make}")
    again = site.run_script("", again, "again.py", python)
    assert once.finish() == 0 and again.finish() == 0
    size = site.json("size", once.job_id)
    assert size["basis"] == "plateau" and size["need_bytes"] == pytest.approx(4.3e8, rel=0.15)
    assert site.json("size", again.job_id)["basis"] != "plateau"
