"""The manual against the programs."""

import re
import shlex
import subprocess
import sys

import pytest
from harness import LEAKBRAKE, SOURCE

PAGES = [SOURCE / "README.md", *sorted((SOURCE / "docs").glob("*.md"))]


def output(*command):
    return subprocess.check_output(command, text=True)


def test_the_list_of_options_is_that_of_the_help():
    assert (SOURCE / "docs/options.md").read_text() == output(
        sys.executable, SOURCE / "scripts/list-options", LEAKBRAKE
    )


def test_every_command_is_described_and_every_option_that_is_shown_exists():
    commands = re.findall(r"^  ([a-z]+)  ", output(LEAKBRAKE, "--help"), re.MULTILINE)
    helps = {command: output(LEAKBRAKE, command, "--help") for command in commands}
    assert [name for name in commands if f"`{name}" not in (SOURCE / "docs/commands.md").read_text()] == []
    for page in PAGES:
        for command, rest in re.findall(rf"leakbrake ({'|'.join(commands)}) ([^`|&#\n]*)", page.read_text()):
            for option in re.findall(r"--[a-z][a-z-]+", rest.partition(" -- ")[0]):
                assert f"  {option} " in helps[command], f"{page.name}: {command} {option}"


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {path}#{anchor}"


@pytest.mark.long
def test_the_commands_of_the_readme_work(quick):
    """Its two commands for setting up are what CI itself runs."""
    text = (SOURCE / "README.md").read_text()
    (quick.directory / "train.py").write_text(
        "import time\nvectors = []\nfor step in range(10**6):\n    vectors.append(b'x' * 200_000)\n    time.sleep(0.02)"
    )

    def words(line):
        return [sys.executable if word == "python" else word for word in shlex.split(line)[1:]]

    run = quick.start(LEAKBRAKE, *words(re.search(r"^\$ (leakbrake run .*)", text, re.MULTILINE)[1]))
    run.says(r"train.py is leaking .* per step \(.*\)\. It reaches its limit of 2 GiB in .* \(\d+ to \d+ min\)\.\n")
    run.says(r"train.py:4   vectors.append(.*\n)*.*`vectors` gains")
    questions = re.findall(r"\| `(leakbrake [^`]*[^.])` \|", text)
    assert len(questions) >= 4
    for line in questions:
        assert (
            "train.py" in quick.ok(*words(line.replace("3847", str(quick.show("train.py")["pid"])))) or "usage" in line
        )
    quick.ok("stop", "train.py")
    assert run.finish() == 124 and run.err.count("is leaking") == 1 and "window" not in run.err


def test_in_a_pipe_an_alert_starts_a_line_of_its_own(site):
    script = f'"$0" run --limit 30M -- {sys.executable} -uc "$1" 2>&1 | cat'
    code = "import time; print('\\r37%|###', end=''); kept = b'x' * (40 << 20); time.sleep(100)"
    site.start("sh", "-c", script, LEAKBRAKE, code).says(r"37%\|###\nleakbrake: ")
