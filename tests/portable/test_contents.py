"""What the tarball and the wheel hold."""

import email
import platform
import re
import subprocess
from pathlib import Path

import pytest
from guest import artefact
from harness import BUILD, SOURCE

GLIBC = re.compile(r"ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util)\.so\.\d+")


def output(*command):
    return subprocess.check_output(command, text=True, env={"PATH": "/usr/bin:/bin"})


@pytest.fixture(scope="module")
def environments():
    return Path(subprocess.check_output([SOURCE / "packaging/environments"], text=True).strip())


@pytest.fixture(scope="module")
def wheel(tmp_path_factory, environments):
    """Unpacking fails on a file that is not in RECORD, or has another hash there."""
    directory = tmp_path_factory.mktemp("wheel")
    output(environments / "tools/bin/python", "-m", "wheel", "unpack", "--dest", directory, artefact(".whl"))
    return next(directory.iterdir())


@pytest.fixture(scope="module", params=["tarball", "wheel"])
def tree(request, tmp_path_factory):
    if request.param == "wheel":
        return request.getfixturevalue("wheel")
    directory = tmp_path_factory.mktemp("tarball")
    output("tar", "-xf", artefact(".tar.gz"), "-C", directory)
    return directory


def files(tree):
    return [path for path in tree.rglob("*") if path.is_file()]


def binaries(tree):
    found = {path.name: path for path in files(tree) if path.read_bytes().startswith(b"\x7fELF")}
    assert {"leakbrake", "leakbraked", "recorder.so", "libsystemd.so.0", "libcurl.so.4"} <= found.keys()
    return found


def test_nothing_needs_a_symbol_newer_than_glibc_2_28(tree):
    for name, path in binaries(tree).items():
        versions = re.findall(r"Name: GLIBC_(\S+)", output("readelf", "--version-info", path))
        assert versions, name
        for version in versions:
            assert re.fullmatch(r"[\d.]+", version) and [*map(int, version.split("."))] <= [2, 28], name


def test_nothing_needs_a_library_from_outside_but_glibcs(tree):
    bundled = binaries(tree)
    for name, path in bundled.items():
        dynamic = output("readelf", "--dynamic", path)
        needed = re.findall(r"Shared library: \[(.*)\]", dynamic)
        assert needed and [each for each in needed if each not in bundled and not GLIBC.fullmatch(each)] == [], name
        assert re.findall(r"Library (r\w*path): \[\$ORIGIN[^:]*\]", dynamic) == ["rpath"], name


def test_everything_bundled_has_its_licence(tree):
    (index,) = tree.rglob("licenses/INDEX")
    entries = [email.message_from_string(part) for part in index.read_text().split("\n\n") if part.startswith("Name:")]
    others = binaries(tree).keys() - {"recorder.so", "preload.so"}
    assert {name for entry in entries for name in entry["Files"].split()} == others
    assert "dygraphs" in [entry["Name"] for entry in entries]
    for entry in entries:
        texts = [path for path in files(index.parent / entry["Name"]) if path.name != "recipe.tar.xz"]
        assert any(re.search(rb"(?i)copyright", path.read_bytes()) for path in texts), entry["Name"]
        assert entry["Source"] and "{" not in entry["Source"], entry["Name"]
    assert (index.parent / "LICENSE").read_text() == (SOURCE / "LICENSE").read_text()
    assert {"GPL-3", "LGPL-2.1", "LGPL-3"} <= {path.name for path in files(index.parent / "gnu")}


def test_no_path_of_the_build_is_left(tree, environments):
    for path in files(tree):
        content = path.read_bytes()
        assert f"{BUILD}/portable".encode() not in content and bytes(environments) not in content, path


def test_the_probe_and_the_module_are_whole(tree):
    shipped = [path.as_posix() for path in files(tree)]
    for base in (SOURCE / "src/probe", SOURCE / "src/python"):
        wanted = [f"/{path.relative_to(base)}" for path in base.rglob("*.py")]
        assert wanted and [name for name in wanted if not any(path.endswith(name) for path in shipped)] == []


def test_the_wheels_metadata_is_valid(wheel, environments):
    (info,) = wheel.glob("*.dist-info")
    check = "import sys, packaging.metadata as m; print(m.Metadata.from_email(open(sys.argv[1], 'rb').read()).version)"
    version = output(environments / "tools/bin/python", "-c", check, info / "METADATA").strip()
    tag = f"py3-none-manylinux_2_28_{platform.machine()}"
    assert artefact(".whl").name == f"leakbrake-{version}-{tag}.whl"
    assert email.message_from_string((info / "WHEEL").read_text()).get_all("Tag") == [tag]
