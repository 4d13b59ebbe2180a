"""The source build on a system that has libprocps and no libproc2."""

import re
import shutil
import subprocess
from pathlib import Path

from guest import Guest
from harness import BUILD, NOBODY, PATIENCE

RACE = """
#include <pthread.h>
#include <string.h>
#include <unistd.h>
#include "proc/process_list.h"

static void *take(UNUSED void *context) {
    for (int round = 0; round < 100; round++) {
        AUTO_FREE ProcessList *list = must(process_list_take());
        const ListedProcess *self = process_list_find(list, getpid());
        if (!self || self->parent != getppid() || self->uid != getuid() || self->held < 64 << 20 ||
            self->held > 128 << 20 || !self->start_ticks || strcmp(self->name, "race") != 0)
            abort();
    }
    return NULL;
}

int main(void) {
    memset(must(malloc(64 << 20)), 1, 64 << 20);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, take, NULL);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
}
"""


def test_it_builds_and_passes_tests_with_libprocps(bare):
    guest = Guest(bare, "debian11-build")
    (tarball,) = BUILD.glob("leakbrake-*.tar.gz")
    subprocess.run(["tar", "-xf", tarball, "-C", guest.home, "--strip-components=1"], check=True)
    dygraphs = Path(re.search("^DYGRAPHS = (.*)", (BUILD / "Makefile").read_text(), re.MULTILINE)[1])
    for path in dygraphs.glob("dygraph.min.*"):
        shutil.copy(path, guest.home)
    (guest.home / "race.c").write_text(RACE)
    subprocess.run(["chown", "-R", str(NOBODY), guest.home], check=True)

    guest.env["TESTFLAGS"] = "-k 'count_once or double_fork or jobs_nest or fork_loop or first_process_has_gone'"
    options = [f"--with-dygraphs={guest.home}", "CFLAGS=-O0"]
    assert re.search(r"\d+ passed", guest.ok("./bootstrap", "check", *options, patience=10 * PATIENCE))
    assert "libprocps.so" in guest.ok("ldd", "build/leakbraked")

    guest.ok("gcc", "-pthread", "-Isrc", "-o", "race", "race.c", "build/libleakbrake.a", "-lprocps")
    guest.ok("./race")
