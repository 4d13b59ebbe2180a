"""The manifests of etc/kubernetes, on a real kubelet, API server and containerd. All cases run side by side."""

import json
import re
import shutil
from pathlib import Path

import cluster
import pytest
from cluster import LONG, WORK, get, sh
from harness import MIB, until

ETC = Path("/mnt/etc")
SCRIPTS = {
    "steady": """import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(5), sys.exit(7)))
model = b"x" * (100 << 20)
time.sleep(3600)
""",
    "leaker": """import time
kept = []
while True:
    kept.append(b"x" * (1 << 20))
    time.sleep(0.3)
""",
    # An emulated processor fills memory too slowly to outrun leakbrake, so the container's other processes are stopped.
    "sudden": """import mmap, os, signal, time
model = b"x" * (200 << 20); time.sleep(10)
block = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
os.kill(-1, signal.SIGSTOP)
block.madvise(23)  # MADV_POPULATE_WRITE
""",
}
# It stands in for PyTorch, which is too slow to load here.
TORCHRUN = """import os, subprocess, sys
rank = sys.argv[2].partition("=")[2]
code = "import time\\nkept = []\\nwhile True:\\n    kept.append(b'x' * (%s << 19))\\n    time.sleep(0.5)" % rank
subprocess.run(["python3", "-c", code], env={**os.environ, "RANK": rank, "LOCAL_RANK": "0", "WORLD_SIZE": "2"})
"""


def patch(name, *operations):
    return {"target": {"kind": "Job", "name": name}, "patch": json.dumps(list(operations))}


def add(path, value):
    return {"op": "add", "path": f"/spec/template/spec/{path}", "value": value}


def users_job(name):
    container = {"name": "main", "image": "python:3.12-slim", "command": ["python3", "-uc", SCRIPTS[name]]}
    # This kubelet resizes only a container that has a limit on its processor time too.
    container["resources"] = {"limits": {"memory": "300Mi", "cpu": "2"}, "requests": {"cpu": "100m"}}
    pod = {"restartPolicy": "Never", "containers": [container]}
    spec = {"backoffLimit": 0, "template": {"spec": pod}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def write(path, *documents):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n---\n".join(map(json.dumps, documents)))


def scraped_at(port):
    """The pods share the node's network, so each needs a port of its own, and on loopback."""
    index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    variables = [{"name": "INDEX", "valueFrom": index}, {"name": "LEAKBRAKE_METRICS", "value": f"127.0.0.1:{port}"}]
    return [add("containers/0/env/-", variable) for variable in variables]


@pytest.fixture(scope="module")
def node(images):
    try:
        cluster.start_node()
    except AssertionError:
        pytest.fail(cluster.logs())
    folder = WORK / "manifests"
    shutil.copytree(ETC / "kubernetes", folder / "ours")
    write(folder / "users/jobs.yaml", *map(users_job, SCRIPTS))
    write(folder / "users/kustomization.yaml", {"resources": ["jobs.yaml"], "components": ["../ours/component"]})
    sh(f"mkdir -m 777 {WORK}/checkpoints")
    volume = {"capacity": {"storage": "10Mi"}, "accessModes": ["ReadWriteOnce"]}
    volume["hostPath"] = {"path": f"{WORK}/checkpoints"}
    write(
        folder / "disk.yaml",
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "a"}, "spec": volume},
    )
    launcher = [
        {"op": "replace", "path": "/spec/template/spec/containers/0/command/3", "value": TORCHRUN},
        *(add("containers/0/command/3", word) for word in ("-c", "python3")),
        add("containers/0/image", "python:3.12-slim"),
        add("containers/0/resources/limits/memory", "600Mi"),
    ]
    patches = [
        patch(".*", add("hostNetwork", True)),
        patch("ranks", *launcher, *scraped_at("975$(INDEX)")),
        patch("train|steady|leaker|sudden", *scraped_at(0)),
    ]
    resources = ["disk.yaml", "ours", "ours/distributed", "users"]
    write(folder / "kustomization.yaml", {"resources": resources, "patches": patches})
    sh(f"kubectl apply --validate=false -k {folder}")


def pods(job):
    found = get(f"/api/v1/namespaces/default/pods?labelSelector=job-name={job}").get("items", [])
    return sorted(found, key=lambda pod: pod["metadata"]["creationTimestamp"])


def state(pod, kind):
    return pod["status"].get("containerStatuses", [{}])[0].get("state", {}).get(kind)


def name_when(job, kind, index=0):
    return until(lambda: [pod["metadata"]["name"] for pod in pods(job) if state(pod, kind)][index:], job, LONG)[0]


def end_of(job, index=0):
    name_when(job, "terminated", index)
    return state(pods(job)[index], "terminated")


def test_two_pods_of_one_run_give_one_notification_that_names_the_rank(node, bare, receiver):
    name_when("ranks", "running", 1)
    sh("mkdir -p /usr/share/prometheus; ln -sfn /mnt/alertmanager /usr/share/prometheus/alertmanager")
    shutil.copytree(ETC / "prometheus", bare.directory, dirs_exist_ok=True)
    for name, old, new in [
        ("prometheus.yml", r'\["gpu1.*', '["127.0.0.1:9750", "127.0.0.1:9751"]'),
        ("prometheus.yml", "localhost", "127.0.0.1"),
        ("alertmanager.yml", ": 1m", ": 10s"),
        ("alertmanager.yml", "https://example.org", receiver.url),
    ]:
        (bare.directory / name).write_text(re.sub(old, new, (bare.directory / name).read_text()))
    flags = ["--storage.path=silences", "--cluster.listen-address=", "--web.listen-address=127.0.0.1:9093"]
    bare.start("prometheus-alertmanager", "--config.file=alertmanager.yml", *flags)
    bare.start(
        "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address=127.0.0.1:9090"
    )
    (notification,) = until(lambda: receiver.got.get("/hook"), "a notification", LONG)
    (alert,) = notification["alerts"]
    labels = alert["labels"]
    assert notification["groupLabels"]["run"] == "default/ranks" and "rank 1" in alert["annotations"]["summary"]
    assert (labels["namespace"], labels["container"]) == ("default", "train") and labels["pod"].startswith("ranks-1-")
    assert 'run="default/ranks"' in sh("curl -fs http://127.0.0.1:9750/metrics")
    assert sh("curl -s -o /dev/null -w '%{http_code}' http://127.0.0.1:9751/api/v1/jobs") == "401"
    assert "<string>:4" in sh(f"kubectl exec {labels['pod']} -c train -- leakbrake why")


def test_a_leaker_is_ended_before_the_kernel_does_it_and_its_neighbour_lives(node):
    end = end_of("leaker")
    assert (end["exitCode"], end["reason"]) == (124, "Error"), end
    described = sh(f"kubectl describe pod {name_when('leaker', 'terminated')}")
    assert re.search(r"Message: +leakbrake: .* was ended.*\n(.*\n)* *<string>:4", described)
    assert "100 MiB  <string>:3" in sh(f"kubectl exec {name_when('steady', 'running')} -c main -- leakbrake top")


def test_a_kill_by_the_kernel_still_names_the_line(node):
    end = end_of("sudden")
    assert (end["exitCode"], end["reason"]) == (137, "OOMKilled"), end
    assert "killed together with leakbrake" in end["message"] and "1024 MiB, at <string>:3" in end["message"]


def test_the_demo_saves_is_ended_and_goes_on_in_a_new_pod(node):
    first = end_of("train")
    assert first["exitCode"] == 124 and "/app/train.py:19" in first["message"], first
    until(lambda: get("/apis/batch/v1/namespaces/default/jobs/train").get("status", {}).get("succeeded"), "it", LONG)
    output = sh(f"kubectl logs {pods('train')[-1]['metadata']['name']} -c train")
    assert int(re.search(r"starting after step (\d+)", output)[1]) > 0 and "finished step 2000" in output


def test_the_ceiling_follows_a_resize_and_the_kubelets_sigterm_passes_through(node):
    name = name_when("steady", "running")

    def ceiling():
        return json.loads(sh(f"kubectl exec {name} -c main -- leakbrake show --json"))["resources"][0]["ceiling"]

    assert 200 * MIB < ceiling() <= 300 * MIB
    larger = {"spec": {"containers": [{"name": "main", "resources": {"limits": {"memory": "500Mi"}}}]}}
    sh(f"kubectl patch pod {name} -p '{json.dumps(larger)}'")
    until(lambda: 400 * MIB < ceiling() <= 500 * MIB, "the new ceiling", LONG / 3)
    sh(f"""kubectl patch pod {name} -p '{{"metadata": {{"finalizers": ["example.org/keep"]}}}}'""")
    sh(f"kubectl delete pod {name} --wait=false")
    assert end_of("steady")["exitCode"] == 7
