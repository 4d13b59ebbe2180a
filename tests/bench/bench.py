"""Speed and overshoot, each as a ratio to its target or to a peer in the same run. Exits with 1 if one is missed."""

import functools
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import cost
import entering
import history
import overhead
from harness import LEAKBRAKE, SOURCE, Site, corpus_job, descendants, framework_python, hog

LIMIT_KB = 2 << 20


def report(what, figure, met):
    print(f"{'ok    ' if met else 'MISSED'} {what}: {figure}", flush=True)
    return met


def timed(*command):
    started = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    peak_kb = 0
    while child.poll() is None:
        status = Path(f"/proc/{child.pid}/status").read_text().partition("RssAnon:")[2].split()
        peak_kb = max(peak_kb, int(status[0]) if status else 0)
        time.sleep(0.005)
    assert child.returncode == 0
    return time.monotonic() - started, peak_kb


def replay(site):
    figures = {}
    for rows in (100_000, 1_000_000):
        path = site.directory / "trace.csv"
        lines = (f"{i / 2},{500_000 + i + int(5000 * math.sin(i))},{i // 3}\n" for i in range(rows))
        path.write_text("t,mem_kb,step\n" + "".join(lines))
        figures[rows] = timed(LEAKBRAKE, "replay", "--json", "--limit", "64G", path)
    (seconds, peak), small_peak = figures[1_000_000], figures[100_000][1]
    awk_s = timed("awk", "-F,", "{ print $1, $2 / 1024 }", path)[0]
    figure = f"{seconds:.2f} s ({seconds / awk_s:.1f} times awk), {peak / small_peak:.2f} times the memory of a tenth"
    return report("replay of a million leaking samples", figure, seconds < 2 and peak < 1.2 * small_peak)


def overshoot_of(site, what, command, runs, peak_kb):
    ratios = []
    for _ in range(runs):
        run = site.run("--limit 2G --report report.json", command)
        assert run.finish(600) == 124, run.err
        ratios.append(peak_kb() / LIMIT_KB)
    held = sum(ratio <= 1.05 for ratio in ratios)
    return report(
        what, f"{held} of {runs} within 5% of 2 GiB; the worst peak is {max(ratios):.3f} times it", held == runs
    )


def overshoot(site):
    """The job writes down its own peak, so the figure does not rest on our sampling."""
    site.env["SLURM_JOB_ID"] = "1"  # so that it gets no cgroup, even under systemd
    site.start_daemon()
    results = [
        overshoot_of(site, what, hog(f"-r 1024 -p peak {flag}"), 20, lambda: int((site.directory / "peak").read_text()))
        for what, flag in (("1 GiB/s", ""), ("1 GiB/s, ignoring SIGTERM", "-t"))
    ]
    return all(results)


def frameworks(site):
    site.env["SLURM_JOB_ID"] = "1"
    site.start_daemon()
    runs = int(os.environ.get("LEAKBRAKE_ROUNDS") or 20)

    def sampled_peak_kb():
        return json.loads((site.directory / "report.json").read_text())["peak_bytes"] / 1024

    results = [
        overshoot_of(site, name, corpus_job(name), runs, sampled_peak_kb)
        for name in ("tf_lstm_cell", "torch_pair_matrix")
    ]
    return all(results)


def probe(site):
    site.start_daemon()
    script = SOURCE / "tests/bench/probe.py"

    def measure(what, python):
        run = site.run("", [python, script, what])
        assert run.finish(600) == 0, run.err
        return float(run.out)

    start, step = measure("start", sys.executable), measure("step", framework_python("torch"))
    hold = measure("snapshot", sys.executable)
    return all(
        [
            report("the probe's cost at Python's start", f"{start * 1000:.1f} ms", start < 0.005),
            report("the idle probe's cost in a 1 ms PyTorch step", f"{step:.2%}", step < 0.005),
            report("the longest hold by a snapshot of five million objects", f"{hold * 1000:.0f} ms", hold < 0.05),
        ]
    )


def gate(site):
    from gate import statuses

    site.start_daemon()
    runs = int(os.environ.get("LEAKBRAKE_ROUNDS") or 50)
    leaker, twin = statuses(site, runs)
    figure = f"it failed the leaker {leaker.count(120)} of {runs} times, and passed its twin {twin.count(0)} times"
    return report("the gate on a loaded machine", figure, leaker.count(120) == twin.count(0) == runs)


def gpu(site):
    """Only when it is named, since it needs a GPU and a Python with PyTorch."""
    daemon = site.start_daemon().pid
    run = site.run("", [os.environ.get("PYTHON_WITH_TORCH", sys.executable), SOURCE / "tests/bench/gpu.py", daemon])
    site.wait_for(run.job_id, lambda job: job["gpu_bytes"])
    (reader,) = (pid for pid in descendants(daemon) if Path(f"/proc/{pid}/comm").read_text() == "lb-gpu\n")
    (ms_per_s,) = cost.ms_per_s([reader])
    pss = cost.kib(reader, "smaps_rollup", "Pss") / 1024
    assert run.finish(600) == 0, run.err
    slower, spread, probe_share, step_s = map(float, run.out.split())
    figure = f"{slower:+.2%} slower, give or take {spread:.2%}; the probe's counters take {probe_share:.3%}"
    report("lb-gpu, while the daemon runs", f"{2 * ms_per_s / 10:.2f}% of a core, PSS {pss:.0f} MiB", True)
    return report(f"a CUDA job with steps of {1000 * step_s:.2f} ms", figure, slower + probe_share < 0.005)


def dashboard(_):
    return subprocess.run([SOURCE / "tests/browser/run", "bench"], check=False).returncode == 0


def of_cost(function):
    @functools.wraps(function)
    def benchmark(site):
        results = []
        function(site, lambda *row: results.append(report(*row)))
        return all(results)

    return benchmark


def neighbours(_):
    return (
        subprocess.run([SOURCE / "tests/vm/in-guest", "python3", "tests/bench/neighbours.py"], check=False).returncode
        == 0
    )


def main():
    functions = [*map(of_cost, (cost.many, cost.moving, cost.one, cost.start, cost.loaded, history.history))]
    functions += map(of_cost, (overhead.recorder, entering.attach, entering.native))
    functions += [replay, probe, overshoot, frameworks, gate, dashboard, neighbours]
    benchmarks = {function.__name__: function for function in (*functions, gpu)}
    results = []
    for name in sys.argv[1:] or [function.__name__ for function in functions]:
        with tempfile.TemporaryDirectory(dir="/tmp") as directory:
            site = Site(directory)
            try:
                results.append(benchmarks[name](site))
            finally:
                site.close()
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
