"""The recorder: what it measures, freed heap, and how it is turned off."""

import os
import re
import shutil
import sys
import textwrap
from pathlib import Path

import pytest
from harness import BUILD, LEAKBRAKE, MIB, descendants, kinds, leaks_until_told, python, until

LOOP = """
import asyncio, ctypes, gc, itertools, os, queue, subprocess, threading, time
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
kept = []
def batch():
    return b"x" * 200_000 + b"y"  # MADE
{setup}
print("ready")
for step in itertools.count():
    {body}
    time.sleep(0.02)
"""


def start(site, body, setup="", flags="", name="train.py", interpreter=sys.executable):
    code = LOOP.format(setup=textwrap.dedent(setup), body=body)
    (site.directory / name).write_text(code)
    run = site.run(flags, [interpreter, "-u", name])
    run.lines = code.splitlines()
    site.wait_for(run.job_id, lambda job: job["probes"] and job["elapsed_s"] > 3)
    return run


def marks(run, cause):
    return [run.lines[place["line"] - 1].partition("# ")[2] for place in cause["locations"]]


def searched(site, run):
    return site.why(run.job_id)["cause"]


KEEPS = "kept.append(batch())  # LEAK"
FAILS = """
    def load():
        clip = batch()
        raise ValueError
    def attempt():
        try:
            load()
        except ValueError as error:
            kept.append(error)  # LEAK
"""
WAITS = """
    async def wait(event, data):
        await event.wait()
    async def serve(event):
        kept.append(None)
        asyncio.create_task(wait(event, batch()))  # LEAK
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    never = asyncio.Event()
"""
BLOCKS = """
    def work():
        data = batch()
        queue.Queue().get()
"""
CASES = {
    "a list": (KEEPS, "", "growing_container", "Clear it"),
    "exceptions": ("attempt()", FAILS, "growing_container", "repr(error)"),
    "a queue": ("line.put(batch())  # LEAK", "line = queue.Queue()", "growing_container", "maxsize"),
    "tasks": ("loop.run_until_complete(serve(never))", WAITS, "waiting_tasks", "cancel"),
    "threads": ("threading.Thread(target=work, daemon=True).start()  # LEAK", BLOCKS, "threads", "a way to end"),
    "malloc, with the collector off": (
        "ctypes.memset(libc.malloc(200_000), 1, 200_000); ring = []; ring.append(ring)  # LEAK",
        "gc.disable()",
        "native",
        "Free",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_line_to_change_comes_first_with_its_share_and_a_fix(site, case):
    body, setup, kind, advice = CASES[case]
    run = start(site, body, setup)
    cause = searched(site, run)
    assert (cause["kind"], marks(run, cause)[0]) == (kind, "LEAK") and advice in cause["advice"], cause
    assert cause["explained_share"] > 0.4 and (kind == "native") == (cause["holder"] is None)
    assert kind == "native" or "MADE" in marks(run, cause)


def test_a_paused_job_gets_its_measured_line(site):
    run = start(site, KEEPS)
    site.ok("pause", run.job_id)
    cause = site.json("why", run.job_id)["cause"]
    assert (cause["kind"], marks(run, cause)) == ("allocation", ["MADE", "LEAK"])


def test_a_job_that_holds_the_gil_gets_its_measured_line(site):
    body = 'kept.append(batch()); os.path.exists("hold") and (print("holding"), ctypes.PyDLL(None).sleep(1000))'
    run = start(site, body)
    (site.directory / "hold").touch()
    run.says("holding")
    text = site.ok("why", run.job_id)
    assert "# MADE" in text and "found nothing" not in text


def test_a_job_that_forks_on_each_step_is_searched_all_the_same(site):
    run = start(site, f"os.fork() or os._exit(0); os.wait(); {KEEPS}")
    assert searched(site, run)["holder"] == "`kept`"


def test_a_path_that_is_not_utf8_keeps_its_cause(site):
    run = start(site, KEEPS, flags="--name odd", name=os.fsdecode(b"tr\xe4in.py"))
    cause = searched(site, run)
    assert marks(run, cause) == ["LEAK", "MADE"] and "# MADE" in "".join(cause["sources"][1]["lines"])


def test_a_long_file_is_searched_by_its_definitions(site):
    filler = "".join(f"def unused_{n}(x):\n    return x + {n}\n\n\n" for n in range(4000))
    run = start(site, "keep()", f"{filler}def keep():\n    {KEEPS}\n\n\ndef last():\n    pass")
    assert marks(run, searched(site, run)) == ["LEAK", "MADE"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ('step % 5 or kept.append(open("/dev/null"))  # LEAK', "descriptors"),
        ('step % 25 or kept.append(subprocess.Popen(["sleep", "1000"]))  # LEAK', "processes"),
    ],
)
def test_a_pile_is_blamed_on_the_line_that_makes_it(bare, body, kind):
    bare.simulate_clock()
    bare.start_daemon()
    run = start(bare, body, "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))")
    cause = bare.wait_for(run.job_id, lambda job: job["cause"])["cause"]
    assert (cause["kind"], marks(run, cause)[0]) == (kind, "LEAK")


@pytest.mark.long
def test_a_cause_is_marked_as_past_once_its_growth_has_stopped(bare):
    bare.simulate_clock()
    bare.start_daemon()
    run = bare.run("", leaks_until_told(1))
    assert not bare.wait_for(run.job_id, lambda job: job["cause"])["cause"]["is_past"]
    (bare.directory / "enough").touch()
    bare.wait_for(run.job_id, lambda job: job["cause"]["is_past"])
    assert "has since stopped" in bare.ok("show", run.job_id)


# Each large block is freed, and a small one stays behind it. malloc may not use its mmap for them.
HOLES = """
    import ctypes, os, time
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    libc.mallopt(-3, 32 << 20)
    blocks = [(libc.malloc(1 << 20), libc.malloc(50_000))[0] for _ in range(150)]
    for block in blocks:
        ctypes.memset(block, 1, 1 << 20)
    for block in blocks:
        libc.free(ctypes.c_void_p(block))
    print("ready")
    time.sleep(1000)
"""


def with_holes(site, flags):
    run = site.run(flags, python(HOLES))
    run.says("ready")
    return run


def test_trim_gives_freed_heap_back_on_request(site):
    run = with_holes(site, "")
    site.wait_for(run.job_id, lambda job: job["probes"] and job["mem_bytes"] > 150 * MIB)
    assert 130 * MIB < site.json("trim", run.job_id)["returned_bytes"] < 160 * MIB
    assert kinds(site.wait_for(run.job_id, lambda job: job["mem_bytes"] < 50 * MIB)) == ["trim"]


def test_trim_needs_a_probe(site):
    run = site.run("--no-probe", python(HOLES))
    assert "has no probe that could do it" in site.call("trim", run.job_id).stderr


def test_a_job_near_its_limit_is_trimmed_unless_that_is_forbidden(site):
    spared = {flag: with_holes(site, f"--limit 200M {flag}") for flag in ("--no-trim", "--dry-run")}
    with_holes(site, "--limit 200M").says("has given .* of freed heap back")
    for flag, run in spared.items():
        job = site.wait_for(run.job_id, lambda job: job["elapsed_s"] > 5)
        assert job["mem_bytes"] > 150 * MIB and flag in site.call("trim", run.job_id).stderr


HAS_TABLE = python("""
    import time
    time.sleep(0.5)
    print("leakbrake-table" in open("/proc/self/maps").read())
""")


@pytest.mark.parametrize(
    ("flags", "setting", "is_on"),
    [("", "", True), ("--no-recorder", "", False), ("--no-probe", "", False), ("", "no_recorder = yes", False)],
)
def test_the_recorder_is_on_unless_it_is_turned_off(bare, flags, setting, is_on):
    bare.start_configured(f"[defaults]; {setting}")
    run = bare.run(flags, HAS_TABLE)
    assert (run.finish(), run.out) == (0, f"{is_on}\n")


def test_under_env_it_must_be_asked_for(site):
    for flags, is_on in (([], False), (["--recorder"], True)):
        job = site.start(*HAS_TABLE, env={**site.env, **site.json("env", *flags)})
        assert (job.finish(), job.out) == (0, f"{is_on}\n")


def test_without_the_library_the_holder_is_still_found_and_the_user_is_told(site):
    shutil.copy(LEAKBRAKE, site.directory)
    shutil.copytree(BUILD / "probe", site.directory / "probe")
    (site.directory / "recorder.so").write_text("not a library")
    (site.directory / "train.py").write_text(code := LOOP.format(setup="", body=KEEPS))
    run = site.start(site.directory / "leakbrake", "run", "--", sys.executable, "train.py")
    run.lines = code.splitlines()
    run.says("runs without the recorder.*cannot load it")
    assert marks(run, searched(site, run)) == ["LEAK"]


def test_a_fork_sees_no_thread_of_ours_and_the_probe_comes_back(site):
    code = """
        import os, time
        counts = []
        os.register_at_fork(after_in_parent=lambda: counts.append(len(os.listdir("/proc/self/task"))))
        time.sleep(0.5)
        if not os.fork():
            os._exit(0)
        print(counts, os.getpid())
        time.sleep(1000)
    """
    count, pid = site.run("", python(code)).says(r"\[(\d)\] (\d+)").groups()
    assert count == "1" and until(lambda: len(os.listdir(f"/proc/{pid}/task")) == 2)


def test_an_inquiry_adds_little_to_a_job_whose_pages_are_shared(site):
    code = """
        import os, time
        data = [[[[str(n) * 200] for n in range(20)] for _ in range(20)] for _ in range(20)]
        more = [[[[[b"x" * (3000 + n)] for n in range(12)] for _ in range(12)] for _ in range(12)] for _ in range(20)]
        print("ready", os.getpid()) if os.fork() else None
        time.sleep(1000)
    """
    run = site.run("", python(code))
    site.wait_for(run.job_id, lambda job: job["probes"] == 2 and job["elapsed_s"] > 3)

    def dirty_kb():
        pids = [run.ready_pid, *descendants(run.ready_pid)]
        return sum(
            int(re.search(r"Pss_Anon: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) for pid in pids
        )

    before, peak = dirty_kb(), site.show(run.job_id)["peak_bytes"]
    assert searched(site, run) is None
    assert 0 < dirty_kb() - before < 16 << 10 and site.show(run.job_id)["peak_bytes"] < peak + 2 * MIB


def test_an_object_that_all_items_share_is_not_counted_for_each(site):
    setup = 'kept.append({"config": [str(n) * 10 for n in range(20_000)]})'
    body = 'kept.append({"config": kept[0]["config"]}); ctypes.memset(libc.malloc(200_000), 1, 200_000)'
    assert searched(site, start(site, body, setup))["kind"] == "native"
