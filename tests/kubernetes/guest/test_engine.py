"""The image, and the recipes for containers in docs/clusters.md, with podman."""

import json
import re
from pathlib import Path

import pytest
from cluster import LONG, OUR_IMAGE, PYTHON_IMAGE, sh
from harness import MIB, until

pytestmark = pytest.mark.usefixtures("images")
RUN = "podman run --network=none --cap-drop=all".split()
LEAK = "import time\nkept = []\nwhile True:\n    kept.append(b'x' * (2 << 20))\n    time.sleep(0.1)"


def oom_kills():
    return sh("grep oom_kill /proc/vmstat")


def test_the_image_is_small_and_runs_as_any_user_with_a_read_only_root(bare):
    size = json.loads(sh(f"podman image inspect {OUR_IMAGE}"))[0]["Size"]
    print(f"the image has {size / MIB:.0f} MiB")
    assert size < 64 * MIB
    flags = ["--rm", "--user=4321", "--read-only", "--read-only-tmpfs=false", "--memory=200m"]
    run = bare.start(*RUN, *flags, OUR_IMAGE, "run", "--limit", "50%", "--", "cp", "--version")
    assert run.finish(LONG) == 0 and "limit 100 MiB" in run.err and "cp finished" in run.err, run.err


def test_as_the_entry_point_it_ends_a_leak_before_the_kernel_does(bare):
    recipe = re.search(r"```dockerfile\n(.*?)```", Path("/mnt/docs/clusters.md").read_text(), re.DOTALL)[1]
    (bare.directory / "Containerfile").write_text(recipe)
    sh(f"podman build --network=host --pull=never --layers=false -t mine {bare.directory}")
    kills = oom_kills()
    run = bare.start(*RUN, "--rm", "--memory=300m", "mine", "python3", "-c", LEAK)
    assert run.finish(LONG) == 124 and "<string>:4" in run.err and oom_kills() == kills, run.err


def test_the_hosts_daemon_watches_a_container(site):
    kills = oom_kills()
    code = f"import time; time.sleep(20)\n{LEAK}"
    run = site.start(*RUN, "--rm", "--name=trainer", PYTHON_IMAGE, "python3", "-uc", f"print('ready')\n{code}")
    run.says("ready", LONG)
    unit = sh("echo libpod-$(podman inspect -f '{{.Id}}' trainer).scope").strip()
    job = site.ok("watch", "--limit", "100M", "--grace", "1s", "--unit", unit).strip()
    assert run.finish(LONG) != 0 and oom_kills() == kills
    assert until(lambda: site.show(job)["outcome"])["kind"] == "ended"
