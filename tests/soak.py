"""soak.py MINUTES - a thousand short jobs a minute under API load, with the daemon watched by another of its kind."""

import contextlib
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from harness import BUILD, Site, descendants, hog

JOBS_PER_S = 1000 / 60
PATHS = ["/metrics", "/api/v1/overview", "/api/v1/jobs?limit=50", "/api/v1/alerts", "/", "/api/v1/jobs/none"]
# ASan's quarantine would look like a leak until it is full. So would its store of call stacks, for ever: beyond the
# second frame, libraries without frame pointers give it new ones all the time.
os.environ["ASAN_OPTIONS"] = "quarantine_size_mb=8:malloc_context_size=2"


def load(site, is_over, served):
    while not is_over.wait(0.05):
        status, _ = site.http("GET", random.choice(PATHS), tcp=random.random() < 0.5)
        served.append(status)
        if random.random() < 0.05:
            with site.request("GET", "/api/v1/events?overview=1") as stream:
                stream.readline()


def start_job(site, number):
    """Most end by themselves, and the others in each way that there is."""
    if number % 100 == 0:
        return site.run("--limit 30M --notify-command true", hog("-r 100"))
    command = ["sh", "-c", "sleep 1.5 & sleep 1.5"] if number % 10 == 0 else ["sleep", "1.5"]
    process = subprocess.Popen(command, env=site.env, start_new_session=True, stderr=subprocess.DEVNULL)
    status, job = site.http("POST", "/api/v1/jobs", {"pid": process.pid, "limit": "8G", "grace": 0.2})
    assert status in (201, 422), job
    if status == 201 and number % 7 == 0:
        site.http("POST", f"/api/v1/jobs/{job['id']}/pause")
        method, suffix = random.choice([("POST", "/resume"), ("POST", "/stop"), ("DELETE", "")])
        site.http(method, f"/api/v1/jobs/{job['id']}{suffix}")
    return process


def soak(site, watcher, minutes):
    daemon = site.start_configured("[history]; keep_jobs = 200; [notify]; command = true", "--state-dir", "state").pid
    watcher.start_daemon()
    is_over, served, processes, looks = threading.Event(), [], [], []
    loader = threading.Thread(target=load, args=(site, is_over, served), daemon=True)
    loader.start()
    started, count = time.monotonic(), int(1000 * minutes)
    for number in range(count):
        time.sleep(max(started + number / JOBS_PER_S - time.monotonic(), 0))
        processes = [process for process in processes if process.poll() is None] + [start_job(site, number)]
        if number == count // 10:  # its history is full by now
            job = watcher.ok("watch", daemon).strip()
        if number % 20 == 0:
            memory = int(Path(f"/proc/{daemon}/status").read_text().partition("RssAnon:")[2].split()[0]) / 1024
            looks.append((memory, len(os.listdir(f"/proc/{daemon}/fd"))))
    has_load = loader.is_alive()
    is_over.set()
    for process in processes:
        process.wait(120)
    view = watcher.show(job)
    quarter = len(looks) // 4
    early, late = (
        [statistics.median(column) for column in zip(*part)]
        for part in (looks[quarter : 2 * quarter], looks[-quarter:])
    )
    print(f"{count} jobs and {len(served)} requests in {(time.monotonic() - started) / 60:.1f} min, with {BUILD.name}")
    print(
        f"second quarter and last: {early[0]:.1f} and {late[0]:.1f} MiB, {early[1]:.0f} and {late[1]:.0f} descriptors"
    )
    print(f"leakbrake says that its daemon {view['summary']}, and raised {len(view['alerts'])} alerts")
    assert has_load and set(served) <= {200, 404} and len(descendants(daemon)) <= 3
    assert late[0] < 1.05 * early[0] + 1 and late[1] < 1.2 * early[1] + 10
    assert view["verdict"] == "steady" and not view["alerts"]


def main():
    with contextlib.ExitStack() as stack:
        directories = [stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")) for _ in range(2)]
        site, watcher = (stack.enter_context(contextlib.closing(Site(directory))) for directory in directories)
        soak(site, watcher, float(sys.argv[1]))


if __name__ == "__main__":
    main()
