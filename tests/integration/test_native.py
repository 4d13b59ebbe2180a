"""`run --native` on C. tests/native has the other languages."""

import shutil
import subprocess
import sys

import pytest
from harness import SOURCE, kinds, until

sys.path.append(str(SOURCE / "tests/native"))
from programs import build, cause_of, marks


@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_the_function_is_named_and_with_debug_information_the_line(site, debug):
    run = site.run("--native", [build(site, "cc", "frames.c", "-O2", debug)])
    cause = cause_of(site, run)
    assert (cause["kind"], cause["function"], cause["library"]) == ("native", "decode_frame", "program")
    assert [frame["function"] for frame in cause["native_frames"]] == ["decode_frame", "main"]
    assert cause["explained_share"] > 0.7 and marks(cause["locations"][:1]) == ["LEAK"] * (debug == "-g")
    assert site.json("top", run.job_id)["sites"][0]["function"] == "decode_frame"
    assert "decode_frame" in site.ok("why", run.job_id) and "decode_frame" in site.ok("top", run.job_id)
    assert b"decode_frame" in site.call("export", "--pprof", run.job_id, text=False).stdout


def test_many_callers_of_one_function_count_together_also_after_a_rebuild(site):
    run = site.run("--native", ["sh", "-c", f"exec {build(site, 'cc', 'frames.c', '-O0', '-g')} 100000 recursive"])
    run.says("ready")
    (site.directory / "program").unlink()
    build(site, "cc", "habits.c", "-g", "-pthread")
    # Its hundreds of stacks get their names a few dozen at a time.
    cause = until(lambda: (found := cause_of(site, run))["explained_share"] > 0.7 and found, "most of the growth")
    assert cause["function"] == "decode_frame"


def test_a_stripped_program_gets_an_offset(site):
    cause = cause_of(site, site.run("--native", [build(site, "cc", "frames.c", "-O2", "-s")]))
    assert cause["function"].startswith("program+0x") and cause["locations"] == []


def test_the_post_mortem_names_the_function(site):
    program = build(site, "cc", "frames.c", "-O2")
    ended, failed = site.run("--native --limit 40M", [program]), site.run("--native", [program, "30", "fail"])
    assert ended.finish() == 124 and "decode_frame < main" in ended.err.partition("Its memory at the end")[2]
    assert failed.finish() == 3 and "failed in scale_frame" in failed.err
    assert site.json("top", failed.job_id)["sites"][0]["function"] == "decode_frame"


def test_python_gets_the_native_frames_below_its_line(site):
    build(site, "cc", "frames.c", "-O2", "-g", "-shared", "-fPIC", name="libframes.so")
    code = """
        import ctypes, time
        library = ctypes.CDLL("./libframes.so")
        while True:
            library.decode_frame(1)  # CALL
            time.sleep(0.01)
    """
    run = site.run_script("--native", code)
    site.wait_for(run.job_id, lambda job: job["probes"] and job["mem_bytes"] > 40 << 20)
    cause = site.why(run.job_id)["cause"]
    assert run.marks(cause["locations"][:1]) == ["CALL"] and cause["function"] is None
    assert cause["native_frames"][0]["function"] == "decode_frame" and marks(cause["native_frames"][:1]) == ["LEAK"]


def test_a_program_behaves_as_it_does_without(site):
    program = build(site, "cc", "habits.c", "-O2", "-pthread")
    run = site.run("--native", [program])
    assert run.finish() == 0 and run.out == subprocess.check_output([program], cwd=site.directory, text=True)
    assert "sandbox 0" in run.out and "threads 1" in run.out


@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; true', "-"]])
def test_a_static_program_runs_and_its_owner_is_told_once(site, wrapper):
    run = site.run("--native", [*wrapper, build(site, "cc", "frames.c", "-O2", "-static")])
    run.says("program is linked statically")
    site.wait_for(run.job_id, lambda job: job["elapsed_s"] > 5)
    assert kinds(site.show(run.job_id)).count("warning") == 1 and "linked statically" in site.ok("why", run.job_id)


def test_without_the_flag_a_job_with_no_python_is_pointed_to_it(site):
    run = site.run("", [build(site, "cc", "frames.c", "-O2")])
    answer = until(lambda: "--native" in (answer := site.ok("why", run.job_id)) and answer, "the advice")
    assert "PYTHONPATH" not in answer
    assert "--no-probe" in site.call("run", "--native", "--no-probe", shutil.which("true")).stderr
