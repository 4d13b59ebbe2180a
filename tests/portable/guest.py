"""An ordinary user's account in one of the roots."""

import functools
import os
import subprocess
from pathlib import Path

from harness import BUILD, NOBODY

HERE = Path(__file__).resolve().parent
PYTHONS = {"debian11": "/usr/bin/python3", "glibc228": "/python/bin/python3"}


def artefact(suffix):
    (path,) = (BUILD / "portable").glob(f"leakbrake-*{suffix}")
    return path


@functools.cache
def root(name):
    assert os.geteuid() == 0, "these tests need root, to make a root file system and to enter it"
    return Path(subprocess.check_output([HERE / "roots", name], text=True).strip())


class Guest:
    def __init__(self, site, name):
        self.site, self.home, self.root, self.python = site, site.directory, root(name), PYTHONS.get(name)
        kept = ("XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "LEAKBRAKE_TEST_SITE", "no_proxy")
        self.env = {"PATH": "/usr/bin:/bin", **{key: site.env[key] for key in kept}}
        os.chown(self.home, NOBODY, NOBODY)

    def add_to_path(self, directory):
        self.env["PATH"] = f"{directory}:{self.env['PATH']}"

    def start(self, *command):
        return self.site.start(HERE / "enter", self.root, self.home, *command, env=self.env)

    def ok(self, *command, **options):
        process = self.start(*command)
        assert process.finish(**options) == 0, process.out + process.err
        return process.out
