"""The corpus, the simulations, and tables as other programs save them."""

import csv
import datetime
import json
import re
import subprocess
import sys

import pytest
from harness import BUILD, CORPUS, LEAKBRAKE, SOURCE

with (CORPUS / "traces" / "torch_loss_sum.csv").open() as file:
    ROWS = [(float(row["t"]), int(row["mem_kb"])) for row in csv.DictReader(file)]
START = datetime.datetime(2026, 1, 31, 23, 59)


def output(*command):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def test_the_corpus_meets_every_target():
    assert "every target met" in output(sys.executable, CORPUS / "score", f"{LEAKBRAKE} replay")


def test_the_second_corpus_meets_every_target_but_the_time_left():
    scores = output(sys.executable, CORPUS / "score", f"{LEAKBRAKE} replay", "--corpus", CORPUS / "second")
    last = scores.splitlines()[-1]
    for miss in last.split(";") if last != "every target met" else ():
        error = re.search(r"eta error (\d+)%", miss)
        assert error and int(error[1]) <= 26, last  # the figure in docs/detection.md


@pytest.mark.parametrize(
    ("kind", "amount", "closing"),
    [("healthy", 60, ": 0 raised an alarm"), ("leaks", 30, ": 0 missed, late or dropped")],
)
def test_simulated_jobs(kind, amount, closing):
    assert closing in output(SOURCE / "tests/simulate/run", BUILD / "tests/simulate/simulate", kind, amount, 1)


def replay(site, content, *flags):
    (site.directory / "table").write_bytes(content.encode() if isinstance(content, str) else content)
    return site.call("replay", "--limit", "1G", *flags, "table")


def answers(site, content, *flags):
    done = replay(site, content, "--json", *flags)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def table(header, row, ending="\n"):
    return ending.join([header, *(row(t, kb) for t, kb in ROWS)]) + ending


def clock(t, form):
    return (START + datetime.timedelta(seconds=t)).strftime(form)


PLAIN = table("t,mem_kb", lambda t, kb: f"{t},{kb}")
NAMED = ["--time-column", "timestamp", "--mem-column", "memory.used"]
FORMS = {
    "bom and crlf": ("\ufeff" + PLAIN.replace("\n", "\r\n"), []),
    "bare cr, no last ending": (PLAIN.replace("\n", "\r").rstrip(), []),
    "utf-16 with tabs": (PLAIN.replace(",", "\t").encode("utf-16"), []),
    "decimal commas": (table("T;Mem_KB", lambda t, kb: f"{t};{kb}".replace(".", ",")), []),
    "quoted and grouped": (table('"t","mem_kb"', lambda t, kb: f'"{t}","{kb:,}"'), []),
    "title and empty rows": ("My run, Tuesday\n,\n\n" + PLAIN.replace("\n1", "\n,\n1"), []),
    "blanks": (table("  t   mem_kb", lambda t, kb: f"{t:8} {kb:10}"), []),
    "epoch seconds": (table("t,mem_kb", lambda t, kb: f"{t + 1.7e9:.2f},{kb}"), []),
    "iso timestamps": (table("t,mem_kb", lambda t, kb: f"{clock(t, '%Y-%m-%dT%H:%M:%S.%f')}+01:00,{kb}"), []),
    "times of day over midnight": (table("t,mem_kb", lambda t, kb: f"{clock(t, '%I:%M:%S.%f %p')},{kb}"), []),
    "nvidia-smi": (
        table("timestamp, memory.used [MiB]", lambda t, kb: f"{clock(t, '%Y/%m/%d %H:%M:%S.%f')}, {kb / 1024} MiB"),
        NAMED,
    ),
    "units by flag": (
        table("timestamp,memory.used", lambda t, kb: f"{t * 1000:.0f},{kb * 1024}"),
        [*NAMED, "--time-unit", "ms", "--mem-unit", "B"],
    ),
    "one of two devices": (
        table("timestamp, index, memory.used [KiB]", lambda t, kb: f"{t}, 0, 5\n{t}, 1, {kb}"),
        [*NAMED, "--where", "index=1"],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_result(bare, form):
    content, flags = FORMS[form]
    expected, got = answers(bare, PLAIN), answers(bare, content, *flags)
    assert expected[-1]["verdict"] == "leak"
    assert [row["verdict"] for row in got] == [row["verdict"] for row in expected]
    assert got[-1]["eta_s"] == pytest.approx(expected[-1]["eta_s"], rel=1e-3)


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("", [], "empty"),
        ("t,mem_kb\n", [], "no sample"),
        ("time,rss\n1,2\n", [], "line 1: no header has the columns 't' and 'mem_kb'"),
        ("t,mem_kb\n0,1\n1,lots\n", [], "line 3: 'lots' in column 'mem_kb'"),
        ("t,mem_kb\n0,-5\n", [], "line 2: '-5'"),
        ("t,mem_kb\n5,1\n\n4,1\n", [], "line 4: the time '4' is earlier"),
        ("t,mem_kb\n0,5,100\n", [], "line 2: 3 cells"),
        ('t,mem_kb\n0,"1\n', [], "line 2: a quote"),
        ("t,mem_kb,mem_kb\n0,1,2\n", [], "two columns"),
        (b"PK\x03\x04\x00\x00", [], "not a text file"),
        ("timestamp,memory.used\n0,1\n", NAMED, "--mem-unit"),
        ("timestamp, index, memory.used [MiB]\n0, 0, 1\n0, 1, 1\n", NAMED, "--where index=0"),
    ],
)
def test_a_bad_table_gets_its_line_and_cause(bare, content, flags, cause):
    done = replay(bare, content, *flags)
    assert done.returncode == 1 and cause in done.stderr


def test_missing_values_are_skipped_and_counted(bare):
    done = replay(bare, "t,mem_kb\n0,10\n1,[N/A]\n2,10\n", "--json")
    assert len(done.stdout.splitlines()) == 2 and "skipped: 1" in done.stderr


def test_a_baseline_of_100_gib_does_not_hide_the_leak(bare):
    raised = answers(bare, table("t,mem_kb", lambda t, kb: f"{t},{kb + (100 << 20)}"), "--limit", "101G")
    assert [row["verdict"] for row in raised] == [row["verdict"] for row in answers(bare, PLAIN)]


def test_it_goes_on_after_an_action_and_draws_a_chart(bare):
    actions = [row["action"] for row in answers(bare, PLAIN, "--on-leak", "terminate", "--checkpoint-signal", "USR1")]
    assert len(actions) == len(ROWS) and [action for action in actions if action] == ["checkpoint", "terminate", "kill"]
    text = replay(bare, PLAIN).stdout
    assert "the floor rose in each of the last" in text and "####" in text
