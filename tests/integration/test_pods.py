"""What `run` does in a pod, without Kubernetes."""

import signal
import socket

import pytest
from harness import hog, python, until


@pytest.fixture
def message(bare):
    path = bare.directory / "termination-log"
    path.touch()
    bare.env["LEAKBRAKE_TERMINATION_LOG"] = str(path)
    return path


def test_the_termination_message_has_the_outcome_and_the_line(bare, message):
    code = "import time\nkept = []\nwhile True:\n    kept.append(b'x' * (2 << 20))\n    time.sleep(0.02)"
    assert bare.run_script("--limit 150M", code).finish() == 124
    assert message.read_text().startswith("leakbrake: train.py was ended at its limit")
    assert "train.py:4   kept.append" in message.read_text() and message.stat().st_size <= 4096


def test_a_large_request_is_named_even_if_all_are_killed_at_once(bare, message):
    code = """
        import mmap, os, signal, time
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
        first = mmap.mmap(-1, total // 8, mmap.MAP_PRIVATE)
        second = mmap.mmap(-1, total // 4, mmap.MAP_PRIVATE)
        print("asked")
        time.sleep(1000)
    """
    run = bare.run_script("", code)
    run.says("asked")
    run.send_signal(signal.SIGKILL)
    run.finish()
    text = message.read_text()
    assert "killed together with leakbrake" in text and text.count("request") == 1 and text.endswith("train.py:5\n")


def test_the_jobs_own_message_stays(bare, message):
    assert bare.run("", python(f"open('{message}', 'w').write('bad input'); exit(3)")).finish() == 3
    assert message.read_text() == "bad input"


def test_a_pod_is_labelled_and_scraped_and_shows_nothing_else(bare):
    with socket.create_server(("127.0.0.1", 0)) as free:
        bare.port = free.getsockname()[1]
    names = {"NAMESPACE": "lab", "POD": "train-0", "CONTAINER": "main", "RUN": "train"}
    bare.env.update({f"LEAKBRAKE_{key}": value for key, value in names.items()})
    bare.env["LEAKBRAKE_METRICS"] = f"127.0.0.1:{bare.port}"
    job = bare.run("", hog("")).job_id
    assert bare.json("show")["labels"] == {
        "namespace": "lab",
        "pod": "train-0",
        "container": "main",
        "run": "lab/train",
    }
    metrics = until(lambda: bare.http("GET", "/metrics", tcp=True)[1])
    assert 'run="lab/train",namespace="lab",pod="train-0",container="main"} 1' in metrics
    assert [bare.http("GET", f"/api/v1/{path}", tcp=True)[0] for path in ("jobs", f"jobs/{job}", "overview")] == [
        401
    ] * 3


def test_without_a_name_the_only_running_job_is_meant_or_else_the_last(site):
    assert "no jobs" in site.call("why").stderr
    site.run("--name first", ["true"]).finish()
    assert site.ok("why").startswith("first finished")
    running = site.run("", hog("")).job_id
    assert site.json("top")["job_id"] == running
    assert site.run("", hog("")).job_id and "several" in site.call("top").stderr
