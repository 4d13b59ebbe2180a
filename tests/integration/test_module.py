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
    assert script.finish() == -signal.SIGTERM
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


@pytest.mark.parametrize(("reaction", "status"), [("kept.clear(); time.sleep(1); sys.exit(5)", 5), ("pass", 124)])
def test_an_interrupt_ends_the_job_only_if_it_does_not_help(site, reaction, status):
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
    run = site.run("--limit 100M --on-limit interrupt", python(code))
    assert run.finish() == status
    job = site.show(run.job_id)
    assert kinds(job).count("interrupt") == 1 and job["peak_bytes"] < 135 * MIB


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
