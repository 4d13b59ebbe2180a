"""The probe in plain Python: what it finds, and that the job never notices it."""

import json
import re
import socket
import subprocess
import sys
import textwrap

import pytest
from harness import LEAKBRAKE, SOURCE, hog, kinds, python, until


def write(site, name, code):
    (site.directory / name).write_text(textwrap.dedent(code))
    return [sys.executable, "-u", name]


def blamed_line(site, cause):
    first = cause["locations"][0]
    return (site.directory / first["file"]).read_text().splitlines()[first["line"] - 1]


def ask(site, command, flags=""):
    run = site.run(flags, command)
    run.says("ready")
    site.wait_for(run.job_id, lambda job: job["probes"] > 0 and job["elapsed_s"] > 1)
    return run, site.why(run.job_id)


LOOP = """
import collections, functools, gc, itertools, time
from helper import *
def main():
{setup}
    print("ready")
    for step in itertools.count():
        batch = bytearray(b"x") * 100_000
        losses.append(step / 3)
{body}
        time.sleep(0.02)
losses = []
main()
"""
HELPER = """
import functools
class Metric:
    def __init__(self):
        self.preds = {"train": []}
    def update(self, batch):
        self.preds["train"].append(batch)  # LEAK
class State:
    def __init__(self, before, batch):
        self.before, self.batch = before, batch
class Model:
    __slots__ = ["metric"]
@functools.lru_cache(maxsize=None)  # LEAK
def decode(index):
    return bytes(100_000)
"""
CASES = {
    "attribute in another module": (
        "model = Model(); model.metric = Metric()",
        "model.metric.update(batch)",
        "growing_container",
        "model.metric.preds['train']",
    ),
    "local bytes": ("log = bytearray()", "log += batch  # LEAK", "growing_tensor", "`log` in main()"),
    "key": (
        "log = {'loss': [], 'preds': []}",
        "log['loss'].append(0.5)\n        log['preds'].append(batch)  # LEAK",
        "growing_container",
        "log['preds']",
    ),
    "chain of objects": (
        "state = State(None, None)",
        "state = State(state, batch)  # LEAK",
        "growing_chain",
        ".before",
    ),
    "chain of tuples": ("past = {'all': ()}", "past['all'] = (batch, past['all'])  # LEAK", "growing_chain", "`[1]`"),
    "cache": ("pass", "decode(step)", "growing_container", "decode"),
    "ring": ("ring = collections.deque(maxlen=5000)", "ring.append(batch)  # LEAK", "bounded_container", "5000 items"),
}


def loop_job(site, setup, body):
    write(site, "helper.py", HELPER)
    return write(site, "train.py", LOOP.format(setup=f"    {setup}", body=f"        {body}"))


@pytest.mark.parametrize("case", CASES)
def test_why_names_what_grows_and_the_line_that_adds_to_it(site, case):
    setup, body, kind, words = CASES[case]
    run, job = ask(site, loop_job(site, setup, body))
    assert (job["cause"]["kind"], words in job["cause"]["summary"]) == (kind, True), job["cause"]
    assert "# LEAK" in blamed_line(site, job["cause"])
    run.says("# LEAK")


def test_items_are_weighed_whole_and_another_functions_variable_is_not_blamed(site):
    code = """
        import time
        def evaluate():
            outputs = []
            for _ in range(3):
                outputs.append(1)
        def train():
            outputs = [bytes(100 << 10) for _ in range(30)]
            while True:
                output = b"x" * (100 << 10)
                outputs.append(output)
                time.sleep(0.02)
                if len(outputs) == 230:  # by now the recorder has enough samples to name its line too
                    print("ready")
        train()
    """
    cause = ask(site, write(site, "train.py", code))[1]["cause"]
    assert [place["line"] for place in cause["locations"]] == [11, 10] and "of 100 KiB each" in cause["summary"]


@pytest.mark.long
def test_alarms_come_with_their_causes(site):
    """One test for all that needs a verdict of `leak`, since each takes most of a minute."""

    def start(name, setup, body, flags="--on-leak terminate"):
        write(site, "helper.py", HELPER)
        code = LOOP.format(setup=f"    {setup}", body=f"        {body}")
        return site.run(f"{flags} --limit 2G", write(site, name, code))

    fork = "import os; kept = {}; os.fork() and time.sleep(1000)"
    worker = start("worker.py", fork, "kept[step] = batch  # LEAK")
    ring = start("ring.py", "ring = collections.deque(maxlen=9000)", "ring.append(batch)")
    cycles = start("cycles.py", "gc.disable()", "loop = [batch]; loop.append(loop)")
    malloc = "import ctypes; c = ctypes.CDLL(None); c.malloc.restype = ctypes.c_void_p"
    native = start("native.py", malloc, "ctypes.memset(c.malloc(100_000), 1, 100_000)")

    for run, kind in ((worker, "growing_container"), (cycles, "uncollected_cycles"), (native, "native")):
        assert run.finish(300) == 124
        job = site.show(run.job_id)
        assert job["cause"]["kind"] == job["alerts"][0]["cause"]["kind"] == kind
    assert "worker.py:10   kept[step] = batch" in worker.err
    job = site.wait_for(ring.job_id, lambda job: job["elapsed_s"] > 60)
    assert job["state"] == "running" and "levelling off near" in job["summary"]


def test_a_blow_up_is_explained_before_it_is_ended(site):
    code = """
        import time
        def build():
            rows = []
            for _ in range(10_000):
                rows.append(bytearray(b"x") * (1 << 20))  # LEAK
                time.sleep(0.005)
        build()
    """
    run = site.run("--limit 600M", write(site, "train.py", code))
    assert run.finish() == 124
    assert "# LEAK" in blamed_line(site, site.show(run.job_id)["cause"])


def test_explain_peak_names_the_line_of_a_job_that_finishes(site):
    code = """
        import time
        small = bytearray(b"x") * (10 << 20)
        time.sleep(0.3)
        table = [sum(range(20_000)) and bytearray(b"x") * (1 << 19) for _ in range(600)]  # LEAK
        del table
    """
    run = site.run("--explain-peak", write(site, "train.py", code))
    assert run.finish() == 0 and len(set(re.findall(r"peak (?:of )?(\d+ MiB)", run.err))) == 1, run.err
    assert "Of a peak of" in run.err and site.show(run.job_id)["cause"]["kind"] == "peak"
    assert "# LEAK" in blamed_line(site, site.show(run.job_id)["cause"])


def test_no_cause_is_invented_for_a_steady_job(site):
    run, job = ask(site, loop_job(site, "pass", "pass"))
    assert job["cause"] is None and kinds(job) == []


def test_the_job_sees_its_own_sitecustomize_path_and_random_state(site):
    (site.directory / "own").mkdir()
    write(site, "own/sitecustomize.py", "MARK = 'own'")
    site.env["PYTHONPATH"] = str(site.directory / "own")
    code = """
        import os, random, sitecustomize, subprocess, sys, threading
        random.seed(1)
        if os.fork() == 0:
            os._exit(0)
        subprocess.run([sys.executable, "-c", "print('child')"])
        print(sitecustomize.MARK, sys.path, random.random(), threading.active_count())
    """
    plain = site.start(*python(code))
    probed = site.run("--quiet", python(code))
    assert (probed.finish(), probed.out, probed.err) == (plain.finish(), plain.out, plain.err)
    assert "own" in plain.out


def test_a_job_that_closes_every_descriptor_gets_nothing_written_to_its_own(site):
    code = """
        import os, socket, time
        print("ready")
        while not os.path.exists("go"):
            time.sleep(0.01)
        os.closerange(3, 100)
        pairs = [socket.socketpair() for _ in range(5)]
        time.sleep(3)
        for left, right in pairs:
            left.send(b"a"), right.send(b"b")
            assert (left.recv(9), right.recv(9)) == (b"b", b"a")
    """
    run = site.run("", python(code))
    site.wait_for(run.job_id, lambda job: job["probes"] == 1)
    (site.directory / "go").touch()
    assert run.finish() == 0, run.err


def snapshot_script(code):
    prelude = (
        f"import sys; sys.path.append({str(SOURCE / 'src/probe')!r})\nfrom leakbrake_probe.heap import take_snapshot\n"
    )
    return subprocess.run([sys.executable, "-B", "-c", prelude + textwrap.dedent(code)], capture_output=True, text=True)


def test_a_snapshot_neither_breaks_tuple_building_nor_keeps_anything_alive():
    done = snapshot_script("""
        import threading, weakref
        class Thing: pass
        def work():
            thing = Thing()
            watch = weakref.ref(thing)
            thread = threading.Thread(target=lambda: [take_snapshot(True) for _ in range(5)])
            thread.start()
            while thread.is_alive():
                tuple(i for i in range(5000))
            del thing
            print(watch())
        work()
    """)
    assert (done.stdout, done.stderr) == ("None\n", "")


def test_a_snapshot_in_a_forked_worker_copies_few_shared_pages():
    done = snapshot_script("""
        import os, re, threading
        data = [[i] for i in range(2_000_000)]
        def copied_kb():
            return int(re.search(r"Private_Dirty: +(\\d+)", open("/proc/self/smaps_rollup").read())[1])
        whole = copied_kb()
        if os.fork() == 0:
            seen = take_snapshot(True).entries["data"].length
            print(seen, copied_kb() < whole / 8, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert done.stdout == "2000000 True\n", done.stderr


def test_a_python_that_keeps_the_probe_out_is_told_once(site):
    sleeper = ["-c", "import time; time.sleep(1000)"]
    isolated, unwanted = (
        site.run("", [sys.executable, "-I", *sleeper]),
        site.run("--no-probe", [sys.executable, *sleeper]),
    )
    isolated.says("without the probe")
    assert kinds(site.wait_for(isolated.job_id, lambda job: job["elapsed_s"] > 6)) == ["warning"]
    assert (site.show(unwanted.job_id)["probes"], kinds(site.show(unwanted.job_id))) == (0, [])


def test_why_on_a_watched_job_says_how_to_get_more(site):
    text = site.ok("why", site.ok("watch", site.start(*hog("")).ready_pid).strip())
    assert "evidence:" in text and "leakbrake why --attach" in text


def test_only_a_jobs_processes_may_be_probes_and_what_they_say_is_bounded(site):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as outsider:
        outsider.connect(f"{site.socket}.probe")
        assert outsider.recv(9) == b""
    places = [{"file": "a\x1b.py", "line": line} for line in (-1, 2, "x", 4, 5)]
    answer = {"version": 1, "cause": {"kind": "odd", "summary": "s" * 9000, "locations": places, "extra": 1}}
    code = f"""
        import os, socket
        link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        link.connect(os.environ["LEAKBRAKE_STEP_SOCKET"].replace(".steps", ".probe"))
        for junk in (b"{{", b"[]", b'{{"version": 1, "step": 1e300}}', b'{{"version": 2, "step": 5}}'):
            link.send(junk)
        print("ready")
        while link.recv(99):
            link.send({json.dumps(answer).encode()!r})
    """
    run, job = ask(site, python(code), "--no-probe")
    assert job["step"] is None and len(job["cause"]["summary"]) < 1024
    assert set(job["cause"]) == {
        *("kind", "summary", "advice", "locations", "sources", "taken_unix_s"),
        *("explained_share", "holder", "library", "is_past", "function", "native_frames"),
    }
    assert [place["line"] for place in job["cause"]["locations"]] == [2]
    assert until(lambda: "a\\x1b.py:2" in run.err)


BYSTANDER = """
import importlib.util, json, mmap, os, sys, time, warnings
spec = importlib.util.find_spec("unused")
spec.loader = importlib.util.LazyLoader(spec.loader)
sys.modules["unused"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["unused"])
kept = []
def configured(rate=0.1):
    config = locals()
    profiled()
    print(json.dumps(config))
def profiled():
    sys.setprofile(lambda frame, event, argument: time.sleep(0.001))
    print("ready")
    count = 0
    while not os.path.exists("go"):
        count += 1
        kept.append(bytes(20_000) + b"x")
        warnings.warn("only once")
    sys.setprofile(None)
configured()
"""


def test_an_inquiry_leaves_locals_profilers_lazy_modules_and_warnings_alone(site):
    write(site, "unused.py", "print('loaded')")
    run, job = ask(site, write(site, "train.py", BYSTANDER))
    (site.directory / "go").touch()
    assert job["cause"]["kind"] == "growing_container"
    assert (run.finish(), run.out) == (0, 'ready\n{"rate": 0.1}\n'), run.err
    assert run.err.count("UserWarning") == 1


def test_a_snapshot_lets_go_of_buffers_before_it_pauses():
    done = snapshot_script("""
        import mmap
        from leakbrake_probe import heap
        many = [[[[0] for _ in range(20)] for _ in range(20)] for _ in range(20)]
        memory = mmap.mmap(-1, 4096)
        held = {"view": memoryview(memory)}
        def at_a_pause():
            held.clear()
            memory.close()
        heap.pause, heap.SLICE_S = at_a_pause, 0
        take_snapshot(False)
        print(memory.closed)
    """)
    assert done.stdout == "True\n", done.stderr


def test_a_users_file_that_shadows_the_standard_library_is_not_run(site):
    write(site, "dataclasses.py", "print('run')")
    run, job = ask(site, write(site, "train.py", "import time; print('ready'); time.sleep(1000)"))
    assert run.out == "ready\n" and "dataclasses" in job["probe_notes"][0]


def test_a_thread_that_waits_is_not_blamed_for_anothers_blow_up(site):
    (site.directory / "train.py").write_text(
        "import os, threading, time\n"
        "def listen():\n"
        "    os.read(os.pipe()[0], 1)\n"
        "threading.Thread(target=listen, daemon=True).start()\n"
        "kept = []\n"
        "while True:\n"
        "    kept.append(b'x' * (4 << 20))\n"
        "    time.sleep(0.02)\n"
    )
    run = site.run("--limit 400M", [sys.executable, "train.py"])
    assert run.finish() == 124 and site.show(run.job_id)["cause"]["locations"][0]["line"] == 7


@pytest.mark.long
def test_the_demo_names_its_leaking_line(site):
    demo = site.start(SOURCE / "demo/run", LEAKBRAKE)
    assert demo.finish(600) == 0, demo.err
    assert blamed_line(site, site.show("leaky-trainer")["cause"]).strip() == "total = total + loss"
