"""Installs as users make them, and the files that other programs read."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from harness import BUILD, HOG, LEAKBRAKE, NOBODY, SOURCE, hog

TRAINER = """import time
kept = []
while True:
    kept.append(bytearray(1 << 20))
    time.sleep(0.05)
"""


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("origin", ["tarball", "clone"])
def test_an_install_in_a_users_prefix_outlives_its_source(bare, origin):
    tree = bare.directory / "source"
    if origin == "clone":
        output("git", "clone", "--quiet", f"file://{SOURCE}", tree)
    else:
        tree.mkdir()
        output("tar", "-xf", *BUILD.glob("leakbrake-*.tar.gz"), "-C", tree, "--strip-components=1")
    user = {"env": {**bare.env, "MAKEFLAGS": ""}}
    if os.geteuid() == 0:
        output("chown", "-R", NOBODY, bare.directory)
        user.update(user=NOBODY, group=NOBODY, extra_groups=[])
    output("./bootstrap", "install", f"--prefix={bare.directory}/local", "CFLAGS=-O0", cwd=tree, **user)
    shutil.rmtree(tree)
    (bare.directory / "train.py").write_text(TRAINER)
    run = bare.start(
        "local/bin/leakbrake", "run", "--limit", "150M", "--report", "a.html", sys.executable, "train.py", **user
    )
    assert run.finish() == 124 and "train.py:4   kept.append" in run.err
    assert "Dygraph" in (bare.directory / "a.html").read_text()


def test_promtool_accepts_the_metrics(site):
    site.ok("watch", "--name", 'a"b\\c\nd', "--limit", "1M", "--on-limit", "alert", site.start(*hog("-b 5")).ready_pid)
    metrics = site.http("GET", "/metrics", tcp=True)[1]
    assert "leakbrake_job_alert{" in metrics and output("promtool", "check", "metrics", input=metrics) == ""


def test_the_man_pages_have_every_command_option_and_key():
    pages = {path.name: path.read_text().replace("\\-", "-") for path in (SOURCE / "docs/man").iterdir()}
    for name in pages:
        assert "warning" not in output("man", "--warnings", "-l", SOURCE / "docs/man" / name).split("NAME")[0].lower()
    wanted = {
        "leakbrake.1": re.findall(r"^  ([a-z]+)  ", output(LEAKBRAKE, "--help"), re.MULTILINE)
        + re.findall(r"^  (--[a-z-]+)", output(LEAKBRAKE, "run", "--help"), re.MULTILINE),
        "leakbraked.8": re.findall(r"^  (--[a-z-]+) ", output(f"{LEAKBRAKE}d", "--help"), re.MULTILINE),
        "leakbrake.conf.5": re.findall(r'\{"(\w+)", IN_', (SOURCE / "src/config/configuration.c").read_text()),
    }
    for name, words in wanted.items():
        assert len(words) > 5 and [word for word in words if word not in pages[name]] == []


BASH = """
source "$1/leakbrake"; read -ra COMP_WORDS <<<"$2"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_leakbrake; echo "${COMPREPLY[*]}"
"""
ZSH = """
zmodload zsh/zpty; zpty shell zsh -f
zpty -w shell "fpath=($1 \\$fpath); autoload compinit; compinit -uD; bindkey -e"
zpty -w shell "$2"$'\\t\\x01echo got \\x05 end'
zpty -r -m shell text '*got*end*got*end*'; print -r -- ${text##*got}
"""


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completions(site, shell):
    job = site.run("", [HOG]).job_id
    env = {**site.env, "PATH": f"{BUILD}:{site.env['PATH']}", "TERM": "dumb"}
    for typed, word in [
        ("dash", "dashboard"),
        ("run --gpu", "--gpu-limit"),
        ("set --on-leak th", "throttle"),
        ("show j-", job),
    ]:
        script = BASH if shell == "bash" else ZSH
        assert word in output(
            shell, "-c", script, "-", SOURCE / "etc/completions", f"leakbrake {typed}", env=env, timeout=120
        )
