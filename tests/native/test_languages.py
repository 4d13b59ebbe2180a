"""`run --native` with other compilers, languages and C libraries."""

import os
import shutil

import pytest
from harness import NOBODY, needs_root
from programs import build, cause_of, marks

CACHE, HISTORY = "video::Cache<long>::remember", "history::replay::record"


@pytest.mark.parametrize(
    ("compiler", "source", "flags", "function"),
    [
        ("g++", "cache.cpp", "-O2 -g", CACHE),
        ("g++", "cache.cpp", "-O0 -g", CACHE),
        ("g++", "cache.cpp", "-O2", CACHE),
        ("clang++", "cache.cpp", "-O2 -g", CACHE),
        ("clang", "frames.c", "-O2 -g -no-pie", "decode_frame"),
        ("gcc", "frames.c", "-O2 -g -flto", "decode_frame"),
        ("rustc", "history.rs", "-O -g", HISTORY),
        ("rustc", "history.rs", "-g", HISTORY),
        ("rustc", "history.rs", "-O", HISTORY),
    ],
)
def test_the_users_own_function_is_named(site, compiler, source, flags, function):
    cause = cause_of(site, site.run("--native", [build(site, compiler, source, *flags.split())]))
    assert cause["function"] == function and cause["explained_share"] > 0.7
    assert marks(cause["locations"][:1]) == ["LEAK"] * ("-g" in flags)


def test_musl_runs_as_usual(site):
    run = site.run("--native", [build(site, "musl-gcc", "frames.c", "-O2"), "50"])
    assert run.finish() == 0 and run.out.startswith("ready") and run.err.count("uses musl") == 1


def test_a_sanitizer_runs_as_usual(site):
    program = build(site, "gcc", "frames.c", "-fsanitize=address")
    run = site.run("--native", [program, "50"], env={**site.env, "ASAN_OPTIONS": "detect_leaks=0"})
    assert run.finish() == 0 and run.out.startswith("ready")


@needs_root
def test_setuid_runs_as_usual(site):
    program = site.directory / "id"
    shutil.copy("/usr/bin/id", program)
    os.chown(program, NOBODY, NOBODY)
    program.chmod(0o4755)
    run = site.run("--native", [program, "-ru"])
    assert run.finish() == 0 and run.out == "0\n" and run.err.count("setuid") == 1 and "ld.so" not in run.err
