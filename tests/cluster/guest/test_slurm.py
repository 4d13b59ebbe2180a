"""Jobs under a real slurmctld and slurmd with cgroup limits, and in a container."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, HOG, MIB, SOURCE, alive, descendants, state, until

if not os.environ.get("LEAKBRAKE_IN_GUEST"):
    raise SystemExit("this installs services and changes cgroups, so it runs only in the guest: make check-cluster")

SLURM_CONF = """ClusterName=test
SlurmctldHost=node(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=2
AuthInfo=cred_expire=30
MessageTimeout=60
ReturnToService=2
NodeName=node NodeAddr=127.0.0.1 CPUs=2 RealMemory=700
PartitionName=all Nodes=node Default=YES
"""
TRAINER = """import os, signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: print("saved", len(kept), file=sys.stderr, flush=True))
kept = []
while not os.environ.get("SLURM_RESTART_COUNT"):
    kept.append(bytearray(b"x" * (1 << 20)))
    time.sleep(float(sys.argv[1]))
print("went on after the requeue")
"""
LONG = 600
ANNS = {"PATH": "/usr/bin:/bin", "HOME": "/home/ann"}


def sh(command, **options):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def oom_kills():
    return int(sh("awk '/^oom_kill/ { print $2 }' /proc/vmstat"))


def start_slurm(more=""):
    Path("/etc/slurm/slurm.conf").write_text(SLURM_CONF + more)
    sh("systemctl restart munge slurmctld slurmd")
    until(lambda: "idle\n" in subprocess.getoutput("sinfo -ho %t; echo"), "the node to be idle")


@pytest.fixture(scope="module", autouse=True)
def node():
    Path("/etc/hosts").write_text("127.0.0.1 localhost node\n")
    Path("/etc/slurm/cgroup.conf").write_text("ConstrainRAMSpace=yes\nConstrainSwapSpace=yes\nAllowedSwapSpace=0\n")
    # Slurm resolves names only for families that have an address beside loopback's own.
    sh("hostname node && ip link set lo up && ip address add 127.0.0.2/8 dev lo")
    sh(f"useradd -m ann && dpkg -i {BUILD}/leakbrake.deb")
    Path("/home/ann/train.py").write_text(TRAINER)


def submit(script, more="--mem=250M"):
    options = f"--parsable {more} --requeue --open-mode=append"
    job = sh(f"sbatch {options}", input=f"#!/bin/sh\n{script}\n", user="ann", cwd="/home/ann", env=ANNS)
    return job.strip(), Path(f"/home/ann/slurm-{job.strip()}.out")


def finished(job):
    return not sh(f"sleep 1; squeue -h -j {job}")


def check_output(text, line):
    assert -1 < text.find("is leaking") < text.find("saved") < text.find("terminating it"), text
    assert line in text and "oom-kill" not in text, text


def test_a_user_alone_gets_a_warning_a_checkpoint_and_a_requeue():
    sh("systemctl stop leakbrake.socket leakbrake.service")
    start_slurm()
    kills = oom_kills()
    job, output = submit(
        "srun leakbrake run --checkpoint-signal USR1 --requeue 1 --report r.json -- python3 train.py 0.6"
    )
    report = Path("/home/ann/r.json")
    running = until(
        lambda: (
            report.exists()
            and "leak" in (text := report.read_text())
            and json.loads(text)["alerts"]
            and json.loads(text)
        ),
        patience=LONG,
    )
    assert running["labels"]["slurm_job"] == job and running["labels"]["slurm_step"] == "0"
    assert running["state"] == "running" and running["resources"][0]["ceiling"] < 250 * MIB
    until(lambda: "requeueing" in output.read_text() and "PD" in sh(f"sleep 1; squeue -ho %t -j {job}"), patience=LONG)
    check_output(output.read_text(), "train.py:5   kept.append")
    until(lambda: finished(job), patience=LONG)
    assert "went on after the requeue" in output.read_text() and oom_kills() == kills


def test_a_kill_at_slurms_limit_is_explained_and_can_be_read_outside_the_allocation():
    sh("systemctl stop leakbrake.socket leakbrake.service")
    start_slurm()
    job, output = submit("srun leakbrake run --name doomed --on-limit alert -- python3 train.py 0.05")
    until(lambda: finished(job), patience=LONG)
    for text in (output.read_text(), sh("leakbrake why doomed", user="ann", env=ANNS)):
        assert re.search("doomed ran out of memory .* limit of 250 MiB of its Slurm allocation", text), text
        assert "train.py:5   kept.append" in text, text


RANK = """import signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: print("saved", file=sys.stderr, flush=True))
kept, start = [], time.monotonic()
while True:
    while len(kept) < 12 * (time.monotonic() - start):
        kept.append(b"x" * (64 << 10))
    time.sleep(0.2)
"""


def test_four_ranks_that_leak_alike_are_told_the_true_time_left_and_all_save():
    sh("systemctl stop leakbrake.socket leakbrake.service")
    start_slurm()
    Path("/home/ann/rank.py").write_text(RANK)
    kills = oom_kills()
    run = "leakbrake run --checkpoint-signal USR1 --report rank$SLURM_PROCID.json -- python3 rank.py"
    job, output = submit(f"srun --overcommit -n 4 sh -c '{run}'", "--mem=500M")
    until(lambda: finished(job), patience=LONG)
    text = output.read_text()
    assert (
        text.count("saved\n") == 4 and "no registered job is to blame" not in text.lower() and oom_kills() == kills
    ), text
    for rank in range(4):
        report = json.loads(Path(f"/home/ann/rank{rank}.json").read_text())
        asked, ended = (next(e for e in report["events"] if e["kind"] == kind) for kind in ("checkpoint", "terminate"))
        assert (report["ended_by"], asked["reason"]) == ("reserve", "time_left"), text
        # The lead is a minute. Were all the room taken for one rank's, the request would come with a quarter of it.
        assert (ended["mem_bytes"] - asked["mem_bytes"]) / (0.75 * MIB) > 22, text


def test_a_requeue_leaves_the_rest_of_an_array_alone():
    """Slurm gives the array's own id to the task that starts last."""
    script = f"""
        echo "start $SLURM_ARRAY_TASK_ID $SLURM_JOB_ID"
        if [ "$SLURM_JOB_ID" = "$SLURM_ARRAY_JOB_ID" ]; then
            leakbrake run --limit 30M --requeue 1 {HOG} -b 50
        else
            until [ -e done ]; do sleep 1; done
        fi
    """
    job, _ = submit(script, "--mem=150M --array=0-1 --output=array.out")
    output = Path("/home/ann/array.out")
    until(lambda: output.exists() and f"requeueing Slurm job {job}_1" in output.read_text(), patience=LONG)
    until(lambda: "PD" in sh(f"sleep 1; squeue -ho %t -j {job}_1"), patience=LONG)
    assert sh(f"squeue -ho %t -j {job}_0") == "R\n" and "Restarts=0" in sh(f"scontrol show job {job}_0")
    sh(f"scancel {job}")
    until(lambda: finished(job), patience=LONG)


@pytest.mark.parametrize("memory", ["--mem=200M", "--mem-per-cpu=100M --cpus-per-task=2"])
def test_the_manuals_limit_is_the_allocations(memory):
    (limit,) = re.findall(r'--limit "\$\{SLURM_MEM.*"', (SOURCE / "docs/clusters.md").read_text())
    job, output = submit(f"srun leakbrake run {limit} -- true", memory)
    until(lambda: finished(job), patience=LONG)
    assert "limit 200 MiB" in output.read_text()


def test_a_running_task_is_entered_from_outside_its_allocation():
    sh("systemctl stop leakbrake.socket leakbrake.service")
    start_slurm()
    job, _ = submit("srun python3 train.py 0.6")
    pid = until(lambda: subprocess.getoutput("pgrep -u ann -x python3"), patience=LONG)
    answer = sh(f"leakbrake why --attach {pid}", user="ann", cwd="/home/ann", env=ANNS)
    assert "train.py:5   kept.append" in answer and sh(f"squeue -ho %t -j {job}") == "R\n"
    sh(f"scancel {job}")
    until(lambda: finished(job), patience=LONG)


def test_the_administrators_prolog_registers_every_step():
    sh("systemctl start leakbrake")
    start_slurm(
        "".join(f"Task{part}=/usr/share/leakbrake/slurm/task-{part.lower()}\n" for part in ("Prolog", "Epilog"))
    )
    kills = oom_kills()
    job, output = submit(
        "export LEAKBRAKE_OPTIONS='--checkpoint-signal USR1'; srun python3 train.py 0.6; echo status $?; sleep 10"
    )
    until(lambda: finished(job), patience=LONG)
    check_output(output.read_text(), "At /home/ann/train.py:5.")
    until(lambda: "running" not in sh("leakbrake list"))
    jobs = json.loads(sh("leakbrake list --json"))
    steps = {view["labels"].get("slurm_step"): (view["user"], view["ended_by"]) for view in jobs}
    assert steps == {None: ("ann", None), "0": ("ann", "reserve")} and oom_kills() == kills
    assert "status 143" in output.read_text()


@pytest.fixture
def container(bare):
    """A cgroup with a limit, and namespaces in which that is all there is."""

    def start(*command):
        inside = 'mount -t cgroup2 none /sys/fs/cgroup -o rw; exec "$@"'
        namespaces = "unshare --pid --fork --mount-proc --cgroup".split()
        limits = [
            "-p",
            "MemoryMax=200M",
            "-p",
            "MemorySwapMax=0",
            "--unit",
            f"docker-{len(bare.processes)}-{bare.directory.name}",
        ]
        return bare.start(
            "systemd-run",
            "--scope",
            "--quiet",
            *limits,
            *namespaces,
            "sh",
            "-c",
            f"umount /sys/fs/cgroup; {inside}",
            "-",
            *command,
        )

    sh("systemctl start leakbrake")
    return start


def test_run_is_a_containers_entry_point(container):
    kills = oom_kills()
    leaker = container("leakbrake", "run", HOG, "-r", "20")
    assert leaker.finish(LONG) == 124 and oom_kills() == kills, leaker.err

    steady = container("leakbrake", "run", HOG)
    steady.says("ready")
    init = descendants(steady.pid)[0]
    before = set(descendants(init))
    sh(f"nsenter -t {init} -p sh -c '(sleep 3 >/dev/null 2>&1 &)'")
    (orphan,) = until(lambda: set(descendants(init)) - before)
    until(lambda: state(orphan) == "gone", "the orphan to be reaped")
    os.kill(init, signal.SIGTERM)
    assert steady.finish() == 128 + signal.SIGTERM


def test_the_hosts_daemon_watches_a_containers_cgroup(bare, container):
    kills = oom_kills()
    leaker = container(HOG, "-r", "20", "-w", "go")
    leaker.says("ready")
    pid = descendants(leaker.pid)[0]
    job = sh(f"leakbrake watch --grace 1s --cgroup $(cut -d: -f3 /proc/{pid}/cgroup)").strip()
    (bare.directory / "go").touch()
    assert bare.call("wait", job).returncode == 124 and not alive(pid) and oom_kills() == kills
