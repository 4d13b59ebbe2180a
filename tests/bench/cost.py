"""What the daemon costs, beside its peers on the same processes at the same time."""

import resource
import socket
import statistics
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path

from harness import BUILD, LEAKBRAKE, MIB, descendants, framework_python, hog, python, until

CROWD, AGING = BUILD / "tests/bench/crowd", BUILD / "tests/bench/aging"
SETTLE_S, WINDOW_S = 20, 60


def cpu_s(pid):
    """With that of its threads that have ended."""
    return time.clock_gettime(((~pid) << 3) | 2)


def kib(pid, file, key):
    return int(Path(f"/proc/{pid}/{file}").read_text().partition(f"\n{key}:")[2].split()[0])


def ms_per_s(pids, each_second=lambda: None, seconds=WINDOW_S):
    before, started = [cpu_s(pid) for pid in pids], time.monotonic()
    while time.monotonic() - started < seconds:
        each_second()
        time.sleep(1 - (time.monotonic() - started) % 1)
    return [1000 * (cpu_s(pid) - was) / (time.monotonic() - started) for pid, was in zip(pids, before)]


def add_crowds(site, count, *manner):
    crowds = [site.start(CROWD, 10, *manner) for _ in range(count)]
    for crowd in crowds:
        assert site.http("POST", "/api/v1/jobs", {"pid": crowd.ready_pid})[0] == 201
    time.sleep(SETTLE_S)
    return [pid for crowd in crowds for pid in (crowd.pid, *descendants(crowd.pid))]


def beside_peers(site, *manner):
    """Our CPU time in ms/s, then the exporter's, the psutil loop's and the bare reads'."""
    pids = add_crowds(site, 100, *manner)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    exporter = site.start("prometheus-process-exporter", "-procnames", "crowd", "-web.listen-address", address)
    peers = [
        site.start(sys.executable, Path(__file__).with_name("peers.py"), kind, *pids) for kind in ("psutil", "pread")
    ]
    time.sleep(3)

    def scrape():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/metrics") as reply:
            assert b'num_procs{groupname="crowd"} 1000' in reply.read()

    figures = ms_per_s([site.daemon.pid, exporter.pid, *(peer.ready_pid for peer in peers)], scrape)
    for peer in (exporter, *peers):
        peer.kill()
    return figures


def moving(site, report):
    """The dearest case: young jobs, sampled twice a second, in each of whose processes memory has moved each time."""
    site.start_daemon("--state-dir", "state")
    ours, exported, looped, bare = beside_peers(site, "moving")
    figure = f"{ours:.1f} ms/s; each sample 1/{2 * exported / ours:.0f} of the exporter's, "
    figure += f"1/{2 * looped / ours:.1f} of psutil's, {ours / 2 / bare:.1f} times the bare reads"
    report("100 jobs whose memory moves", figure, ours / 2 <= min(exported / 20, looped / 2, 4 * bare))


def aged_kib(seconds, leak_bytes_per_s):
    # Freed chunks in malloc's cache would count as the one job's.
    command = ["env", "GLIBC_TUNABLES=glibc.malloc.tcache_count=0", AGING, str(seconds), str(leak_bytes_per_s)]
    return float(subprocess.check_output(command))


def many(site, report):
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    daemon = site.start_daemon("--state-dir", "state").pid
    empty_kib = kib(daemon, "status", "RssAnon")
    ours, exported, looped, bare = beside_peers(site)
    what = "100 jobs, 1,000 processes: CPU against"
    report(
        f"{what} process-exporter",
        f"{ours:.1f} and {exported:.0f} ms/s, 1/{exported / ours:.0f}",
        ours <= exported / 20,
    )
    report(f"{what} a psutil loop", f"{looped:.1f} ms/s, 1/{looped / ours:.1f}", ours <= looped / 2)
    report(f"{what} bare reads", f"{bare:.1f} ms/s, {ours / bare:.1f} times", ours <= 4 * bare)

    started = cpu_s(daemon)
    metrics = [site.http("GET", "/metrics")[1] for _ in range(20)][-1]
    series = [line for line in metrics.splitlines() if line[0] != "#"]
    figure = f"{len(series)} series, {sum('job_id' in line for line in series)} of them the jobs'; {len(metrics)} bytes"
    report("a scrape of those 100 jobs", f"{figure}; {(cpu_s(daemon) - started) * 50:.1f} ms", True)

    add_crowds(site, 900)
    (large,) = ms_per_s([daemon])
    assert {job["processes"] for job in site.json("list")} == {10}
    report(
        "1,000 jobs, 10,000 processes: CPU", f"{large:.0f} ms/s, {large / ours:.1f} times the first", large <= 12 * ours
    )
    each_kib = (kib(daemon, "status", "RssAnon") - empty_kib) / 1000
    report("memory for each, at about two minutes old", f"{each_kib:.0f} KiB", each_kib <= 64)
    for what, leak in (("steady", 0), ("leaking", 5000)):
        old_kib = each_kib + aged_kib(30 * 86400, leak) - aged_kib(120, leak)
        report(f"and with what a busy, {what} job adds in a month", f"{old_kib:.0f} KiB", old_kib <= 64)


def one(site, report):
    daemon = site.start_daemon("--state-dir", "state").pid
    until(lambda: len(descendants(daemon)) == 2)
    time.sleep(2)
    before = kib(daemon, "status", "voluntary_ctxt_switches")
    time.sleep(30)
    wakes = kib(daemon, "status", "voluntary_ctxt_switches") - before
    report("no job: wake-ups in 30 s", wakes, wakes == 0)

    code = """
        import os, time
        shared = bytearray(b"x" * (1 << 30))
        for _ in range(8):
            if os.fork() == 0:
                own = b"x" * (896 << 20)
                while not os.path.exists("churn"):
                    time.sleep(0.1)
                while True:
                    batch = b"x" * (40 << 20)
                    time.sleep(1)
        os.wait()
    """
    job = site.run("--limit 16G --no-probe", python(code)).job_id
    site.wait_for(job, lambda view: 8100 * MIB < view["mem_bytes"] < 8400 * MIB)
    time.sleep(2 * SETTLE_S)
    (still,) = ms_per_s([daemon])
    (site.directory / "churn").touch()
    (churning,) = ms_per_s([daemon])
    what = "one job of 8 workers and 8 GiB"
    report(f"{what}, unchanging", f"{still / 10:.3f}% of a core", still <= 1)
    report(f"{what}, changing, with exact readings", f"{churning / 10:.2f}% of a core", churning <= 11)
    pss = sum(kib(pid, "smaps_rollup", "Pss") for pid in (daemon, *descendants(daemon))) / 1024
    report("PSS of the daemon and its helpers", f"{pss:.1f} MiB", pss <= 10)


STEPS = """
    import time, torch
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
    optimizer, batch, times = torch.optim.SGD(model.parameters(), lr=0.001), torch.randn(128, 256), []
    for _ in range(20):
        started = time.perf_counter()
        for _ in range(400):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
        times.append(time.perf_counter() - started)
    print(sorted(times)[2])
"""


def start(site, report):
    def run_ms():
        started = time.monotonic()
        subprocess.run([LEAKBRAKE, "run", "--quiet", "true"], env=site.env, check=True)
        return 1000 * (time.monotonic() - started)

    cold = []
    for number in range(15):
        site.env["SLURM_JOB_ID"] = str(number)  # so that each needs a daemon of its own
        cold.append(run_ms())
    warm = statistics.median(run_ms() for _ in range(50))
    report("`run -- true` with a daemon", f"{warm:.0f} ms", warm < 30)
    report("and without one", f"{statistics.median(cold):.0f} ms", statistics.median(cold) < 100)

    command, ratios = [framework_python("torch"), *python(STEPS)[1:]], []
    for number in range(10):
        seconds = {}
        for prefix in ([], [LEAKBRAKE, "run", "--limit", "8G"])[:: 1 if number % 2 else -1]:
            process = site.start(*prefix, *command)
            assert process.finish(600) == 0, process.err
            seconds[bool(prefix)] = float(process.out)
        ratios.append(seconds[True] / seconds[False] - 1)
    spread = statistics.stdev(ratios) / len(ratios) ** 0.5
    slower = statistics.median(ratios)
    report("a PyTorch job under `run`, in 10 pairs", f"{slower:+.2%} slower, give or take {spread:.2%}", slower < 0.005)


def loaded(site, report):
    site.env["SLURM_JOB_ID"] = "1"  # so that it gets no cgroup, even under systemd
    site.start_daemon()
    add_crowds(site, 20)

    def worst():
        peaks = []
        for _ in range(10):
            assert site.run("--limit 2G", hog("-r 1024 -p peak")).finish(600) == 124
            peaks.append(int((site.directory / "peak").read_text()) / (2 << 20))
        return max(peaks)

    quiet = worst()
    with ExitStack() as stack:
        for number in range(200):
            link = stack.enter_context(socket.create_connection(("127.0.0.1", site.port)))
            link.sendall(b"GET /api/v1/jobs HTTP/1.1\r\nHo" if number % 2 else b"")
        wrk = site.start("wrk", "-t1", "-c32", "-d1000s", f"http://127.0.0.1:{site.port}/api/v1/jobs")
        busy = worst()
        wrk.send_signal(2)
        rate = float(wrk.says(r"Requests/sec: +([\d.]+)")[1])
    figure = f"{busy:.3f} times the limit, and {quiet:.3f} without; {rate:.0f} lists a second"
    report("worst overshoot at 1 GiB/s under wrk and 200 slow clients", figure, busy <= quiet + 0.01)
