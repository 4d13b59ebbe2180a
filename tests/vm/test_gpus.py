"""GPU readings that need mounts and namespaces of their own."""

import subprocess
from pathlib import Path

import guest  # noqa: F401 - it refuses to run outside the guest
from harness import BUILD, HOG, LEAKBRAKE, LEAKBRAKED, MIB

CARD = """
    mount -t tmpfs none /sys/class; mkdir -p /sys/class/drm/card0/device; cd /sys/class/drm/card0/device
    printf 'DRIVER=amdgpu\\nPCI_SLOT_NAME=0000:03:00.0\\n' >uevent; echo 0 >mem_info_gtt_total
    echo 8589934592 >mem_info_vram_total; echo 1073741824 >mem_info_vram_used
"""


def test_an_amd_job_is_ended_at_its_gpu_limit(bare):
    def fdinfo(mib):
        with (bare.directory / "fdinfo").open("r+") as file:
            file.write(f"drm-pdev:\t0000:03:00.0\ndrm-client-id:\t4\ndrm-resident-vram:\t{mib:5} MiB\n")

    Path("/dev/dri").mkdir(exist_ok=True)
    (bare.directory / "fdinfo").touch()
    fdinfo(100)
    job = bare.start("sh", "-c", f"exec {HOG} 7>/dev/dri/renderD128")
    script = f"mount --bind fdinfo /proc/{job.ready_pid}/fdinfo/7; {CARD} exec {LEAKBRAKED} --socket {bare.socket}"
    bare.start("unshare", "--mount", "sh", "-ec", script).says("watching 1 GPU")
    bare.env["LEAKBRAKE_SOCKET"] = str(bare.socket)
    name = bare.ok("watch", "--gpu-limit", "25%", job.ready_pid).strip()
    gpu = bare.wait_for(name, lambda view: view["gpu_bytes"] == 100 * MIB)["resources"][-1]
    assert (gpu["device"], gpu["limit"], gpu["ceiling"]) == ("card0", 2048 * MIB, 7268 * MIB)
    fdinfo(2050)
    assert bare.call("wait", name).returncode == 124 and job.finish() < 0


def test_a_pid_of_the_hosts_is_not_taken_for_one_in_a_container(bare):
    (bare.directory / "script").write_text("gpu 0 16000\n")
    Path("/dev/nvidiactl").touch()
    script = f"""
        {HOG} >/dev/null & innocent=$!
        echo '0 compute 9000' >$innocent.uses
        id=$({LEAKBRAKE} watch --gpu-limit 1G $innocent)
        until {LEAKBRAKE} show $id | grep "cannot be enforced"; do kill -0 $innocent; sleep 0.2; done
        {HOG} >/dev/null 7</dev/nvidiactl & user=$!
        echo '0 compute 2000' >$user.uses
        {LEAKBRAKE} wait "$({LEAKBRAKE} watch --gpu-limit 1G $user)" || echo status $?
        kill -0 $innocent
    """
    env = {**bare.env, "NVML_DOUBLE": str(bare.directory), "LD_LIBRARY_PATH": f"{BUILD}/tests/gpu/v2"}
    command = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec", script]
    done = subprocess.run(
        command, env=env, cwd=bare.directory, capture_output=True, text=True, timeout=120, check=False
    )
    Path("/dev/nvidiactl").unlink()
    assert done.returncode == 0 and "host's PIDs" in done.stdout and "status 124" in done.stdout, done
