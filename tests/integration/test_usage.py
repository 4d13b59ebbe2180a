"""`usage`, and the filters of `list`."""

import csv
import io
import os
import time

import pytest
from harness import LEAKBRAKE, MIB, as_nobody, hog, needs_root, python, until
from histories import add_copies

GIB_HOUR = 3600 << 30
# It spends a quarter of its time at 400 MiB, which a series that is thinned to extremes would not show.
SPIKY = """
    import time
    def resident():
        return int(open("/proc/self/smaps_rollup").read().split("Pss_Anon:")[1].split()[0]) << 10
    total, last = 0, time.monotonic()
    for mib in (100, 400, 100, 100):
        kept = []
        for _ in range(60):  # in parts, since the time that filling takes must not count at the full size
            kept += [b"x" * (50 << 20)] if 50 * len(kept) < mib else []
            time.sleep(0.1)
            before, last = last, time.monotonic()
            total += resident() * (last - before)
    print(total)
"""


def rows(site, *flags, **options):
    return {row["key"]: row for row in site.json("usage", *flags, **options)}


def sleeper(mib, seconds):
    return python(f"import time; kept = b'x' * ({mib} << 20); time.sleep({seconds})")


@pytest.mark.long
def test_hours_are_added_up_while_the_job_runs(site):
    run = site.run("--limit 2G", python(SPIKY))
    running = until(lambda: run.job_id and site.json("usage")[0]["used_gib_hours"])
    assert run.finish() == 0
    [row] = site.json("usage")
    assert running < row["used_gib_hours"] == pytest.approx(float(run.out) / GIB_HOUR, rel=0.05)
    assert row["limit_gib_hours"] == pytest.approx(2 * site.show(run.job_id)["elapsed_s"] / 3600, rel=0.03)
    assert row["asks_too_much"] and "asks for far more than it uses" in site.ok("usage")


def test_totals_go_by_name_or_label_and_outlast_their_jobs(bare):
    bare.start_configured("[history]; keep_jobs = 1", "--state-dir", "state")
    formula = '=1+1,"x"'
    runs = [
        bare.run(f"--name {formula} --label team=a --limit 50M", sleeper(100, 100)),
        bare.run("--name b --label team=a", python("bytearray(1 << 50)")),
        bare.run("--name b", sleeper(50, 1), env={**bare.env, "SLURM_MEM_PER_NODE": "4096"}),
    ]
    assert [run.finish() for run in runs] == [124, 1, 0]
    until(lambda: len(bare.json("list", "--all")) == 1, "the pruning")
    teams = rows(bare, "--by", "label:team")
    assert {key: (row["jobs"], row["out_of_memory"]) for key, row in teams.items()} == {"a": (2, 2), None: (1, 0)}
    assert teams[None]["limit_gib_hours"] > 40 * teams[None]["used_gib_hours"] > 0
    table = list(csv.DictReader(io.StringIO(bare.ok("usage", "--by", "name", "--csv"))))
    assert {row["key"]: row["jobs"] for row in table} == {f"'{formula}": "1", "b": "2"}
    assert bare.json("usage", "--since", time.strftime("%Y-%m-%d", time.localtime(time.time() + 2 * 86400))) == []
    for flags in ("--by host", "--by label:", "--since 2026", "--since 1/2/2026", "--csv --json"):
        assert bare.call("usage", *flags.split()).returncode == 2


def test_a_job_inside_another_counts_once(site):
    run = site.run("--name outer", [LEAKBRAKE, "run", "--name", "inner", "--", *sleeper(200, 3)])
    assert run.finish() == 0
    used = {key: row["used_gib_hours"] for key, row in rows(site, "--by", "name").items()}
    assert used["outer"] < 0.4 * used["inner"]
    assert sum(used.values()) == pytest.approx(site.show("outer")["byte_seconds"] / GIB_HOUR, rel=0.01)


def test_a_period_has_only_its_own_jobs_and_many_names_are_summed_up(site):
    run = site.run("", sleeper(20, 1))
    assert run.finish() == 0
    add_copies(site.directory / "state/jobs.db", run.job_id, 30, os.getuid(), days_ago=30.5, gap_s=86400)
    assert site.json("usage")[0]["jobs"] == 31 and site.json("usage", "--since", "7d")[0]["jobs"] == 7
    assert len(site.json("list", "--since", "7d")) == 7


@needs_root
def test_users_see_their_own_and_root_sees_all(site):
    nobody = as_nobody(site)
    site.run("", sleeper(1, 0)).finish()
    site.run("", ["true"], **nobody).finish()
    assert (set(rows(site)), set(rows(site, **nobody))) == ({"root", "nobody"}, {"nobody"})
    assert [job["user"] for job in site.json("list", "--user", "nobody")] == ["nobody"]
    mine, theirs = (job["id"] for job in site.json("list"))
    for words in (["size", mine], ["compare", mine, theirs]):
        assert site.call(*words, **nobody).returncode == 1


def test_a_list_is_filtered_and_sorted_and_tells_trials_apart(site):
    trials = [("--label lr=0.1", "-b 30"), ("--label lr=0.2", "-b 60"), ("--label lr=0.2", "-b 10")]
    ids = [site.run(f"--label sweep=7 {label}", hog(options)).job_id for label, options in trials]
    site.wait_for(ids[1], lambda job: job["peak_bytes"] > 60 * MIB)
    site.wait_for(ids[0], lambda job: job["peak_bytes"] > 30 * MIB)
    assert [job["id"] for job in site.json("list", "--sort", "peak")] == [ids[1], ids[0], ids[2]]
    assert [job["id"] for job in site.json("list", "--label", "lr=0.2", "--label", "sweep=7")] == ids[1:]
    lines = [line.split()[-2:] for line in site.ok("list").splitlines()]
    assert lines == [["DIFFERS", "NAME"], ["lr=0.1,-b=30", "hog"], ["lr=0.2,-b=60", "hog"], ["lr=0.2,-b=10", "hog"]]
    assert "No job matches" in site.ok("list", "--label", "lr=3")
    assert "is not one of" in site.call("list", "--sort", "colour").stderr
