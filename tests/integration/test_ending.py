"""Who gets SIGTERM when, and what is known of a job's end."""

import os
import shlex
import signal
import sys
import textwrap

import pytest
from harness import LEAKBRAKE, alive, descendants, hog, python, until

TRAINER = """
    import multiprocessing, os, signal, subprocess, sys, time

    def serve(link):
        signal.signal(signal.SIGTERM, lambda *_: os._exit(1))  # as PyTorch's workers do
        while True:
            link.send(link.recv())

    if __name__ == "__main__":
        asked = []
        signal.signal(signal.SIGTERM, lambda *_: asked.append(True))
        link, theirs = multiprocessing.Pipe()
        multiprocessing.get_context(sys.argv[1]).Process(target=serve, args=[theirs]).start()
        theirs.close()
        packer = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        link.send(0), link.recv()
        print("ready", os.getpid(), flush=True)
        while not asked:
            time.sleep(0.01)
        print("saving", flush=True)
        subprocess.run(["sh", "-c", "until [ -e go ]; do sleep 0.01; done"], check=True)
        link.send(b"weights")
        print("saved", packer.communicate(link.recv())[0], flush=True)
        os._exit(0)
"""
LAUNCHER = "import signal, subprocess, sys; signal.signal(signal.SIGTERM, lambda *_: 0); subprocess.run(sys.argv[1:])"


@pytest.mark.parametrize(
    ("method", "wrapper"),
    [("fork", None), ("spawn", None), ("forkserver", None), ("fork", "script"), ("spawn", "launcher")],
)
def test_whoever_handles_term_keeps_its_helpers_until_it_has_saved(site, method, wrapper):
    (site.directory / "train.py").write_text(textwrap.dedent(TRAINER))
    command = [sys.executable, "train.py", method]
    script = site.directory / "job.sh"
    script.write_text(f"#!/bin/sh\ntrap 'echo trapped' TERM\n{shlex.join(command)}\n")
    script.chmod(0o755)
    wrapped = {None: command, "script": [script], "launcher": [sys.executable, "-c", LAUNCHER, *command]}[wrapper]
    run = site.run("--grace 1h", wrapped)
    helpers = descendants(run.ready_pid)
    site.start(LEAKBRAKE, "stop", run.job_id)
    run.says("saving")
    since = site.show(run.job_id)["elapsed_s"]
    site.wait_for(run.job_id, lambda job: job["elapsed_s"] > since + 1)
    assert all(map(alive, helpers))
    (site.directory / "go").touch()
    assert run.finish() == 124 and "saved b'weights'" in run.out and not any(map(alive, helpers))
    assert "SIGKILL" not in run.err


WORKERS = """
    import multiprocessing, os, signal, sys, time

    def train():
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("saved", flush=True)))
        print("ready", flush=True)
        time.sleep(1000)

    def leak():
        kept = [time.sleep(0.05) or b"x" * (1 << 20) for _ in range(1000)]

    worker = multiprocessing.get_context("fork").Process(target=globals()[sys.argv[1]])
    worker.start()
    signal.signal(signal.SIGTERM, lambda *_: 0)
    worker.join()
    print("the parent is done")
"""


def test_a_worker_with_a_handler_of_its_own_gets_its_term(site):
    run = site.run("--grace 20s", [*python(WORKERS), "train"])
    run.says("ready")
    site.ok("stop", run.job_id)
    assert run.finish() == 124 and "saved\nthe parent is done" in run.out


def test_a_worker_that_goes_on_leaking_does_not_use_up_its_parents_room(site):
    run = site.run(
        "--grace 1h --limit 200M", [*python("weights = b'x' * (150 << 20)\n" + textwrap.dedent(WORKERS)), "leak"]
    )
    assert run.finish() == 124 and "the parent is done" in run.out and "SIGKILL" not in run.err


def test_wait_gives_the_status_of_a_job_whose_run_was_killed(site):
    run = site.run("", ["sh", "-c", "echo ready $$; until [ -e go ]; do sleep 0.01; done; exit 7"])
    run.says("ready")
    run.kill()
    run.finish()
    (site.directory / "go").touch()
    assert site.call("wait", run.job_id).returncode == 7


def test_wait_does_not_take_an_unknown_status_for_success(site):
    run = site.run("", ["sh", "-c", "echo ready $$; until [ -e go ]; do sleep 0.01; done; exit 7"])
    command = run.ready_pid
    for pid in (run.pid, *(pid for pid in descendants(run.pid) if command in descendants(pid))):
        os.kill(pid, signal.SIGKILL)
        until(lambda pid=pid: not alive(pid))
    (site.directory / "go").touch()
    done = site.call("wait", run.job_id)
    assert done.returncode == 125 and "exit status is not known" in done.stderr


@pytest.mark.parametrize(
    ("array", "requeued"),
    [({}, "40"), ({"JOB_ID": "40", "TASK_ID": "3"}, "40_3"), ({"JOB_ID": "7", "TASK_ID": "3"}, "40")],
)
def test_only_its_own_task_of_an_array_is_requeued(site, array, requeued):
    scontrol = site.directory / "scontrol"
    scontrol.write_text('#!/bin/sh\necho "$@" >called')
    scontrol.chmod(0o755)
    site.env.update({f"SLURM_ARRAY_{key}": value for key, value in array.items()}, SLURM_JOB_ID="40")
    site.env["PATH"] = f"{site.directory}:{site.env['PATH']}"
    assert site.run("--limit 20M --requeue 1", hog("-b 30")).finish() == 124
    assert (site.directory / "called").read_text() == f"requeue {requeued}\n"
