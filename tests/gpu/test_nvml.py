"""The real loader, against each thing that a driver can answer."""

import json

import pytest
from double import hold, install, resources, script
from harness import HOG, MIB, alive, descendants, hog, until


def start(site, text, entry_version=2, flags=""):
    install(site, text, entry_version)
    site.start_daemon()
    run = site.run(flags, hog(""))
    return run.job_id, run.ready_pid


def held(job):
    return {device: figures["used"] and figures["used"] // MIB for device, figures in resources(job).items()}


def details(site):
    return "\n".join(f"{c['status']} {c['subject']} {c['detail']}" for c in doctor(site)["checks"])


def doctor(site):
    return json.loads(site.call("doctor", "--json").stdout)


@pytest.mark.parametrize(("version", "driver"), [(1, "450.51"), (2, "535.54.03"), (3, "535.54.03"), (3, "560.35")])
def test_processes_of_every_kind_on_several_devices(bare, version, driver):
    install(bare, f"driver {driver}; gpu 0 16000; gpu 1 8000; gpu 2 8000", version)
    bare.start_daemon()
    run, stranger = bare.run("", ["sh", "-c", f"{HOG} & {HOG} & {HOG}"]), bare.start(*hog(""))
    until(lambda: run.out.count("ready") == 3)
    first, second, third = (int(line.split()[1]) for line in run.out.splitlines())
    hold(bare, stranger.ready_pid, "0 compute 5000; 2 compute 10")
    hold(bare, first, "0 compute 100; 0 graphics 100; 1 compute 7")
    hold(bare, second, "0 compute 200; 1 mps 30")
    hold(bare, third, "0 compute 400; 1 graphics 500")
    job = bare.wait_for(run.job_id, lambda job: held(job) == {"0": 700, "1": 537})
    assert job["gpu_bytes"] == 1237 * MIB and resources(job)["0"]["ceiling"] == 11000 * MIB
    assert {member["pid"]: member["gpu_bytes"] for member in job["members"]}[third] == 900 * MIB
    gpu = bare.http("GET", "/api/v1/machine")[1]["gpus"][0]
    assert (gpu["total_bytes"], gpu["free_bytes"], gpu["utilisation_ratio"]) == (16000 * MIB, 10300 * MIB, 0.87)
    assert "1.21 GiB" in bare.ok("list") and "GPU 1" in bare.ok("show", run.job_id)


def test_a_list_that_grows_between_calls(bare):
    job, pid = start(bare, "gpu 0 16000; crowd 0 100")
    hold(bare, pid, "0 compute 123")
    bare.wait_for(job, lambda job: held(job) == {"0": 123})


def test_mig_instances_are_devices_and_their_parent_may_refuse(bare):
    refusals = "fail memory 0 4; fail compute 0 4; fail utilisation * 3"
    job, pid = start(
        bare, f"gpu 0 80000; gpu 0/0 10000; gpu 0/2 20000; gpu 1 8000; {refusals}", flags="--gpu-limit 50%"
    )
    hold(bare, pid, "0/2 compute 640")
    view = bare.wait_for(job, lambda job: held(job) == {"0/2": 640})
    assert resources(view)["0/2"]["limit"] == 10000 * MIB
    assert [gpu["device"] for gpu in doctor(bare)["machine"]["gpus"]] == ["0/0", "0/2", "1"]


def test_a_job_on_no_device_holds_nothing_but_an_unknown_figure_is_not_zero(bare):
    job, pid = start(bare, "gpu 0 16000", flags="--gpu-limit 1G")
    bare.wait_for(job, lambda job: job["gpu_bytes"] == 0)
    hold(bare, pid, "0 compute -1")
    view = bare.wait_for(job, lambda job: "cannot be enforced" in str(job["events"]))
    assert view["gpu_bytes"] is None and "WSL" in resources(view)["0"]["unavailable"] and alive(pid)


def test_unified_memory_has_the_machines_room(bare):
    job, pid = start(bare, "gpu 0 16000; fail memory 0 3", flags="--gpu-limit 1G")
    hold(bare, pid, "0 compute 500")
    view = bare.wait_for(job, lambda job: held(job) == {"0": 500})
    total = bare.http("GET", "/api/v1/machine")[1]["memory"]["total_bytes"]
    assert 500 * MIB < resources(view)["0"]["ceiling"] < 500 * MIB + total and view["events"] == []
    assert "give each job a --gpu-limit" in details(bare)
    hold(bare, pid, "0 compute 1025")
    assert bare.call("wait", job).returncode == 124


def test_a_job_that_drains_unified_memory_is_named_and_not_ended(bare):
    """A reserve of nearly everything stands in for a machine that is nearly full."""
    install(bare, "gpu 0 16000; fail memory 0 3")
    bare.start_daemon("--reserve", "1M", "--state-dir", "state")
    run = bare.run("", hog(""))
    hold(bare, run.ready_pid, "0 compute 900000")
    run.says("whose memory is the machine's own.*Give a --gpu-limit")
    bare.daemon.terminate()
    bare.daemon.finish()
    bare.start_daemon("--reserve", "99.9%", "--state-dir", "state")
    named = f"({run.job_id}) holds 879 GiB of it through GPU 0"
    until(lambda: any(named in alert["message"] for alert in bare.json("alerts")))
    assert alive(run.ready_pid) and bare.show(run.job_id)["state"] == "running"


def test_an_alert_that_came_before_the_figure_of_unified_memory_names_the_job_later(bare):
    install(bare, "gpu 0 16000; fail memory 0 3")
    bare.start_daemon("--reserve", "99.9%")
    run = bare.run("", hog(""))
    run.says("No registered job is to blame")
    hold(bare, run.ready_pid, "0 compute 900000")
    run.says("is at risk: .* holds 879 GiB of it through GPU 0")
    assert any(f"({run.job_id}) holds 879 GiB" in alert["message"] for alert in bare.json("alerts"))


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("init * 9", "driver is not loaded"),
        ("init * 18", "version mismatch"),
        ("init * 4", "denies permission"),
        ("count * 999", "code 999"),
        ("handle 0 15", "fallen off the bus"),
        ("handle 0 16", "needs a reset"),
        ("handle 0 17", "cgroup's device rules"),
        ("compute 0 3", "does not report it"),
        ("compute 0 4", "with MIG"),
        ("compute 0 7", "outgrowing"),
        ("graphics 0 2", "code 2"),
    ],
)
def test_each_error_is_named(bare, failure, cause):
    job, _ = start(bare, f"gpu 0 16000; fail {failure}")
    assert cause in details(bare)
    assert bare.wait_for(job, lambda job: cause in job["gpu_unavailable"])["gpu_bytes"] is None


def test_a_lost_gpu_leaves_the_others_watched(bare):
    job, pid = start(bare, "gpu 0 16000; gpu 1 16000")
    hold(bare, pid, "0 compute 100; 1 compute 200")
    bare.wait_for(job, lambda job: held(job) == {"0": 100, "1": 200})
    script(bare, "gpu 0 16000; gpu 1 16000; fail memory 0 15; fail compute 0 15")
    view = bare.wait_for(job, lambda job: held(job) == {"0": None, "1": 200})
    assert "lost" in resources(view)["0"]["unavailable"] and bare.call("doctor").returncode == 1


@pytest.mark.parametrize(("fault", "cause"), [("hang", "does not answer"), ("crash", "crashed")])
def test_a_stuck_or_crashing_driver_stops_nothing_else(bare, fault, cause):
    job, pid = start(bare, "gpu 0 16000", flags="--gpu-limit 1G")
    hold(bare, pid, "0 compute 100")
    bare.wait_for(job, lambda job: held(job) == {"0": 100})
    script(bare, f"gpu 0 16000; {fault} compute")
    bare.wait_for(job, lambda job: held(job) == {"0": None})
    assert bare.run("--limit 100M", hog("-r 200")).finish() == 124
    bare.daemon.says(cause)
    assert len(descendants(bare.daemon.pid)) <= 3  # lb-thawer, lb-http, and one question in flight
    script(bare, "gpu 0 16000")
    bare.wait_for(job, lambda job: held(job) == {"0": 100})


def test_the_driver_is_let_go_when_no_job_is_left(bare):
    job, _ = start(bare, "gpu 0 16000")
    bare.wait_for(job, lambda job: job["gpu_bytes"] == 0)
    assert len(descendants(bare.daemon.pid)) == 3
    bare.ok("stop", job)
    until(lambda: len(descendants(bare.daemon.pid)) == 2)
