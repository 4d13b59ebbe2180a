"""The API against its description, its guards, and its metrics."""

import json
import re
import socket
from contextlib import ExitStack

import jsonschema
import pytest
import yaml
from harness import SOURCE, as_nobody, hog, needs_root, python

SPEC = yaml.safe_load((SOURCE / "docs/openapi.yaml").read_text())
NASTY = '<img src=x onerror=alert(1)> "q" \\ \n\x1b[31m'


def strict(schema):
    """Clients must tolerate new fields, but we must describe every one that we send."""
    if isinstance(schema, list):
        return [strict(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if isinstance(schema.get("properties"), dict) else {}
    return {**closed, **{key: strict(value) for key, value in schema.items()}}


def validate(value, schema):
    jsonschema.validate(value, strict({**schema, "components": SPEC["components"]}), jsonschema.Draft202012Validator)


def bearer(site, **options):
    return {"tcp": True, "headers": {"Authorization": "Bearer " + site.json("dashboard", **options)["token"]}}


def messages(reply):
    fields = {}
    while line := reply.readline().decode():
        key, _, value = line.rstrip("\n").partition(": ")
        fields[key] = value
        if line == "\n" and "data" in fields:
            yield fields.get("id"), fields["event"], json.loads(fields["data"])
            fields = {}


def test_every_route_is_described_and_answers_as_described(site):
    called = set()

    def call(method, route, body=None, name="", query="", **options):
        status, value = site.http(method.upper(), re.sub("{.*}", name, route) + query, body, **options)
        responses = SPEC["paths"][route][method]["responses"]
        response = responses.get(str(status)) or SPEC["components"]["responses"]["Error"]
        assert str(status) in responses or 400 <= status < 500
        if "application/json" in response["content"]:
            validate(value, response["content"]["application/json"]["schema"])
        called.add((method, route))
        return value

    code = "import time\nkept = []\nwhile True:\n    kept.append(bytearray(1 << 20))\n    time.sleep(0.05)\n"
    (site.directory / "train.py").write_text(code)
    run = site.run("--limit 150M --on-limit pause --label a=b", [python("")[0], "train.py"])
    run.says("paused")
    job = call("get", "/api/v1/jobs/{job}", name=run.job_id)
    assert "    kept.append(bytearray(1 << 20))" in job["cause"]["sources"][0]["lines"]
    finished = call("post", "/api/v1/jobs", {"pid": site.start(*hog("")).ready_pid})["id"]
    call("patch", "/api/v1/jobs/{job}", {"limit": 1 << 30}, finished)
    for action in ("step", "segment", "why", "pause", "resume", "checkpointed", "stop", "exited"):
        call("post", "/api/v1/jobs/{job}/" + action, {}, finished)
    site.call("wait", finished)
    idle = site.run("", python("import time; time.sleep(1000)")).job_id
    site.wait_for(idle, lambda job: job["probes"])
    assert call("post", "/api/v1/jobs/{job}/trim", name=idle)["returned_bytes"] >= 0
    for method, action in (("get", "top"), ("post", "top"), ("get", "sites")):
        assert call(method, "/api/v1/jobs/{job}/" + action, name=run.job_id)["sites"]
    assert "elsewhere.py:1" not in call("post", "/api/v1/jobs/{job}/source_lines", {"elsewhere.py:1": "x"}, run.job_id)
    for method in ("get", "post"):
        assert call(method, "/api/v1/jobs/{job}/symbols", name=idle)["stacks"] == []
    assert call("get", "/api/v1/jobs/{job}/size", name=run.job_id)["need_bytes"] > 100 << 20
    assert call("get", "/api/v1/compare", query=f"?a={idle}&b={run.job_id}")["peak_ratio"] > 2
    assert run.job_id in call("get", "/api/v1/jobs/{job}/report", name=run.job_id)
    assert call("get", "/api/v1/usage")["items"][0]["jobs"] == 3
    site.ok("stop", idle)
    assert call("get", "/api/v1/jobs/{job}", name=idle)["outcome"]["kind"] == "ended"
    site.ok("forget", idle)
    for route in ("/healthz", "/metrics", *(f"/api/v1/{end}" for end in ("machine", "overview", "jobs", "alerts"))):
        call("get", route)
        call("get", route, tcp=True)
    call("get", "/api/v1/jobs/{job}/series", name=finished)
    for action in ("mute", "unmute"):
        assert call("post", "/api/v1/alerts/{alert}/" + action, name=job["alerts"][0]["id"])["muted"] == (
            action == "mute"
        )
    for route in ("/api/v1/tokens", "/api/v1/notify/test", "/api/v1/step"):
        call("post", route)
    call("delete", "/api/v1/jobs/{job}", name=finished)
    assert "error" in call("get", "/api/v1/jobs/{job}", name=finished)

    with site.request("GET", "/api/v1/events?overview=1", headers={"Last-Event-ID": "0"}) as reply:
        for _, kind, data in messages(reply):
            if kind == "event":
                assert data.pop("job_id") and data.pop("job_name")
            validate(data, {"$ref": "#/components/schemas/" + {"alert": "Notice"}.get(kind, kind.title())})
            if kind == "overview":
                break
    called.add(("get", "/api/v1/events"))
    described = {
        (method, route) for route, item in SPEC["paths"].items() for method in item if "responses" in item[method]
    }
    served = re.findall(r'\{"([A-Z]+)", "([^"]+)"', (SOURCE / "src/control/routes.c").read_text())
    assert (
        called == described == {(m.lower(), "/" + r.replace("*", "{job}").replace("?", "{alert}")) for m, r in served}
    )


def test_pages_hold_every_job_once_while_jobs_come_and_go(site):
    ids = [site.json("watch", site.start(*hog("")).ready_pid)["id"] for _ in range(7)]
    first = site.http("GET", "/api/v1/jobs?limit=3")[1]
    site.ok("forget", ids[2])
    second = site.http("GET", f"/api/v1/jobs?limit=4&cursor={first['next']}")[1]
    assert [job["id"] for job in first["items"] + second["items"]] == ids and second["next"] is None
    for query in ("limit=0", "limit=1001", "cursor=x"):
        assert site.http("GET", f"/api/v1/jobs?{query}")[0] == 400


def test_a_series_comes_at_the_resolution_asked_for(site):
    job = site.run("", hog("-b 10 -s 40")).job_id
    site.wait_for(job, lambda view: view["elapsed_s"] > 6)

    def rows(query):
        lines = site.http("GET", f"/api/v1/jobs/{job}/series?{query}")[1].splitlines()[1:]
        return [tuple(map(float, line.split(",")[:2])) for line in lines]

    site.ok("stop", job)
    whole = rows("")
    assert len(rows("points=4")) <= 4 < len(whole) and max(kb for _, kb in rows("points=4")) == max(
        kb for _, kb in whole
    )
    assert rows("from_s=2&to_s=4") == [row for row in whole if 2 <= row[0] <= 4] != [] == rows("from_s=4&to_s=2")
    assert site.http("GET", f"/api/v1/jobs/{job}/series?from_s=soon")[0] == 400


def test_events_arrive_live_and_can_be_taken_up_again(site):
    with site.request("GET", "/api/v1/events") as live, site.request("GET", "/api/v1/events", tcp=True) as public:
        site.run("--limit 20M --on-limit pause", hog("-b 30"))
        first = next(messages(live))
        second = next(messages(live))
        _, kind, notice = next(messages(public))
    assert kind == "alert" and "message" not in notice["alert"]
    with site.request("GET", "/api/v1/events", headers={"Last-Event-ID": first[0]}) as again:
        assert next(messages(again)) == second


@needs_root
def test_a_token_carries_its_users_rights_and_no_more(site):
    nobody = as_nobody(site)
    theirs, roots = site.run("", ["sleep", "1000"], **nobody).job_id, site.run("--label secret=1", hog("")).job_id
    token = bearer(site, **nobody)
    assert site.http("POST", f"/api/v1/jobs/{theirs}/pause", **token)[1]["state"] == "paused"
    assert site.http("POST", f"/api/v1/jobs/{roots}/pause", **token)[0] == 403
    for path in ("/api/v1/jobs", f"/api/v1/jobs/{roots}", "/api/v1/overview", "/metrics"):
        assert roots in (text := str(site.http("GET", path, **token))) and "secret" not in text
    assert (
        site.http("POST", "/api/v1/tokens", **token)[0]
        == site.http("POST", "/api/v1/jobs", {"pid": 9}, **token)[0]
        == 403
    )
    assert token["headers"]["Authorization"][7:] not in site.daemon.err
    site.daemon.kill()
    site.daemon.finish()
    site.start_daemon()
    assert site.http("GET", "/api/v1/jobs", **token)[0] == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8080", "Origin": "http://localhost:8080"}, 200),
        ({"Host": "lab.example.org", "Origin": "https://lab.example.org"}, 200),
        ({"Origin": "https://LAB.example.org:8443", "Authorization": "Basic YTpi"}, 200),
        ({"Host": "lab.example.org.example.net"}, 403),
        ({"Host": "127.0.0.1.example.net"}, 403),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Authorization": "Bearer "}, 401),
    ],
)
def test_hosts_and_origins(bare, headers, status):
    bare.start_configured("[daemon]; allowed_hosts = other, lab.example.org")
    assert bare.http("GET", "/api/v1/jobs", tcp=True, headers=headers)[0] == status


def test_a_closed_summary_leaves_only_the_page_itself(bare):
    bare.start_configured("[daemon]; public_summary = no")
    assert bare.http("GET", "/metrics", tcp=True)[0] == 401 and bare.http("GET", "/metrics", **bearer(bare))[0] == 200
    with bare.request("GET", "/", tcp=True) as page:
        assert page.status == 200 and page.headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_slow_clients_and_huge_headers_shut_nobody_out(site):
    with ExitStack() as stack:
        links = [stack.enter_context(socket.create_connection(("127.0.0.1", site.port))) for _ in range(700)]
        links[-1].sendall(b"GET /healthz HTTP/1.1\r\nX: ")
        assert site.http("GET", "/healthz", tcp=True)[0] == 200 and links[0].recv(1) == b""
    with site.request("GET", "/healthz", tcp=True, headers={"X": "x" * 17000}) as reply:
        assert reply.status == 431


def test_a_name_stays_text_everywhere(site):
    job = site.json(
        "watch", "--name", NASTY, "--limit", "1M", "--on-limit", "alert", site.start(*hog("-b 5")).ready_pid
    )
    assert job["name"] == NASTY
    texts = [site.ok("list"), site.ok("show", job["id"]), site.ok("alerts"), site.http("GET", "/metrics")[1]]
    for text in (*texts, site.daemon.says("onerror.*\n")[0]):
        assert "onerror" in text and "\x1b" not in text and not re.search(r"^\S*\[31m", text, re.MULTILINE)
    assert "<img src=x" not in site.ok("export", "--html", job["id"])


def test_a_stream_of_changes_has_only_the_jobs_that_have_changed(site):
    site.run("", ["true"]).finish()
    (done,) = site.json("list")
    with site.request("GET", "/api/v1/events?overview=changes") as reply:
        overviews = (data for _, kind, data in messages(reply) if kind == "overview")
        assert [job["id"] for job in next(overviews)["jobs"]] == [done["id"]] and next(overviews)["jobs"] == []
        site.ok("forget", done["id"])
        assert next(overview["gone"] for overview in overviews if overview["gone"]) == [done["id"]]
