"""A real torchrun job, on loopback."""

import re
import socket

import pytest
from harness import MIB, SOURCE, alive, descendants, framework_python, kinds, until

SCRIPT = SOURCE / "etc/kubernetes/distributed/ranks.py"
LONG = 600


@pytest.mark.parametrize("probe", ["", "--no-probe"])
def test_the_leaking_rank_is_named_and_the_job_ends_as_a_whole(site, probe):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    site.env.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    # The launcher would die of the checkpoint signal, even though it handles it.
    launcher = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} --signals-to-handle SIGTERM,SIGUSR1"
    torchrun = [framework_python("torch"), "-m", "torch.distributed.run", *launcher.split(), SCRIPT]
    run = site.run(f"--limit 3G --checkpoint-signal USR1 --grace 3s {probe}", torchrun)
    run.says("is leaking.*It is rank 1 that grows", LONG)
    job = site.wait_for(run.job_id, lambda view: probe or (view["cause"] or {}).get("holder"), LONG)
    assert [rank["rank"] for rank in job["ranks"]] == [0, 1] and job["leaking_rank"] == job["alerts"][0]["rank"] == 1
    if not probe:
        assert "# LEAK" in SCRIPT.read_text().splitlines()[job["cause"]["locations"][0]["line"] - 1]
    assert "this is the one that leaks" in site.ok("show", run.job_id)

    assert "collective's timeout" in site.call("pause", run.job_id).stderr
    site.ok("resume", run.job_id)
    everybody = descendants(run.pid)
    site.ok("set", run.job_id, "--limit", f"{site.show(run.job_id)['mem_bytes'] + 40 * MIB}B")
    assert run.finish(LONG) == 124 and not any(map(alive, everybody))
    assert sorted(map(int, re.findall(r"saved by (\d+)", run.out))) == sorted(rank["pid"] for rank in job["ranks"])
    events = kinds(site.show(run.job_id))
    assert events.index("checkpoint") < events.index("terminate")


def test_a_running_job_is_entered_with_all_its_ranks(site):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    site.env.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    launcher = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    target = site.start(framework_python("torch"), "-m", "torch.distributed.run", *launcher.split(), SCRIPT)
    until(lambda: len(descendants(target.pid)) == 4, "the ranks and their workers", LONG)
    job = site.json("why", "--attach", target.pid)
    assert job["probes"] == 5 and "# LEAK" in SCRIPT.read_text().splitlines()[job["cause"]["locations"][0]["line"] - 1]
    assert target.poll() is None and len(descendants(target.pid)) == 4
