"""Builds the programs of this folder, and checks what is said of them."""

import subprocess
from pathlib import Path

from harness import until

HERE = Path(__file__).parent


def build(site, compiler, source, *flags, name="program"):
    subprocess.run([compiler, *flags, "-o", site.directory / name, HERE / source], check=True)
    return f"./{name}"


def marks(places):
    return [Path(place["file"]).read_text().splitlines()[place["line"] - 1].partition("// ")[2] for place in places]


def cause_of(site, run):
    site.wait_for(run.job_id, lambda job: job["probes"] and job["mem_bytes"] > 30 << 20)
    return until(lambda: (cause := site.why(run.job_id)["cause"]) and cause["function"] and cause, "a function")
