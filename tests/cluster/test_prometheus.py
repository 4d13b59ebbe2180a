"""Two daemons, a real Prometheus and a real Alertmanager on loopback, with the files that we ship."""

import contextlib
import json
import re
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request

from harness import SOURCE, Site, hog, until

ETC = SOURCE / "etc"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_the_rules_pass_their_unit_tests():
    subprocess.run(["promtool", "test", "rules", "rules_test.yml"], cwd=ETC / "prometheus", check=True)


def adapt(site, name, *changes):
    text = (ETC / "prometheus" / name).read_text()
    for pattern, replacement in changes:
        text, count = re.subn(pattern, replacement, text)
        assert count > 0, pattern
    (site.directory / name).write_text(text)


def test_one_run_on_two_machines_is_one_notification(site, receiver):
    with tempfile.TemporaryDirectory(dir="/tmp") as directory, contextlib.closing(Site(directory)) as other:
        other.start_daemon()
        manager, server = free_port(), free_port()
        targets = json.dumps([f"127.0.0.1:{node.port}" for node in (site, other)])
        adapt(
            site, "prometheus.yml", ("15s", "1s"), ("localhost:9093", f"127.0.0.1:{manager}"), (r'\["gpu1.*', targets)
        )
        adapt(site, "alertmanager.yml", (": 1m", ": 20s"), (": 15m", ": 5s"), ("https://example.org", receiver.url))
        shutil.copy(ETC / "prometheus/rules.yml", site.directory)
        flags = ["--storage.path=silences", "--cluster.listen-address=", f"--web.listen-address=127.0.0.1:{manager}"]
        site.start(
            shutil.which("alertmanager") or "prometheus-alertmanager", "--config.file=alertmanager.yml", *flags
        ).says("Listening")
        flags = [
            "--storage.tsdb.path=tsdb",
            f"--web.listen-address=127.0.0.1:{server}",
            "--rules.alert.resend-delay=1s",
        ]
        site.start("prometheus", "--config.file=prometheus.yml", *flags).says("ready to receive")

        def query(expression):
            time.sleep(0.2)
            address = f"http://127.0.0.1:{server}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as reply:
                return json.load(reply)["data"]["result"]

        runs = [node.run("--limit 20G", hog("-r 2"), env={**node.env, "SLURM_JOB_ID": "7"}) for node in (site, other)]
        site.run("--name bystander", hog(""))
        (firing,) = until(lambda: receiver.got.get("/hook"), patience=300)
        assert firing["status"] == "firing" and firing["groupLabels"]["run"] == "slurm-7"
        assert {alert["labels"]["job_id"] for alert in firing["alerts"]} == {run.job_id for run in runs}

        for panel in json.loads((ETC / "grafana/fleet.json").read_text())["panels"]:
            found = query(re.sub(r"\$(node|user)", ".*", panel["targets"][0]["expr"]))
            assert found or "GPU" in panel["title"], panel["title"]

        for run in runs:
            run.terminate()
        until(lambda: receiver.got["/hook"][-1]["status"] == "resolved")
        assert {notification["groupKey"] for notification in receiver.got["/hook"]} == {firing["groupKey"]}

        # This one is gone long before Alertmanager's group_wait is over.
        brief = site.run("--limit 20M", hog("-b 30"))
        assert brief.finish() == 124
        ended = until(
            lambda: [n for n in receiver.got["/hook"] if n["groupLabels"]["alertname"] == "LeakbrakeJobEnded"]
        )
        assert [(alert["labels"]["job_id"], alert["status"]) for alert in ended[0]["alerts"]] == [
            (brief.job_id, "firing")
        ]
