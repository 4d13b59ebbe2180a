"""The package, its hardened unit, and two users who share the machine."""

import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import syscalls
from guest import oom_kills, share_of_ram
from harness import BUILD, HOG, MIB, alive, helper_pid, hog, kinds, state, until

PACKAGE = BUILD / "leakbrake.deb"
SOCKET = "/run/leakbrake/leakbrake.sock"
DROP_IN = Path("/etc/leakbrake/conf.d/test.conf")
ANN, BOB = 1101, 1102


def sh(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def daemon_pid():
    return int(sh("systemctl show -p MainPID --value leakbrake"))


def journal(match):
    return [json.loads(line) for line in sh(f"journalctl -u leakbrake -o json {match}").splitlines()]


def configure(text):
    def reloads():
        return sh("journalctl -u leakbrake -o cat").count("configuration is reloaded")

    before = reloads()
    DROP_IN.write_text(text.replace("; ", "\n"))
    sh("systemctl reload leakbrake")
    until(lambda: reloads() > before)


@pytest.fixture(scope="module", autouse=True)
def package():
    sh(f"useradd -mu {ANN} ann && useradd -mu {BOB} bob && dpkg -i {PACKAGE}")
    sh(f"systemctl start systemd-logind && systemctl start user@{ANN}")  # so that only ann's jobs get scopes
    yield
    sh(f"dpkg --purge leakbrake && systemctl stop user@{ANN}")
    assert not Path("/var/lib/private/leakbrake").exists()


class User:
    def __init__(self, site, uid):
        self.site = site
        env = {**site.env, "XDG_RUNTIME_DIR": f"/run/user/{uid}", "PATH": "/usr/bin:/bin"}
        self.options = {"user": uid, "group": uid, "extra_groups": [], "env": env}

    def start(self, script):
        return self.site.start("bash", "-c", script, **self.options)

    def sh(self, script):
        process = self.start(script)
        process.finish()
        return process

    def run(self, flags, command):
        return self.site.start("leakbrake", "run", *flags.split(), "--", *command, **self.options)


@pytest.fixture
def ann(bare):
    bare.directory.chmod(0o777)
    yield User(bare, ANN)
    if DROP_IN.exists() and DROP_IN.read_text():
        configure("")


@pytest.fixture
def bob(bare, ann):
    return User(bare, BOB)


def test_the_service_starts_hardened():
    assert sh("systemctl is-active leakbrake.service leakbrake.socket").split() == ["active", "active"]
    report = sh("systemd-analyze security leakbrake.service")
    assert float(re.search(r"exposure level for leakbrake.service: ([\d.]+)", report)[1]) <= 2.5
    assert Path(f"/proc/{daemon_pid()}/oom_score_adj").read_text() == "-1000\n"
    assert "failed" not in sh("leakbrake doctor") and "<title>" in sh("curl -s http://127.0.0.1:9740/")


def test_what_each_hardened_process_can_and_cannot_do(bare, bob):
    run = bob.run("", hog(""))
    job, core = run.ready_pid, daemon_pid()
    attempts = {
        "read the store": ("open", b"/var/lib/leakbrake/jobs.db", os.O_RDONLY),
        "read a job's fdinfo": ("open", f"/proc/{job}/fdinfo/1".encode(), os.O_RDONLY),
        "write a job's memory": ("open", f"/proc/{job}/mem".encode(), os.O_RDWR),
        "signal a job": ("kill", job, 0),
        "signal the daemon": ("kill", core, 0),
        "make a socket": ("socket", socket.AF_UNIX, socket.SOCK_STREAM),
        "start a program": ("execve", b"/nonexistent"),
        "process_vm_writev": ("process_vm_writev", job),
        "ptrace": ("ptrace", 2, job),
    }

    def powers(pid):
        capabilities = int(re.search(r"CapPrm:\t(\w+)", Path(f"/proc/{pid}/status").read_text())[1], 16)
        return capabilities, {what for what, attempt in attempts.items() if syscalls.can(pid, *attempt)}

    kill, trace, override = 1 << 5, 1 << 19, 1 << 1
    most = set(attempts) - {"process_vm_writev", "ptrace"}
    assert powers(helper_pid(core, "lb-http")) == (0, set())
    assert powers(core) == (kill | trace | override, most)
    assert bare.show(run.job_id)["state"] == "running" and daemon_pid() == core

    drop_in = Path("/run/systemd/system/leakbrake.service.d/gpu.conf")
    drop_in.parent.mkdir(parents=True, exist_ok=True)
    sh(f"mkdir -p /opt/nvml && cp {BUILD}/tests/gpu/v2/* /opt/nvml && echo 'gpu 0 16000' >/opt/nvml/script")
    drop_in.write_text("[Service]\nEnvironment=LD_LIBRARY_PATH=/opt/nvml NVML_DOUBLE=/opt/nvml\n")
    try:
        sh("systemctl daemon-reload && systemctl restart leakbrake")
        until(lambda: json.loads(bare.call("doctor", "--json").stdout)["machine"]["gpus"])
        attempts["signal the daemon"] = ("kill", daemon_pid(), 0)
        assert powers(helper_pid(daemon_pid(), "lb-gpu")) == (trace | override, most - {"signal a job"})
    finally:
        drop_in.unlink()
        sh("systemctl daemon-reload && systemctl restart leakbrake")
        bare.ok("stop", run.job_id)
        run.finish()
        bare.ok("forget", run.job_id)


def test_two_users_register_from_scripts_and_cannot_reach_each_other(bare, ann, bob):
    curl = f"curl -s --unix-socket {SOCKET} http://localhost/api/v1/jobs"
    hers = ann.start(f"{HOG} >/dev/null & id=$(leakbrake watch --label secret=1 $!); echo $id $!; wait")
    his = bob.start(f"""{HOG} >/dev/null & {curl} -d "{{\\"pid\\": $!}}" | grep -o 'j-[0-9a-z]*' | head -1; wait""")
    (her_job, her_pid), his_job = hers.says(r"(j-\w+) (\d+)").groups(), his.says(r"j-\w+")[0]
    assert [job["id"] for job in json.loads(bob.sh("leakbrake list --json").out)] == [his_job]
    for command in ("show", "why", "trim", "export", "pause", "stop", "forget", "set --limit 1M", "dashboard"):
        assert "another user" in bob.sh(f"leakbrake {command} {her_job}").err
    assert "another user" in bob.sh(f"leakbrake watch {her_pid}").err
    assert "secret" not in sh(f"curl -s http://127.0.0.1:9740/api/v1/jobs/{her_job}")
    assert {(job["id"], job["user"]) for job in bare.json("list")} >= {(her_job, "ann"), (his_job, "bob")}
    for target, cause in ((1, "init"), (2, "kernel thread"), (daemon_pid(), "own daemon"), ("--cgroup=/", "PID 1")):
        assert cause in bare.call("watch", target).stderr
    assert "no process that can be watched" in bare.call("watch", "--unit", "leakbrake").stderr

    script = bob.start(f"leakbrake watch --limit 60M $$ >/dev/null; {HOG} -r 30; echo went on")
    assert script.finish() != 0 and "went on" not in script.out and alive(int(her_pid))


@pytest.mark.parametrize("method", ["cgroup", "signals"])
def test_throttle_pause_and_kill_work_under_the_unit(bare, ann, bob, method):
    user = ann if method == "cgroup" else bob
    run = user.run("--limit 100M --on-limit pause --grace 1s", hog("-r 30 -t"))
    run.says("paused")
    job = bare.show(run.job_id)
    assert job["brakes"]["method"] == method and "throttle" in kinds(job)
    assert job["resources"][1]["used"] > 0  # its descriptors
    cgroup = Path("/sys/fs/cgroup" + Path(f"/proc/{run.ready_pid}/cgroup").read_text().strip()[3:])
    assert "frozen 1" in (cgroup / "cgroup.events").read_text() if user is ann else state(run.ready_pid) == "T"
    user.sh(f"leakbrake set {run.job_id} --limit 150M --on-limit terminate && leakbrake resume {run.job_id}")
    assert run.finish() == 124 and not alive(run.ready_pid)
    (entry,) = until(lambda: journal(f"LEAKBRAKE_JOB={run.job_id} LEAKBRAKE_EVENT=kill"))
    assert entry["MESSAGE_ID"] == "e05b7c39a1d8426f97c4b0a6f3d2158e"
    assert int(entry["LEAKBRAKE_MEM_BYTES"]) >= 150 * MIB and entry["LEAKBRAKE_UID"] == str(user.options["user"])


def test_a_child_that_became_root_is_not_signalled_for_a_user(bare, bob):
    shutil.copy("/usr/bin/python3", "/var/tmp/python-as-root")
    os.chmod("/var/tmp/python-as-root", 0o4755)
    code = "import os, time; os.setresuid(0, 0, 0); print('ready', os.getpid(), flush=True); time.sleep(1000)"
    run = bob.run("--grace 0", ["sh", "-c", f'/var/tmp/python-as-root -c "{code}"; true'])
    pid = run.ready_pid
    os.unlink("/var/tmp/python-as-root")
    assert "outlived SIGKILL" in bob.sh(f"leakbrake stop {run.job_id}").err
    assert state(pid) == "S" and "runs as another user" in bare.ok("show", run.job_id)
    os.kill(pid, signal.SIGKILL)


def test_units_and_cgroups_are_for_their_owners(bare, ann, bob):
    assert ann.sh(f"systemd-run --user --unit hers sh -c '(setsid {HOG} &); exec {HOG}'").returncode == 0
    sh(f"systemd-run --unit his --uid bob {HOG} -r 30 -w {bare.directory}/go")
    cgroup = ann.sh("systemctl --user show -p ControlGroup --value hers").out.strip()
    assert "another user" in bob.sh(f"leakbrake watch --cgroup /sys/fs/cgroup{cgroup}").err
    assert "another user" in bob.sh("leakbrake watch --unit his").err
    assert "not running" in bob.sh("leakbrake watch --unit nothing").err
    assert ".." in bob.sh("leakbrake watch --cgroup /system.slice/../..").err

    hers = ann.sh("leakbrake watch --unit hers").out.strip()
    bare.wait_for(hers, lambda job: job["processes"] == 2 and job["brakes"]["method"] == "cgroup")
    his = bare.ok("watch", "--unit", "his", "--limit", "50M").strip()
    sh("systemctl restart leakbrake")
    (bare.directory / "go").touch()
    assert bare.call("wait", his).returncode == 124
    assert ann.sh(f"leakbrake stop {hers}").returncode == 0
    until(lambda: not Path("/sys/fs/cgroup" + cgroup).exists())


def test_a_container_gets_a_daemon_of_its_own(bare):
    inside = "unshare --pid --fork --mount-proc"
    request = f"""curl -s --unix-socket {SOCKET} http://localhost/api/v1/jobs -d '{{"pid": 2}}'"""
    assert "another PID namespace" in sh(f"{inside} {request}")
    assert "your private one" in sh(f"{inside} sh -c 'leakbrake doctor; true'")


def test_rules_adopt_first_to_look_and_then_to_act(bare, ann, bob):
    preset = Path("/usr/share/leakbrake/alert-only.conf").read_text()
    configure(preset + "min_memory = 30M; limit = 60M")
    watched = bob.start(f"{HOG} -b 80; true")
    (entry,) = until(
        lambda: journal(f"LEAKBRAKE_DRY_RUN=1 LEAKBRAKE_EVENT=terminate LEAKBRAKE_PID={watched.ready_pid}")
    )
    assert entry["LEAKBRAKE_UID"] == str(BOB) and state(watched.ready_pid) == "S"

    configure("[adopt lab]; cgroup = /system.slice/lab-*.service; limit = 60M; grace = 0")
    sh(f"systemd-run --unit lab-1 --uid bob {HOG} -r 30 -w {bare.directory}/go")
    job = until(lambda: [job for job in bare.json("list") if job["name"] == "lab-1.service"])[0]
    assert "administrator" in bob.sh(f"leakbrake set {job['id']} --limit 1G").err
    (bare.directory / "go").touch()
    assert bare.call("wait", job["id"]).returncode == 124 and alive(watched.ready_pid)


def test_the_administrator_decides_what_happens_at_the_reserve(bare, ann, bob):
    configure("[defaults]; at_reserve = kill")
    kills = oom_kills()
    steady = ann.run("", hog(f"-b {share_of_ram(0.45)}"))
    steady.says("ready")
    leaker = bob.run("--on-limit alert --dry-run", hog("-r 30"))
    assert leaker.finish(600) == 124 and alive(steady.ready_pid) and oom_kills() == kills


def test_a_hook_runs_in_the_sandbox_and_a_bad_reload_changes_nothing(bare, ann):
    configure(
        "[notify]; command = /bin/sh -c 'cat /proc/self/oom_score_adj - /proc/self/status >/var/lib/leakbrake/hook'"
    )
    assert "a test notice was delivered" in sh("leakbrake doctor --test-notify")
    seen = Path("/var/lib/leakbrake/hook").read_text()
    assert seen.startswith('0\n{"change":"test"') and "CapPrm:\t0000000000000000" in seen and "Uid:\t0\t" not in seen
    DROP_IN.write_text("[defaults]\nlimt = 1G\n")
    assert subprocess.run(["systemctl", "reload", "leakbrake"], check=False).returncode != 0
    assert "a test notice was delivered" in sh("leakbrake doctor --test-notify")


def stall():
    """With the real thirty seconds."""
    os.kill(daemon_pid(), signal.SIGSTOP)
    until(lambda: "Watchdog timeout" in sh("journalctl -u leakbrake -o cat"))


UPHEAVALS = {
    "restart": lambda: sh("systemctl restart leakbrake"),
    "upgrade": lambda: sh(f"dpkg -i {PACKAGE}"),
    "sigkill": lambda: sh("systemctl kill -s KILL leakbrake"),
    "watchdog": stall,
}


def test_no_upheaval_loses_or_kills_a_job(bare, ann, bob):
    paused = ann.run("--limit 50M --on-limit pause", hog("-r 30 -m 80 -x"))
    waiting = bob.run("--limit 100M", hog("-r 50 -w go"))
    paused.says("paused")
    jobs = {paused.job_id: paused.ready_pid, waiting.job_id: waiting.ready_pid}
    alerts = [alert["id"] for alert in bare.show(paused.job_id)["alerts"]]
    for name, upheaval in UPHEAVALS.items():
        before, process = daemon_pid(), bob.start(f"exec {HOG}")
        jobs[bob.sh(f"leakbrake watch --name {name} {process.ready_pid}").out.strip()] = process.pid
        upheaval()
        until(lambda before=before: daemon_pid() not in (0, before))
        live = {job["id"]: job["state"] for job in bare.json("list") if job["id"] in jobs}
        assert live == {job: "paused" if job == paused.job_id else "running" for job in jobs}, name
        assert all(map(alive, jobs.values())), name
        assert [(a["id"], a["state"]) for a in bare.show(paused.job_id)["alerts"]] == [(a, "open") for a in alerts]
    (bare.directory / "go").touch()
    assert waiting.finish() == 124


def test_a_full_disk_is_reported_and_protection_goes_on(bare):
    disk = bare.directory / "disk"
    sh(f"mkdir {disk} && mount -t tmpfs -o size=1M none {disk}")
    try:
        bare.start_daemon("--state-dir", disk)
        kept = bare.run("", hog("")).job_id
        subprocess.run(["cp", "/dev/zero", disk / "ballast"], check=False, capture_output=True)
        assert bare.run("--limit 50M", hog("-r 30")).finish() == 124
        assert "disk is full" in bare.call("doctor").stdout
        (disk / "ballast").unlink()
        bare.daemon.says("is being saved again")
        bare.daemon.kill()
        bare.daemon.finish()
        bare.start_daemon("--state-dir", disk)
        assert [job["state"] for job in bare.json("list")] == ["running", "finished"] and bare.show(kept)
    finally:
        sh(f"umount -l {disk}")


def test_the_user_service_is_the_private_daemon(bare, ann):
    sh("systemctl stop leakbrake.socket leakbrake.service")
    try:
        assert ann.sh("systemctl --user start leakbrake && systemctl --user reload leakbrake").returncode == 0
        run = ann.run("--limit 50M", hog("-r 30"))
        assert run.finish() == 124
        until(lambda: run.job_id in sh(f"journalctl _UID={ANN} LEAKBRAKE_EVENT=terminate"))
    finally:
        ann.sh("systemctl --user stop leakbrake")
        sh("systemctl start leakbrake")


def test_a_limit_that_the_store_could_not_take_outlasts_a_crash_of_the_service(bare, bob):
    run = bob.run("--limit 100M", hog(""))
    run.says("ready")
    with closing(sqlite3.connect("/var/lib/private/leakbrake/jobs.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        assert bob.sh(f"leakbrake set {run.job_id} --limit 500M").returncode == 0
        before = daemon_pid()
        os.kill(before, signal.SIGKILL)
        until(lambda: not alive(before))
    job = bare.show(run.job_id)
    assert (job["limit_bytes"], job["options"]["dry_run"]) == (500 * MIB, False)


def test_removing_the_package_leaves_jobs_running(bare, ann, bob):
    steady, paused = bob.run("--limit 100M", hog("")), ann.run("--limit 50M --on-limit pause", hog("-r 30 -m 80 -x"))
    paused.says("paused")
    sh("dpkg --remove leakbrake")
    assert paused.finish() == 0 and state(steady.ready_pid) == "S" and steady.poll() is None
    assert not Path(SOCKET).exists() and not Path("/usr/share/leakbrake").exists()
