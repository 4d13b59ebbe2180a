"""Jobs that look like trouble from outside, and are none; each beside its twin that is."""

import os
import shlex
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from harness import LEAKBRAKE, MIB, SPEED, hog, kinds, leaks_until_told, needs_root, python

ACTIONS = {"throttle", "pause", "terminate", "kill"}

LAZY = """
    import mmap, sys, time
    regions = []
    for _ in range(12):
        regions.append(mmap.mmap(-1, 20 << 20, flags=mmap.MAP_PRIVATE))
        regions[-1].write(b"x" * (20 << 20))
        regions[-1].madvise(mmap.MADV_FREE)
        time.sleep(0.1)
    for region in regions if sys.argv[1:] else []:
        region[::4096] = bytes(len(region) // 4096)
    while sys.argv[1:]:
        sum(range(100_000)), time.sleep(0.02)
"""


def test_pages_freed_with_madv_free_are_not_held_until_they_are_written_again(site):
    run = site.run("--limit 150M", python(LAZY))
    assert run.finish() == 0 and kinds(site.show(run.job_id)) == []
    assert site.run("--limit 150M", [*python(LAZY), "write"]).finish() == 124


SWEEP = f"""
    import subprocess, sys
    trial = "import sys, time; weights = b'x' * (int(sys.argv[1]) << 20); time.sleep({6 / SPEED})"
    for mib in range(10, 140, 10):
        subprocess.run([sys.executable, "-c", trial, str(mib)], check=True)
"""
LEAKS_BESIDE_WORKERS = f"""
    import os, time
    kept = []
    while True:
        if not os.fork():
            batch = b"x" * (60 << 20)
            time.sleep({6 / SPEED})
            os._exit(0)
        while not os.waitpid(-1, os.WNOHANG)[0]:
            kept.append(b"x" * (200 << 10))
            time.sleep(0.02)
"""


def in_a_script(command):
    return ["sh", "-c", f"{shlex.join(map(str, command))}; exit"]


@pytest.mark.long
def test_a_sweep_of_trials_is_no_leak_but_a_leak_beside_passing_workers_is(quick):
    sweeps = [quick.run("--on-leak terminate", command) for command in (python(SWEEP), in_a_script(python(SWEEP)))]
    leaker = quick.run("--on-leak terminate --limit 2G", in_a_script(python(LEAKS_BESIDE_WORKERS)))
    for sweep in sweeps:
        assert sweep.finish() == 0 and quick.show(sweep.job_id)["alerts"] == []
    assert leaker.finish() == 124 and "ended for its leak" in leaker.err


@pytest.mark.long
def test_a_slow_import_is_no_leak_but_what_follows_it_can_be(quick):
    package = quick.directory / "large"
    package.mkdir()
    (package / "__init__.py").write_text("".join(f"from . import part{number}\n" for number in range(400)))
    for number in range(400):
        (package / f"part{number}.py").write_text(f"import time\ntable = b'x' * (200 << 10)\ntime.sleep({0.2 / SPEED})")
    command = leaks_until_told(1)
    run = quick.run("--on-leak terminate", [*command[:-1], f"import large; print('imported')\n{command[-1]}"])
    run.says("imported")
    assert quick.show(run.job_id)["alerts"] == []
    assert run.finish() == 124


@pytest.mark.long
@pytest.mark.parametrize("reaction", ["pass", "kept.clear()"], ids=["stops", "frees"])
def test_on_leak_spares_a_job_whose_growth_is_over_when_it_would_act(quick, reaction):
    """It stops as soon as it is asked for its cause, and answers afterwards. No bound is sought at this pace."""
    code = f"""
        import os, select, socket, time
        link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        link.connect(os.environ["LEAKBRAKE_STEP_SOCKET"].replace(".steps", ".probe"))
        kept = []
        while not select.select([link], [], [], {0.25 / SPEED})[0]:
            kept.append(b"x" * (100 << 10))
        {reaction}
        link.send(b'{{"version": 1, "cause": null}}')
        time.sleep(1000)
    """
    runs = [quick.run(f"--no-probe --on-leak {action}", python(code)) for action in ("terminate", "pause", "throttle")]
    for run in runs:
        run.says("is leaking(.|\n)*The alert is resolved")
        assert not ACTIONS & set(kinds(quick.show(run.job_id)))


def test_a_start_up_at_full_speed_that_ends_a_tenth_below_its_limit_is_not_slowed(site):
    run = site.run("--limit 550M", hog("-r 4000 -m 500"))
    view = site.wait_for(run.job_id, lambda job: (job["mem_bytes"] or 0) >= 500 * MIB and job["elapsed_s"] > 1)
    assert view["events"] == []


FORKED = """
    import mmap, os, signal, sys, time
    signal.signal(signal.SIGUSR1, lambda *_: print("saved"))
    with open("/var/tmp", "wb", opener=lambda path, _: os.open(path, os.O_TMPFILE | os.O_RDWR)) as file:
        file.truncate(200 << 20)
        mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    sum(mapped[::4096])
    data = bytearray(b"x") * (100 << 20)
    for _ in range(3):
        if not os.fork():
            time.sleep(1000)
    print("ready")
    while not os.path.exists("go"):
        time.sleep(0.01)
    kept = [time.sleep(0.02) or b"x" * (1 << 20) for _ in range(1000)]
"""


@pytest.fixture
def sandboxed(bare):
    """As under gVisor."""
    bare.env["LEAKBRAKE_WITHOUT"] = "pidfd,smaps_rollup,pss,signal_masks"
    bare.start_daemon()
    return bare


def test_without_pss_a_forked_job_is_spared_and_still_saves_before_its_end(sandboxed):
    run = sandboxed.run("--limit 180M --checkpoint-signal USR1 --grace 1s", python(FORKED))
    run.says("ready")
    view = sandboxed.wait_for(run.job_id, lambda job: job["processes"] == job["probes"] == 4 and job["elapsed_s"] > 3)
    assert view["events"] == [] and view["mem_bytes"] < 130 * MIB
    (sandboxed.directory / "go").touch()
    assert run.finish() == 124 and run.out.count("saved") == 1
    assert "as under gVisor" in sandboxed.call("doctor").stdout


def test_where_handlers_cannot_be_seen_the_signal_is_risked_only_at_the_end(sandboxed):
    (sandboxed.directory / "go").touch()
    script = in_a_script(python(FORKED))
    run = sandboxed.run("--no-probe --limit 180M --checkpoint-signal USR1 --grace 1h", script)
    assert run.finish() == 124 and "is not known to handle SIGUSR1" in run.err
    (event,) = (event for event in sandboxed.show(run.job_id)["events"] if event["kind"] == "checkpoint")
    assert event["reason"] == "limit"


def with_own_shm(site, flags, code):
    """With a private daemon, in a /dev/shm of their own, so that no other job is warned of the files."""
    (site.directory / "job.py").write_text(textwrap.dedent(code))
    run = f"mount -t tmpfs none /dev/shm && exec {LEAKBRAKE} run {flags} -- {sys.executable} job.py"
    return site.start("unshare", "--mount", "sh", "-c", run)


def use_up_low_pids():
    """A number under 1000 in a file's name is not taken for a PID, and PIDs start again after the highest."""
    highest = int(Path("/proc/sys/kernel/pid_max").read_text())
    while not 1000 <= int(subprocess.check_output(["sh", "-c", "echo $$"])) < highest - 1000:
        pass


SEGMENTS = """
    import os, time
    from multiprocessing import resource_tracker, shared_memory
    resource_tracker.register = lambda *_: None
    def segment():
        block = shared_memory.SharedMemory(create=True, size=2 << 20)
        block.buf[:] = bytes(2 << 20)
        block.close()
    def named(name):
        with open(f"/dev/shm/{name}", "w+b") as file:
            file.write(bytes(2 << 20))
    for step in range(100):
        MAKE
        sum(range(300_000)), time.sleep(0.03)
    while True:
        sum(range(300_000)), time.sleep(0.03)
"""


@needs_root
@pytest.mark.parametrize(
    "make",
    ["segment()", "named(f'torch_{os.getpid()}_{step}')", "os.write(os.memfd_create('a'), bytes(2 << 20))"],
    ids=["made by Python", "named after it", "memfd"],
)
def test_shared_memory_that_nobody_maps_counts_if_it_can_be_tied_to_the_job(bare, make):
    use_up_low_pids()
    run = with_own_shm(bare, "--limit 80M", SEGMENTS.replace("MAKE", make))
    assert run.finish() == 124 and "has reached its limit" in run.err


def test_shared_memory_that_another_program_frees_hides_none_of_the_jobs(site):
    code = """
        import os, time
        print("ready", flush=True)
        while not os.path.exists("freed"):
            sum(range(300_000)), time.sleep(0.03)
        for step in range(50):
            os.write(os.memfd_create("a"), bytes(2 << 20))
        while True:
            sum(range(300_000)), time.sleep(0.03)
    """
    with open(os.memfd_create("other"), "wb") as other:
        os.posix_fallocate(other.fileno(), 0, 600 << 20)
        run = site.run("--no-probe --limit 80M", python(code))
        run.says("ready")
        site.wait_for(run.job_id, lambda job: job["elapsed_s"] > 2)
    (site.directory / "freed").touch()
    assert run.finish() == 124 and "has reached its limit" in run.err


@needs_root
def test_other_files_in_shared_memory_get_a_warning_and_end_nothing(bare):
    run = with_own_shm(bare, "--limit 80M", SEGMENTS.replace("MAKE", "named(f'part_{os.getpid()}_{step}')"))
    run.says("of its user's files have appeared in /dev/shm")
    assert run.poll() is None and "limit of" not in run.err


def test_of_another_programs_shared_memory_only_what_the_job_maps_counts(site):
    code = """
        import mmap, os, socket, time
        link = socket.socket(socket.AF_UNIX)
        while link.connect_ex("store"):
            time.sleep(0.01)
        (fd,) = socket.recv_fds(link, 1, 1)[1]
        objects = mmap.mmap(fd, 0)
        print("read", objects[0], flush=True)
        while True:
            sum(range(300_000)), time.sleep(0.03)
    """
    run = site.run("--limit 60M", python(code))
    run.says("watching")
    with socket.socket(socket.AF_UNIX) as server, open(os.memfd_create("store"), "wb", buffering=0) as store:
        server.bind(str(site.directory / "store"))
        server.listen()
        with server.accept()[0] as link:
            store.truncate(100 << 20)
            socket.send_fds(link, [b"x"], [store.fileno()])
        run.says("read 0")
        store.write(bytes(100 << 20))
        since = site.show(run.job_id)["elapsed_s"]
        view = site.wait_for(run.job_id, lambda job: job["elapsed_s"] > since + 2 or job["events"])
    assert view["events"] == [] and view["peak_bytes"] < 40 * MIB
