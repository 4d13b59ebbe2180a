"""The Python module, `--on-limit interrupt`, and what `run` does about its surroundings."""

import json
import signal

import pytest
from harness import LEAKBRAKE, MIB, SOURCE, hog, kinds, python, until

TRAINER = """import time, leakbrake
in_step = False
job = leakbrake.watch(limit="150M", labels={"a": "b"}, on_checkpoint=lambda: print("saved", in_step, flush=True))
print(job.id, job.show()["limit_bytes"], flush=True)
kept = []
while True:
    in_step = True
    kept.append(bytearray(b"x" * (1 << 20)))
    time.sleep(0.05)
    in_step = False
    leakbrake.step()
"""


@pytest.fixture
def scripts(bare):
    bare.env.update(PYTHONPATH=str(SOURCE / "src/python"), LEAKBRAKE_PROGRAM=LEAKBRAKE)
    return bare


@pytest.mark.parametrize("around", [[], [LEAKBRAKE, "run", "--"]])
def test_a_script_watches_itself_and_saves_between_steps(scripts, around):
    (scripts.directory / "train.py").write_text(TRAINER)
    script = scripts.start(*around, python("")[0], "train.py")
    assert script.finish() == (124 if around else -signal.SIGTERM)
    job, limit, saved = script.out.split(maxsplit=2)
    assert (int(limit), saved) == (150 * MIB, "saved False\n")
    script.says(r"train.py:8   kept.append[\s\S]*has reached its limit")
    view = scripts.wait_for(job, lambda view: view["state"] == "finished")
    assert view["step"] > 100 and view["labels"] == {"a": "b"} and "checkpointed" in kinds(view)


def test_a_wrong_option_raises_and_a_missing_daemon_only_warns(scripts):
    wrong = scripts.start(*python("import leakbrake; leakbrake.watch(limit='8')"))
    assert wrong.finish() == 1 and "ValueError" in wrong.err and "has no unit" in wrong.err
    code = "import leakbrake\nwith leakbrake.watch(limit=1 << 30) as job:\n    leakbrake.step()\n    print(job.id)"
    alone = scripts.start(*python(code), env={**scripts.env, "LEAKBRAKE_SOCKET": "/nowhere"})
    assert (alone.finish(), alone.out) == (0, "None\n") and "going on unwatched" in alone.err
    block = scripts.start(*python(code))
    assert block.finish() == 0 and block.out.startswith("j-") and scripts.json("list") == []


@pytest.mark.parametrize(
    ("call", "cause"),
    [("limt='1G'", "unknown option --limt"), ("limit=8", "that many bytes"), ("on_leak='x'", "is not one of")],
)
def test_a_wrong_option_names_its_cause_with_no_daemon(scripts, call, cause):
    env = {**scripts.env, "LEAKBRAKE_SOCKET": "/nowhere"}
    wrong = scripts.start(*python(f"import leakbrake; leakbrake.watch({call})"), env=env)
    assert wrong.finish() == 1 and wrong.err.splitlines()[-1].startswith("ValueError") and cause in wrong.err


def test_an_inner_block_or_a_forked_child_leaves_the_watch_standing(scripts):
    code = """
        import os, sys, leakbrake
        with leakbrake.watch(limit="1G", name=None, labels=None) as job:
            if not os.fork():
                sys.exit(0)
            os.wait()
            with leakbrake.watch(limit="2G", on_leak="pause", grace=5, labels={"a": 1}, on_checkpoint=print):
                print(job.show()["limit_bytes"] >> 30)
            view = job.show()
            print(view["limit_bytes"] >> 30, view["options"]["on_leak"], view["options"]["checkpoint_signal"])
            leakbrake.watch(limit="3G")
    """
    script = scripts.start(*python(code))
    assert (script.finish(), script.out) == (0, "2\n1 alert None\n"), script.err
    assert scripts.json("list") == []


@pytest.mark.parametrize("has_maximum", [False, True])
@pytest.mark.parametrize(("reaction", "status"), [("kept.clear(); time.sleep(1); sys.exit(5)", 5), ("pass", 124)])
def test_an_interrupt_ends_the_job_only_if_it_does_not_help(bare, reaction, status, has_maximum):
    code = f"""
        import sys, time
        kept = []
        while True:
            try:
                kept.append(bytearray(b"x" * (1 << 20)))
                time.sleep(0.02)
            except KeyboardInterrupt:
                {reaction}
    """
    bare.start_configured(f"[defaults]; max_limit = {'100M' if has_maximum else 'none'}")
    run = bare.run("--limit 100M --on-limit interrupt --grace 4s", python(code))
    assert run.finish() == status
    job = bare.show(run.job_id)
    assert kinds(job).count("interrupt") == 1 and job["peak_bytes"] < (135 if has_maximum else 400) * MIB


def test_the_report_is_current_when_everything_is_killed(site):
    env = {**site.env, "SLURM_JOB_ID": "77", "SLURM_STEP_ID": "2"}
    run = site.run("--limit 50M --on-limit pause --report r.json --label run=mine", hog("-r 100"), env=env)
    report = site.directory / "r.json"
    until(lambda: report.exists() and '"paused"' in report.read_text())
    run.kill()
    assert json.loads(report.read_text())["labels"] == {"run": "mine", "slurm_job": "77", "slurm_step": "2"}


def test_the_client_of_a_container_engine_is_not_taken_for_the_job(site):
    (site.directory / "docker").symlink_to("/bin/true")
    assert "only the docker client is watched" in site.call("run", "env", "A=b", "./docker", "run", "image").stderr


def test_the_current_job_has_figures_that_never_wait_and_no_framework_is_imported(scripts):
    scripts.start_daemon()
    code = """
        import os, sys, time, leakbrake
        job = leakbrake.current()
        assert not {"torch", "keras", "lightning", "transformers", "numpy"} & set(sys.modules)
        if not job:
            sys.exit(3)
        kept = b"x" * (100 << 20)
        while job.metrics().get("leakbrake/mem_bytes", 0) < 100 << 20:
            time.sleep(0.05)
        assert {type(value) for value in job.metrics().values()} == {float} and leakbrake.current() is job
        print("in", job.id, job.metrics()["leakbrake/limit_bytes"])
        while not os.path.exists("stopped"):
            time.sleep(0.05)
        print("answered", sum(type(job.metrics()) is dict for _ in range(1000)))
    """
    assert scripts.start(*python(code)).finish() == 3
    run = scripts.run("--limit 1G", python(code))
    run.says(f"in {run.job_id} 1073741824.0")
    assert len(scripts.json("list")) == 1
    scripts.daemon.send_signal(signal.SIGSTOP)
    (scripts.directory / "stopped").touch()
    run.says("answered 1000")
