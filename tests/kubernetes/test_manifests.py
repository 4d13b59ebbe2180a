"""The manifests as kustomize builds them, with no cluster."""

import json
import os
import subprocess
from pathlib import Path

import yaml
from harness import SOURCE, framework_python

ETC = SOURCE / "etc/kubernetes"


def kustomize(folder):
    kubectl = Path(framework_python("kubernetes")).with_name("kubectl")
    return subprocess.run([kubectl, "kustomize", folder], capture_output=True, text=True, check=False)


def pod_of(folder):
    done = kustomize(folder)
    assert done.returncode == 0, done.stderr
    (job,) = (item for item in yaml.safe_load_all(done.stdout) if item["kind"] == "Job")
    pod = job["spec"]["template"]["spec"]
    mounted = {
        mount["name"] for each in pod["initContainers"] + pod["containers"] for mount in each.get("volumeMounts", [])
    }
    assert mounted == {volume["name"] for volume in pod["volumes"]}
    return pod


def with_component(folder, *containers):
    spec = {"template": {"spec": {"initContainers": [{"name": "fetch"}], "containers": containers}}}
    (folder / "job.yaml").write_text(
        json.dumps({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}, "spec": spec})
    )
    contents = {"resources": ["job.yaml"], "components": [os.path.relpath(ETC / "component", folder)]}
    (folder / "kustomization.yaml").write_text(json.dumps(contents))
    return folder


def test_the_component_adds_what_the_plain_job_spells_out():
    plain, patched = pod_of(ETC), pod_of(ETC / "distributed")
    assert patched["initContainers"] == plain["initContainers"]
    ours, theirs = ({each["name"]: each for each in pod["containers"][0]["env"]} for pod in (plain, patched))
    assert ours == theirs
    assert patched["containers"][0]["command"][:4] == ["/leakbrake/bin/leakbrake", "run", "--", "torchrun"]


def test_the_component_keeps_what_a_job_has(tmp_path):
    own = {"name": "main", "command": ["python"], "args": ["a.py"], "env": [{"name": "A", "value": "b"}]}
    pod = pod_of(with_component(tmp_path, own, {"name": "sidecar"}))
    main, sidecar = pod["containers"]
    assert (main["name"], main["command"][3:], main["args"], sidecar) == (
        "main",
        ["python"],
        ["a.py"],
        {"name": "sidecar"},
    )
    assert own["env"][0] in main["env"] and {"name": "fetch"} in pod["initContainers"] and "ownName" not in pod


def test_a_job_without_a_command_is_refused(tmp_path):
    done = kustomize(with_component(tmp_path, {"name": "main", "args": ["a.py"]}))
    assert done.returncode != 0 and "command" in done.stderr
