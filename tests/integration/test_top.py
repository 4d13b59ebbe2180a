"""What holds a job's memory: now, at its peak and at its end."""

import json
import os
import signal
import sqlite3

import pytest
from harness import LEAKBRAKE, MIB, hog, until

WAIT = """
import ctypes, mmap, multiprocessing, os, time
def wait(name):
    print("ready", os.getpid())
    while not os.path.exists(name):
        time.sleep(0.02)
"""
MANY_KINDS = f"""{WAIT}
libc = ctypes.CDLL(None)
libc.malloc.restype = libc.calloc.restype = ctypes.c_void_p
weights = bytearray(b"x") * (120 << 20)  # ONE BLOCK
rows = [bytes(range(100)) * 200 for _ in range(5000)]  # SMALL BLOCKS
words = [(str(n) * 40)[:79] for n in range(700_000)]  # OBJECTS
ctypes.memset(libc.malloc(1 << 30), 1, 90 << 20)  # PARTLY USED
sum(ctypes.string_at(zeros + n, 1)[0] for zeros in [libc.calloc(1, 300 << 20)] for n in range(0, 300 << 20, 4096))
shared = mmap.mmap(-1, 80 << 20)  # SHARED
for n in range(0, len(shared), 4096): shared[n] = 1
wait("end")
"""
TRUE_MIB = {"ONE BLOCK": 120, "SMALL BLOCKS": 95.6, "OBJECTS": 91, "PARTLY USED": 90, "SHARED": 80}


def by_mark(run, top):
    sites = top["sites"]
    assert sum(site["bytes"] for site in sites) + top["unattributed_bytes"] == top["total_bytes"]
    assert sites == sorted(sites, key=lambda site: -site["bytes"]) and top["unattributed_bytes"] >= 0
    return {run.marks(site["locations"])[0]: site for site in reversed(sites) if site["locations"]}


def is_right(run, top, true_mib):
    sites = by_mark(run, top)
    return all(mark in sites and abs(sites[mark]["bytes"] / MIB / mib - 1) < 0.15 for mark, mib in true_mib.items())


def right_top(site, run, true_mib):
    """A block's pages are counted within a second or so."""
    run.says("ready")
    return until(lambda: is_right(run, top := site.http("GET", f"/api/v1/jobs/{run.job_id}/top")[1], true_mib) and top)


@pytest.mark.parametrize("is_killed", [False, True], ids=["exit", "SIGKILL"])
def test_sites_are_right_in_resident_bytes_now_and_at_the_end(site, is_killed):
    run = site.run_script("", MANY_KINDS)
    run.says("ready")
    ready_s = site.show(run.job_id)["elapsed_s"]
    site.wait_for(run.job_id, lambda job: job["elapsed_s"] > ready_s + 2)  # so that every block has been counted
    now = right_top(site, run, TRUE_MIB)
    assert now["at"] == "now" and abs(now["total_bytes"] / site.show(run.job_id)["mem_bytes"] - 1) < 0.02
    os.kill(run.ready_pid, signal.SIGKILL) if is_killed else (site.directory / "end").touch()
    run.finish()
    end, peak = site.json("top", run.job_id), site.json("top", run.job_id, "--at", "peak")
    assert end["at"] == "end" and is_right(run, end, TRUE_MIB), json.dumps([now, end])
    assert peak["total_bytes"] == site.show(run.job_id)["peak_bytes"]
    assert is_right(run, peak, TRUE_MIB), json.dumps(peak)


def test_the_peak_and_the_end_differ_and_keep_the_source_as_it_was(site):
    code = f"""{WAIT}
table = b"x" * (200 << 20)  # EARLY
wait("free")
del table
result = b"y" * (70 << 20)  # LATE
"""
    run = site.run_script("", code)
    right_top(site, run, {"EARLY": 200})
    (site.directory / "free").touch()
    run.finish()
    (site.directory / "train.py").write_text("edited = True\n" * 20)
    peak, end = (site.json("top", run.job_id, "--at", at) for at in ("peak", "end"))
    assert is_right(run, peak, {"EARLY": 200}) and is_right(run, end, {"LATE": 70}) and "EARLY" not in by_mark(run, end)
    assert "# EARLY" in site.ok("top", run.job_id, "--at", "PEAK") and "# EARLY" in site.ok("why", run.job_id)
    history = site.http("GET", f"/api/v1/jobs/{run.job_id}/sites")[1]
    column = 2 + [run.marks(each["locations"]) for each in history["sites"]].index(["EARLY"])
    assert max(row[column] for row in history["rows"]) > 190 << 10 and history["rows"][-1][column] == 0


def test_workers_add_up_and_what_they_inherit_counts_once(site):
    code = f"""{WAIT}
data = b"x" * (100 << 20)  # PARENT
def work():
    cache = b"y" * (40 << 20)  # WORKER
    wait("end")
for method in ("fork", "fork", "fork"):
    multiprocessing.get_context(method).Process(target=work).start()
"""
    run = site.run_script("", code)
    assert by_mark(run, right_top(site, run, {"PARENT": 100, "WORKER": 120}))["WORKER"]["processes"] == 3
    site.ok("stop", run.job_id)
    assert is_right(run, site.json("top", run.job_id), {"PARENT": 100, "WORKER": 120})


def test_a_steady_job_names_its_variables_and_a_paused_one_its_lines(site):
    code = f"""{WAIT}
class Data:
    def __init__(self):
        self.rows = [bytearray(400_000) for _ in range(200)]  # ROWS
def main():
    data, blob = Data(), b"x" * (90 << 20)  # BLOB
    alias = blob
    wait("end")
main()
"""
    run = site.run_script("", code)
    assert by_mark(run, right_top(site, run, {"BLOB": 90}))["BLOB"]["holder"] is None
    top = until(lambda: (top := site.json("top", run.job_id))["holders"] and top)
    holders = {"BLOB": "`blob` in main()", "ROWS": "`data.rows` in main()"}
    assert {mark: by_mark(run, top)[mark]["holder"] for mark in holders} == holders
    assert [holder["name"] for holder in top["holders"]] == list(holders.values())
    site.ok("pause", run.job_id)
    assert "# BLOB   (held by `blob` in main())" in site.ok("top", run.job_id)
    site.ok("stop", run.job_id)
    assert by_mark(run, site.json("top", run.job_id))["ROWS"]["holder"] == holders["ROWS"]


def test_watch_goes_on_until_the_end(site):
    run = site.run_script("", f'{WAIT}wait("end")')
    watcher = site.start(LEAKBRAKE, "top", "--watch", "--json", run.job_id)
    until(lambda: watcher.out.count("\n") >= 2)
    (site.directory / "end").touch()
    assert watcher.finish() == 0
    moments = [json.loads(line)["at"] for line in watcher.out.splitlines()]
    assert moments[:2] == ["now", "now"] and moments[-1] == "end"


def test_a_job_without_the_recorder_has_only_a_total_and_wrong_moments_are_refused(site):
    run = site.run("", hog("-b 50"))
    site.wait_for(run.job_id, lambda job: job["mem_bytes"] > 50 * MIB)
    top = site.json("top", run.job_id)
    assert top["sites"] == [] and top["unattributed_bytes"] == top["total_bytes"] > 50 * MIB
    assert "it has no recorder" in site.ok("top", run.job_id)
    assert "has not ended" in site.call("top", run.job_id, "--at", "end").stderr
    assert "is not one of now, peak, end" in site.call("top", run.job_id, "--at", "noon").stderr
    site.ok("stop", run.job_id)
    assert "has finished" in site.call("top", run.job_id, "--at", "now").stderr


def test_a_stored_job_grows_by_at_most_64_kib(site):
    folder = site.directory.joinpath(*['"' * 200] * 4)
    folder.mkdir(parents=True)
    for number in range(40):
        comment = '"' * 300
        (folder / f"m{number}.py").write_text(
            f"def a(): return b'x' * (3 << 20)  # {comment}\ndef b(): return a()\nc = b()"
        )
    code = f"import sys, time\nsys.path.insert(0, {str(folder)!r})\n"
    code += "for n in range(40): __import__(f'm{n}'); time.sleep(0.05)\n"
    run = site.run_script("", code + "bytearray(1 << 50)")
    assert run.finish() == 1 and site.json("top", run.job_id)["sites"]
    site.ok("run", "--name", "plain", "true")
    with sqlite3.connect(site.directory / "state/jobs.db") as store:
        large, plain = (size for (size,) in store.execute("SELECT length(document) FROM jobs ORDER BY rowid"))
    assert 16 << 10 < large - plain < 64 << 10
