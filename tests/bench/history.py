"""What a long history costs, beside a short one and none."""

import os
import shutil
import socket
import statistics
import subprocess
import time

from cost import kib
from harness import LEAKBRAKE, LEAKBRAKED, hog
from histories import add_copies

ROUNDS = 15


def start(site, state):
    """The daemon, and the seconds until its first answer."""
    began = time.monotonic()
    flags = ["--socket", site.socket, "--listen", "none", "--config", "leakbrake.conf", "--state-dir", state]
    daemon = site.start(LEAKBRAKED, *flags)
    while True:
        with socket.socket(socket.AF_UNIX) as link:
            if link.connect_ex(str(site.socket)) == 0:
                link.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
                assert link.recv(100).startswith(b"HTTP/1.1 200")
                return daemon, time.monotonic() - began
        time.sleep(0.0005)


def measure(site, state):
    daemon, start_s = start(site, state)
    began = time.monotonic()
    subprocess.run([LEAKBRAKE, "list"], env=site.env, stdout=subprocess.DEVNULL, check=True)
    list_s = time.monotonic() - began
    size_kib = kib(daemon.pid, "status", "RssAnon")
    began = time.monotonic()
    subprocess.run([LEAKBRAKE, "usage", "--by", "label:team"], env=site.env, stdout=subprocess.DEVNULL, check=True)
    usage_s = time.monotonic() - began
    daemon.terminate()
    daemon.finish()
    return start_s, list_s, size_kib, usage_s


def history(site, report):
    site.start_configured("[history]; keep_jobs = 1000000", "--state-dir", "100")
    run = site.run("--limit 20M --label team=a", hog("-b 30"))
    run.finish()
    site.daemon.terminate()
    site.daemon.finish()
    shutil.copytree(site.directory / "100", site.directory / "100000")
    for count in (100, 100_000):
        add_copies(site.directory / f"{count}/jobs.db", run.job_id, count - 1, os.getuid())
    rounds = [[measure(site, state) for state in ("0", "100", "100000")] for _ in range(ROUNDS)]
    none, few, many = ([statistics.median(column) for column in zip(*rows)] for rows in zip(*rounds))
    for index, what in enumerate(("the start", "list")):
        figure = f"{1000 * many[index]:.0f} ms, {many[index] / few[index]:.2f} times that with 100"
        report(f"100,000 finished jobs: {what}", figure, many[index] <= 2 * few[index])
    report("and the daemon's memory", f"{many[2] - none[2]:+.0f} KiB beside none", many[2] - none[2] <= 2048)
    report("usage of all of them", f"{1000 * many[3]:.0f} ms, {many[3] / few[3]:.0f} times that of 100", many[3] < 1)
