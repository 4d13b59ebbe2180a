"""Faults that only a machine of our own can have."""

import subprocess

import guest
from harness import alive, as_nobody, hog, kinds


def sh(command):
    subprocess.run(command, shell=True, check=True)


def test_hidepid_hides_nothing_that_a_user_needs(bare):
    sh("mount -o remount,hidepid=2 /proc")
    try:
        run = bare.run("--limit 50M", ["sh", "-c", "./hog -r 30; true"], **as_nobody(bare))
        assert run.finish() == 124, run.err
    finally:
        sh("mount -o remount,hidepid=0 /proc")


def test_a_step_of_the_clock_harms_no_job_and_wipes_no_history(site):
    steady = site.run("--limit 100M --on-leak terminate", hog("-b 50"))
    site.ok("run", "--name", "old", "true")
    for step in ("+2 years", "-4 years", "+2 years"):
        sh(f"date -s '{step}'")
        assert site.run("--limit 50M", hog("-r 30")).finish() == 124
    assert alive(steady.ready_pid) and kinds(site.show(steady.job_id)) == [] and site.show("old")["exit_code"] == 0


def test_a_frozen_disk_holds_up_no_brake(bare):
    disk = bare.directory / "disk"
    sh(f"mkfs.ext4 -qF {guest.SWAP_DEVICE} 20M && mkdir {disk} && mount {guest.SWAP_DEVICE} {disk}")
    try:
        bare.start_daemon("--state-dir", disk)
        sh(f"fsfreeze -f {disk}")
        assert bare.run("--name meanwhile --limit 50M", hog("-r 30")).finish() == 124
    finally:
        sh(f"fsfreeze -u {disk}")
    bare.daemon.terminate()
    bare.daemon.finish()
    bare.start_daemon("--state-dir", disk)
    assert bare.show("meanwhile")["ended_by"] == "limit"
    bare.daemon.terminate()
    bare.daemon.finish()
    sh(f"umount {disk}")
