"""One node of Kubernetes, and the images, in a guest that has no network and no kernel modules."""

import json
import os
import subprocess
import time
from pathlib import Path

from harness import until

if not os.environ.get("LEAKBRAKE_IN_GUEST"):
    raise SystemExit("this changes cgroups and exhausts memory, so it runs only in the guest: make check-kubernetes")

LONG = 900
ADDRESS = "10.0.0.1"
PYTHON_IMAGE, OUR_IMAGE = "docker.io/library/python:3.12-slim", "docker.io/library/leakbrake:latest"
WORK = Path("/spare")
GATES = "--feature-gates=InPlacePodVerticalScaling=true"
os.environ.update(PATH=f"/mnt/bin:{os.environ['PATH']}", KUBECONFIG=f"{WORK}/kubeconfig", HOME=str(WORK), GOGC="400")

FILES = {
    "/etc/containers/storage.conf": f'[storage]\ndriver = "vfs"\ngraphroot = "{WORK}/podman"\nrunroot = "/run/podman"',
    f"{WORK}/tokens": "secret,admin,admin,system:masters",
    f"{WORK}/containerd.toml": f"""
        version = 2
        root = "{WORK}/containerd"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "docker.io/library/pause:1"
        disable_apparmor = true
        containerd.snapshotter = "native"
    """,
    f"{WORK}/kubeconfig": {
        "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:6443", "insecure-skip-tls-verify": True}}],
        "users": [{"name": "a", "user": {"token": "secret"}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    },
    f"{WORK}/kubelet.json": {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": ADDRESS,
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "makeIPTablesUtilChains": False,
        "resolvConf": "",
        "runtimeRequestTimeout": "10m",
    },
}
SERVICES = {
    "etcd": "--data-dir=/run/etcd --unsafe-no-fsync",
    "kube-apiserver": f"""--etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address={ADDRESS}
        --cert-dir={WORK}/certificates --token-auth-file={WORK}/tokens --service-cluster-ip-range=10.1.0.0/24 {GATES}
        --service-account-issuer=test --service-account-key-file=/mnt/accounts.key --enable-priority-and-fairness=false
        --service-account-signing-key-file=/mnt/accounts.key --kubelet-preferred-address-types=InternalIP
        --disable-admission-plugins=ServiceAccount,TaintNodesByCondition --watch-cache=false""",
    "containerd": f"--config={WORK}/containerd.toml",
    "kubelet": f"""--config={WORK}/kubelet.json --kubeconfig={WORK}/kubeconfig --root-dir={WORK}/kubelet {GATES}
        --node-ip={ADDRESS} --hostname-override=node""",
    "kube-controller-manager": f"""--kubeconfig={WORK}/kubeconfig --leader-elect=false --secure-port=0
        --controllers=job,persistentvolume-binder""",
    "kube-scheduler": f"--kubeconfig={WORK}/kubeconfig --leader-elect=false --secure-port=0",
}


def sh(command, check=True, **options):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0 or not check, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def start(*names):
    for name in names:
        flags = " ".join(SERVICES[name].split())
        properties = "-p Restart=always -p StartLimitIntervalSec=0 -p Delegate=yes"
        sh(f"systemd-run -u our-{name} {properties} -E GOGC $(command -v {name}) {flags}")


def get(path):
    """Without kubectl, which takes seconds to start here. Empty until the API server answers."""
    time.sleep(3)
    text = sh(f"curl -fsk -m 60 -H 'Authorization: Bearer secret' https://127.0.0.1:6443{path}", check=False)
    return json.loads(text) if text.startswith("{") else {}


def build_images():
    sh(f"mkdir -p {WORK} && mkfs.ext4 -q /dev/nvme0n3 && mount /dev/nvme0n3 {WORK}")
    for path, contents in FILES.items():
        Path(path).write_text(contents if isinstance(contents, str) else json.dumps(contents))
    sh(f"ip address add {ADDRESS}/32 dev lo; echo 127.0.0.1 localhost >/etc/hosts")
    sh(": >/etc/resolv.conf; systemd-machine-id-setup")
    path = "--change 'ENV PATH=/usr/local/bin:/usr/bin:/bin'"
    sh(f"podman import {path} /mnt/debian.tar docker.io/library/debian:bookworm-slim")
    sh(f"podman import {path} /mnt/python.tar {PYTHON_IMAGE}")
    sh("""podman import --change 'ENTRYPOINT ["/bin/sleep", "infinity"]' /mnt/pause.tar docker.io/library/pause:1""")
    sh(f"podman build --network=host --pull=never --layers=false -t {OUR_IMAGE} /mnt/context")


def start_node():
    start("etcd", "kube-apiserver", "containerd")
    for image in (PYTHON_IMAGE, OUR_IMAGE, "docker.io/library/pause:1"):
        sh(f"podman save {image} | ctr -n k8s.io images import --snapshotter native -")
    sh("podman rmi --all --force")
    until(lambda: get("/api/v1/namespaces/default/services/kubernetes"), "the API server", LONG / 3)
    start("kubelet", "kube-controller-manager", "kube-scheduler")
    until(lambda: get("/api/v1/nodes/node"), "the node", LONG / 3)


def logs():
    events = get("/api/v1/events").get("items", [])
    told = "\n".join(f"{event['involvedObject']['name']}: {event.get('message')}" for event in events[-40:])
    return told + "".join(sh(f"journalctl -o cat -n 12 -u our-{name} | cut -c-400") for name in SERVICES)
