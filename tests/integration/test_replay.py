"""The corpus, the simulations, and tables as other programs save them."""

import csv
import datetime
import json
import random
import re
import statistics
import subprocess
import sys

import pytest
from harness import BUILD, CORPUS, LEAKBRAKE, SOURCE, hog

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
        assert error and int(error[1]) <= 20, last  # the figure in docs/measurements.md


@pytest.mark.parametrize(("kind", "amount"), [("healthy", "60"), ("leaks", "30")])
def test_simulated_jobs(kind, amount):
    subprocess.run([SOURCE / "tests/simulate/run", BUILD / "tests/simulate/simulate", kind, amount, "1"], check=True)


def test_the_time_left_is_near_and_its_range_holds_the_truth(bare):
    errors, covered = [], []
    for folder in (CORPUS, CORPUS / "second"):
        for label in csv.DictReader((folder / "labels.csv").read_text().splitlines()):
            if label["class"] != "leak":
                continue
            text = (folder / "traces" / f"{label['name']}.csv").read_text()
            peak = max(csv.DictReader(text.splitlines()), key=lambda row: int(row["mem_kb"]))
            onset, end = float(label["onset_s"]), float(peak["t"])
            rows = [row for row in answers(bare, text, "--limit", f"{peak['mem_kb']}K") if onset < row["t"] < end]
            told = [row for row in rows if row["eta_s"] is not None and row["t"] < end - (end - onset) / 10]
            covered.append(statistics.mean(row["eta_low_s"] <= end - row["t"] <= row["eta_high_s"] for row in told))
            midway = next(row for row in rows if row["t"] >= (onset + end) / 2)
            errors += [abs((midway["eta_s"] or 0) / (end - midway["t"]) - 1)] * (folder == CORPUS)
    assert statistics.median(errors) <= 0.08 and statistics.mean(covered) >= 0.8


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
    "three decimals": (table("t,mem_kb", lambda t, kb: f"{t:.3f},{kb:.3f}"), []),
    "grouped with points": (table("t;mem_kb", lambda t, kb: f"{t};{kb:_}".replace(".", ",").replace("_", ".")), []),
    "blanks, with a lone # and units": (
        table("# when  used (KiB)", lambda t, kb: f"{clock(t, '%Y-%m-%d %H:%M:%S.%f')} {kb}"),
        ["--time-column", "when", "--mem-column", "used"],
    ),
    "day first, over midnight": (
        table("t,mem_kb", lambda t, kb: f"{clock(t + 86400, '%d/%m/%Y %H:%M:%S.%f')},{kb}"),
        [],
    ),
    "nvidia-smi, with no options": (
        table("timestamp, memory.used [MiB]", lambda t, kb: f"{clock(t, '%Y/%m/%d %H:%M:%S.%f')}, {kb / 1024}"),
        [],
    ),
    "mprof": (table("CMDLINE python train.py", lambda t, kb: f"MEM {kb / 1024:.6f} {t + 1.7e9:.4f}"), []),
    "psrecord": (
        table(
            "# Elapsed time   CPU (%)     Real (MB)   Virtual (MB)",
            lambda t, kb: f"{t:12.3f} {99:12.3f} {kb / 1024:12.3f} {9999:12.3f}",
        ),
        [],
    ),
    "psrecord's CSV": (
        table("elapsed_time,nproc,cpu,mem_real,mem_virtual", lambda t, kb: f"{t},1,9,{kb / 1024},0"),
        [],
    ),
    "pidstat, in 12 hours": (
        table(
            "Linux 6.1.0 (gpu1) \t01/31/2026 \t_x86_64_\t(2 CPU)\n\n11:58:59 PM UID PID minflt/s VSZ RSS %MEM Command",
            lambda t, kb: f"{clock(t, '%I:%M:%S.%f %p')} 1000 891 1,00 9999999 {kb} 0,16 python train.py",
        )
        + "Average: 1000 891 1,00 9999999 5 0,16 python train.py\n",
        [],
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
        ("timestamp, memory.used [MiB]\n0.0, 1\n0.002, 9\n1.0, 1\n", [], "several GPUs"),
        ('t,mem_mib\n0,"1,234"\n1,"1,235"\n', ["--mem-column", "mem_mib"], "--decimal-mark"),
        ("wall clock t size mem_kb x\n1 2 3 4 5\n", [], "no title may have a blank"),
        ("1:00:00 UID PID minflt/s RSS\n1:00:01 0 7 1 50\n1:00:01 0 8 1 60\n", [], "--where PID=7"),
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


def peak_of(site, content, *flags):
    done = replay(site, content, *flags)
    assert done.returncode == 0, done.stderr
    return re.search(r"peak (.*?)\. At", done.stdout)[1]


@pytest.mark.parametrize(
    ("cells", "flags", "peak"),
    [
        ('995 "1,000" "1,495"', [], "1.46 GiB"),
        ('995 "1,001" "1,495"', [], "1.46 GiB"),
        ('"1,495" "1,001" 995', [], "1.46 GiB"),
        ('"1,495" "1,001.5"', [], "1.46 GiB"),
        ('"1,495" "1,5"', [], "1.5 MiB"),
        ("1.495 1.5", [], "1.5 MiB"),
        ("210.125 210.375", [], "210 MiB"),
        ('"1,495" "1,001"', ["--decimal-mark", "."], "1.46 GiB"),
    ],
)
def test_a_number_is_read_in_the_light_of_its_column(bare, cells, flags, peak):
    content = "t,mem_mib\n" + "".join(f"{t},{cell}\n" for t, cell in enumerate(cells.split()))
    assert peak_of(bare, content, "--mem-column", "mem_mib", *flags) == peak
    piped = bare.ok("replay", "--mem-column", "mem_mib", *flags, "-", input=content)
    assert f"{len(cells.split())} samples, peak {peak}" in piped


@pytest.mark.parametrize("flags", ["-r", "-h -r", "-H -h -r -u", "-r -u", "-r -t", "--human -r -l"])
def test_pidstats_own_output_needs_no_options(bare, flags):
    job = bare.start(*hog("-b 210"))
    log = output("pidstat", *flags.split(), "-p", job.ready_pid, 1, 2)
    assert re.fullmatch(r"21[0-3] MiB", peak_of(bare, log)) and len(answers(bare, log)) == 2


def test_sar_needs_no_options_and_vmstat_a_column(bare):
    assert len(answers(bare, output("sar", "-r", "-u", 1, 2))) == 2
    log = output("vmstat", "-t", 1, 2)
    assert "vmstat logs the memory that is free" in replay(bare, log).stderr
    assert len(answers(bare, log, "--mem-column", "cache", "--mem-unit", "KiB")) == 2


def test_a_slow_leak_is_found_under_the_noise_of_a_server(bare):
    """For two days, with dips between requests, spikes, and a level that moves about."""

    def verdicts(mib_per_hour):
        chance, level, rows = random.Random(1), 0, []
        for minute in range(3000):
            level = chance.uniform(0, 30) if chance.random() < 0.01 else level
            noise = level - 250 * (chance.random() < 0.2) + 150 * chance.random() * (chance.random() < 0.03)
            rows.append(f"{60 * minute},{(2000 + mib_per_hour * minute / 60 + noise) * 1024:.0f}")
        return [row["verdict"] for row in answers(bare, "\n".join(["t,mem_kb", *rows]), "--limit", "64G")]

    assert set(verdicts(4)[1500:]) == {"leak"} and "leak" not in verdicts(0)
