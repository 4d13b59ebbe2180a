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
