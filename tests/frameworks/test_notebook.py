"""The extension in a real ipykernel."""

import json
import re
import subprocess
from pathlib import Path

from harness import LEAKBRAKE, SOURCE, framework_python

BLOWS_UP = """import time
frames = []
while True:
    frames.append(numpy.ones(1 << 20))  # <b>
    time.sleep(0.05)"""
LEAKS = """history = []
for _ in range(750):
    history.append(numpy.ones(1 << 15))
    time.sleep(0.1)"""


def run_cells(site, *cells):
    site.env.update(PYTHONPATH=str(SOURCE / "src/python"), LEAKBRAKE_PROGRAM=LEAKBRAKE, IPYTHONDIR=str(site.directory))
    command = [framework_python("notebook"), Path(__file__).with_name("drive_kernel.py")]
    cells = json.dumps(["%load_ext leakbrake\nimport numpy, time", *cells])
    done = subprocess.run(
        command, input=cells, env=site.env, cwd=site.directory, text=True, capture_output=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])[1:]


def test_a_cell_that_blows_up_is_interrupted_and_the_kernel_lives_on(bare):
    cells = ["%leakbrake --limit 600M", "answer = 42", BLOWS_UP, "time.sleep(12); print(answer, len(frames) > 50)"]
    limit, _, blown, after, again, freed, wrong = run_cells(
        bare, *cells, BLOWS_UP.replace("frames = []", ""), "del frames\n%leakbrake", "%leakbrake --limit 8"
    )
    assert "its limit is 600 MiB" in limit["text"] and "KeyboardInterrupt" in blown["text"]
    assert re.search(
        r"(?s)^[^,]*Cell In\[4\], line 4:  frames.append", blown["panel"]["text/plain"].partition("would.")[2]
    )
    assert "data:image/svg+xml" in blown["panel"]["text/html"] and "# &lt;b&gt;" in blown["panel"]["text/html"]
    assert after == {"text": "42 True\n", "panel": {}} and "KeyboardInterrupt" in again["text"]
    assert "this kernel" in freed["text"] and "has no unit" in wrong["text"]


def test_growth_is_judged_within_a_cell(bare):
    loads = ["data = []", *["data.append(numpy.ones(1 << 19)); time.sleep(1.5)"] * 40]
    *loaded, leaking = run_cells(bare, *loads, LEAKS)
    assert not any(cell["panel"] for cell in loaded)
    assert (
        "is leaking" in leaking["panel"]["text/plain"] and "line 3:  history.append" in leaking["panel"]["text/plain"]
    )


def test_one_huge_allocation_does_not_cost_the_kernel(bare):
    cells = ["%leakbrake --limit 300M  # a comment", "%reload_ext leakbrake\nanswer = 42", "x = numpy.ones(100 << 20)"]
    *_, blown, after, usage = run_cells(bare, *cells, "time.sleep(12); print(answer)", "%leakbrake --help")
    assert "interrupted" in blown["panel"]["text/plain"] and after["text"] == "42\n" and "--limit SIZE" in usage["text"]


def test_top_and_why_name_variables_results_and_cells(bare):
    cells = ["import pandas\nframe = pandas.DataFrame({'a': numpy.ones(25_000_000)})", "frame * 2", "time.sleep(1)"]
    *_, top, why, wrong = run_cells(bare, *cells, "%leakbrake top", "%leakbrake why", "%leakbrake top --watch")
    for text in (top["text"], why["text"]):
        assert re.search(r"191 MiB  Cell In\[2\], line 2:  frame = .*held by `frame`", text), text
        assert re.search(r"191 MiB  Cell In\[3\], line 1:  frame \* 2 .*held by `Out\[3\]`", text), text
        assert "ipykernel_" not in text
    assert "write %leakbrake why" in wrong["text"]
