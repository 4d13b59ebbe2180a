"""The gate for CI."""

import csv
import json
import math

import pytest
from harness import CORPUS, hog

LEAKED, TOO_SHORT, UNWATCHED = 120, 121, 122


def table(seconds, mib_at, steps_per_s=10, number=lambda step: step, lost=(0, 0), paused=(0, 0)):
    rows = ["t,mem_kb,step,held_s\n"]
    for t in (i / 2 for i in range(2 * seconds) if not lost[0] < i / 2 < lost[1]):
        step, held = int(max(t - 3, 0) * steps_per_s), paused[1] * (t > paused[0])
        rows.append(f"{t + held},{mib_at(t) * 1024:.0f},{step and number(step)},{held}\n")
    return "".join(rows)


def startup(t):
    return min(t, 3) * 100 + 0.3 * math.sin(t)


@pytest.mark.parametrize(
    ("flags", "trace", "status"),
    [
        ("--fail-on-leak", table(30, lambda t: startup(t) + t / 4), LEAKED),
        ("--fail-on-leak", table(60, startup), 0),
        ("--fail-on-leak", table(60, lambda t: startup(t) + 50 * (t > 30)), 0),
        ("--fail-on-leak", table(60, lambda t: startup(t) + 5 * min(t, 30)), 0),
        ("--fail-on-leak", table(60, lambda t: startup(t) + 200 * (t % 9 > 6) + t / 4), LEAKED),
        ("--fail-on-leak", table(15, lambda t: startup(t) + 5 * t), TOO_SHORT),
        ("--max-growth 10K/step", table(60, lambda t: startup(t) + t / 4), LEAKED),
        ("--max-growth 40K/step", table(60, lambda t: startup(t) + t / 4), 0),
        ("--max-growth 600M/h", table(60, lambda t: startup(t) + t / 4), LEAKED),
        ("--max-growth 10K/step", table(60, startup, 0), TOO_SHORT),
        ("--max-growth 100B/step", table(60, startup), TOO_SHORT),
        ("--max-growth 10K/step", table(90, lambda t: startup(t) + 5 * min(t, 60)), LEAKED),
        ("--max-growth 10K/step --warmup 570steps", table(90, lambda t: startup(t) + 5 * min(t, 60)), 0),
        ("--fail-on-leak --warmup 2m", table(90, startup), TOO_SHORT),
        # Leaks that begin late, or after the last step; and a tooth that only looks like one.
        ("--fail-on-leak", table(90, lambda t: startup(t) + 2 * max(t - 55, 0)), LEAKED),
        ("--fail-on-leak", table(45, lambda t: startup(t) + 10 * max(t - 30, 0)), TOO_SHORT),
        ("--max-growth 10K/step", table(60, lambda t: startup(t) + 10 * max(t - 42, 0)), LEAKED),
        ("--fail-on-leak", table(60, lambda t: startup(t) + 10 * (t % 30)), 0),
        ("--fail-on-leak", table(60, lambda t: startup(t) + t / 4 * (t > 30), number=lambda n: min(n, 270)), LEAKED),
        # Numbers that start over or resume.
        ("--max-growth 40K/step", table(60, lambda t: startup(t) + t / 4, number=lambda n: n % 50 + 1), 0),
        ("--max-growth 10K/step", table(60, lambda t: startup(t) + t / 4, number=lambda n: n % 50 + 1), LEAKED),
        ("--max-growth 10K/step --warmup 300steps", table(60, lambda t: 5 * min(t, 30), number=lambda n: n + 5000), 0),
        # Samples that a killed daemon lost, and a pause.
        ("--fail-on-leak", table(45, startup, lost=(14, 25)), 0),
        ("--fail-on-leak", table(45, lambda t: startup(t) + t / 4, lost=(14, 25)), LEAKED),
        ("--fail-on-leak", table(45, startup, lost=(14, 38)), UNWATCHED),
        ("--fail-on-leak", table(45, startup, paused=(20, 100)), 0),
        ("--fail-on-leak --warmup 1.5steps", "", 2),
        ("--max-peak 299M", table(5, startup), LEAKED),
        ("--max-peak 301M", table(5, startup), 0),
        ("--max-growth 10K", "", 2),
        ("--warmup 5s", "", 2),
    ],
    ids=lambda value: str(value)[:24],
)
def test_verdicts(bare, flags, trace, status):
    done = bare.call("replay", *flags.split(), "-", input=trace)
    assert done.returncode == status, done.stderr


def test_the_first_minute_of_no_steady_job_of_the_corpus_fails(bare):
    with (CORPUS / "labels.csv").open() as file:
        names = [row[0] for row in csv.reader(file) if row[1] == "steady"]
    for name in names:
        header, *rows = (CORPUS / "traces" / f"{name}.csv").read_text().splitlines()
        minute = "\n".join([header, *(row for row in rows if float(row.split(",")[0]) < 60)])
        done = bare.call("replay", "--fail-on-leak", "-", input=minute)
        assert done.returncode == 0, name + done.stderr
    assert len(names) > 10


def test_nothing_passes_silently(site):
    assert site.call("run", "--fail-on-leak", "true").returncode == TOO_SHORT
    assert site.call("run", "--fail-on-leak", "sh", "-c", "exit 3").returncode == 3
    assert (
        site.call("run", "--max-peak", "1G", "true", env={**site.env, "LEAKBRAKE_SOCKET": "/nowhere"}).returncode
        == UNWATCHED
    )
    site.call("run", "--max-peak", "1G", "--report", "r.json", "true", env={**site.env, "LEAKBRAKE_SOCKET": "/nowhere"})
    assert json.loads((site.directory / "r.json").read_text()) is None
    assert '"verdict": "too_short"' in site.call("run", "--json", "--fail-on-leak", "true").stderr
    forgotten = site.run("--max-peak 1G", hog("-x -w go"))
    site.ok("forget", forgotten.job_id)
    forgotten.says("no longer watched")
    (site.directory / "go").touch()
    assert forgotten.finish() == UNWATCHED
    assert site.call("run", "--max-peak", "20M", "--report", "r.json", *hog("-r 30 -m 50 -x")).returncode == LEAKED
    assert json.loads((site.directory / "r.json").read_text())["gate"]["verdict"] == "leaked"
