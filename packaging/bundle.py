"""Turns an installed tree into a tarball and a wheel that carry their libraries, and the licences of those."""

from __future__ import annotations

import argparse
import json
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

import yaml

GLIBC = (2, 28)
GLIBC_LIBRARY = re.compile(r"ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util)\.so\.\d+")
PROGRAMS = ("leakbrake", "leakbraked")
# Not lib/, which `pip install --target` drops.
LIBRARIES = "libexec/leakbrake"
# Some packages have only the GPL, or a note, where their library is under the LGPL.
GNU_LICENCES = [Path("/usr/share/common-licenses", name) for name in ("GPL-2", "GPL-3", "LGPL-2", "LGPL-2.1", "LGPL-3")]
INDEX = """\
leakbrake is under the MIT licence: see LICENSE. It comes with the following, each with a directory of its name here.
The GNU licences that they refer to are in gnu/.

The libraries are the builds of conda-forge or of the distribution, less their debugging symbols, and with other search
paths and another prefix. conda-forge's recipe for each, with its patches, is in its directory. You can put a build
of your own in the place of any file in {libraries}. libiberty exists only as a static library: to replace it, build
leakbrake from its source.
"""


@dataclass
class Component:
    """Somebody else's work that is shipped."""

    name: str
    version: str
    licence: str
    source: str
    texts: dict[str, bytes]
    recipe: Path | None = None


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env={"LC_ALL": "C"}).stdout


class Tools:
    def __init__(self, directory: Path) -> None:
        self.patchelf = directory / "patchelf"
        self.readelf = directory / f"{platform.machine()}-conda-linux-gnu-readelf"
        self.strip = directory / f"{platform.machine()}-conda-linux-gnu-strip"

    def needed(self, file: Path) -> list[str]:
        names = output_of(self.patchelf, "--print-needed", file).split()
        return [name for name in names if not GLIBC_LIBRARY.fullmatch(name)]

    def relocate(self, file: Path, search_path: str) -> None:
        """RPATH, because unlike RUNPATH it comes before LD_LIBRARY_PATH, where clusters put their own OpenSSL."""
        file.chmod(0o755)
        output_of(self.strip, "--strip-unneeded", file)
        output_of(self.patchelf, "--force-rpath", "--set-rpath", search_path, file)

    def check_glibc(self, file: Path) -> None:
        for version in re.findall(r"Name: GLIBC_(\S+)", output_of(self.readelf, "--version-info", file)):
            if not version[0].isdigit() or tuple(map(int, version.split("."))) > GLIBC:
                sys.exit(f"{file.name} needs GLIBC_{version}")


def bundle_libraries(tree: Path, directories: list[Path], tools: Tools) -> list[Path]:
    """Copies in all that the programs need but glibc, and returns the originals."""
    for loaded in (tree / LIBRARIES / name for name in ("recorder.so", "preload.so")):
        if needed := tools.needed(loaded):
            sys.exit(f"{loaded.name} needs {needed}, and a job may have only glibc")
        tools.check_glibc(loaded)
        tools.relocate(loaded, "$ORIGIN")
    originals = []
    files = [tree / "bin" / name for name in PROGRAMS]
    for file in files:  # it grows
        for name in tools.needed(file):
            copy = tree / LIBRARIES / name
            if copy.exists():
                continue
            original = next((place / name for place in directories if (place / name).exists()), None)
            if not original:
                sys.exit(f"{file.name} needs {name}, which is in no environment")
            shutil.copyfile(original, copy)
            originals.append(original)
            files.append(copy)
        tools.relocate(file, f"$ORIGIN/../{LIBRARIES}" if file.name in PROGRAMS else "$ORIGIN")
        tools.check_glibc(file)
    return originals


def source_address(recipe: Path) -> str:
    rendered = recipe / "rendered_recipe.yaml"
    if rendered.exists():
        source = yaml.load(rendered.read_text(), yaml.BaseLoader)["recipe"]["source"]
    else:
        source = yaml.load((recipe / "meta.yaml").read_text(), yaml.BaseLoader)["source"]
    address = (source[0] if isinstance(source, list) else source)["url"]
    return str(address[0] if isinstance(address, list) else address)


def conda_component(library: Path) -> Component:
    prefix = library.parent.parent
    records = (json.loads(path.read_text()) for path in (prefix / "conda-meta").glob("*.json"))
    record = next(record for record in records if f"lib/{library.name}" in record["files"])
    package = Path(record["extracted_package_dir"])
    found = [*package.glob("info/licenses/**/*"), *package.glob("share/licenses/**/*")]
    texts = {path.name: path.read_bytes() for path in found if path.is_file()}
    if record["license"] == "blessing":  # SQLite has no such file; its header starts with the words
        texts["BLESSING"] = (prefix / "include/sqlite3.h").read_bytes().partition(b"*****")[0]
    recipe = package / "info/recipe"
    version = f"{record['version']} ({record['build']})"
    return Component(record["name"], version, record["license"], source_address(recipe), texts, recipe)


def debian_component(file: Path, name: str, licence: str) -> Component:
    package = output_of("/usr/bin/dpkg-query", "--search", file.resolve()).partition(":")[0]
    version = output_of("/usr/bin/dpkg-query", "--show", "--showformat=${Version}\n", package).split()[0]
    texts = {"copyright": Path("/usr/share/doc", package, "copyright").read_bytes()}
    return Component(name, version, licence, f"apt-get source {package}={version}", texts)


def dygraphs_component(directory: Path) -> Component:
    package = directory.parent
    if not (package / "package.json").exists():
        return debian_component(directory / "dygraph.min.js", "dygraphs", "MIT")
    version = json.loads((package / "package.json").read_text())["version"]
    texts = {"LICENSE.txt": (package / "LICENSE.txt").read_bytes()}
    return Component("dygraphs", version, "MIT", f"npm pack dygraphs@{version}", texts)


def write_licences(directory: Path, parts: list[tuple[str, Component]], own: Path) -> None:
    """`parts` has each shipped file with each component in it."""
    (directory / "gnu").mkdir(parents=True)
    shutil.copyfile(own, directory / "LICENSE")
    for path in GNU_LICENCES:
        shutil.copyfile(path, directory / "gnu" / path.name)
    index = INDEX.format(libraries=LIBRARIES)
    for name, component in sorted({component.name: component for _, component in parts}.items()):
        if not component.texts:
            sys.exit(f"the package of {name} has no licence")
        (directory / name).mkdir()
        for file, text in component.texts.items():
            (directory / name / file).write_bytes(text)
        if component.recipe:
            with tarfile.open(directory / name / "recipe.tar.xz", "w:xz") as archive:
                archive.add(component.recipe, "recipe", filter=without_owner)
        files = " ".join(sorted(file for file, owner in parts if owner.name == name))
        index += f"\nName: {name}\nVersion: {component.version}\nLicence: {component.licence}\n"
        index += f"Source: {component.source}\nFiles: {files}\n"
    (directory / "INDEX").write_text(index)


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    return member


def write_tarball(tree: Path, version: str, output: Path) -> None:
    name = f"leakbrake-{version}-linux-{platform.machine()}"
    with tarfile.open(output / f"{name}.tar.gz", "w:gz", compresslevel=6) as archive:
        archive.add(tree, name, filter=without_owner)


def write_headers(path: Path, headers: list[tuple[str, str]], body: str = "") -> None:
    message = Message()
    for key, value in headers:
        message[key] = value
    path.write_text(f"{message.as_string()}{body}", encoding="utf-8")


def write_wheel(tree: Path, version: str, output: Path) -> None:
    """The programs are the wheel's scripts, and the rest keeps its place beside them, so they need no wrapper."""
    with tempfile.TemporaryDirectory(dir=output) as name:
        root = Path(name)
        data, info = root / f"leakbrake-{version}.data", root / f"leakbrake-{version}.dist-info"
        shutil.copytree(tree / "bin", data / "scripts")
        shutil.copytree(tree / LIBRARIES, data / "data" / LIBRARIES)
        shutil.copytree(tree / "share/leakbrake", data / "data/share/leakbrake")
        shutil.move(data / "data/share/leakbrake/python/leakbrake", root)
        shutil.copytree(tree / "share/doc/leakbrake/licenses", info / "licenses")
        licences = sorted(path for path in (info / "licenses").rglob("*") if path.is_file())
        metadata = [
            ("Metadata-Version", "2.4"),
            ("Name", "leakbrake"),
            ("Version", version),
            ("Summary", "Guard against memory leaks in training jobs"),
            ("License", "MIT; the bundled libraries have their own, which licenses/INDEX lists"),
            *(("License-File", str(path.relative_to(info / "licenses"))) for path in licences),
            ("Classifier", "Operating System :: POSIX :: Linux"),
            ("Requires-Python", ">=3.9"),
            ("Description-Content-Type", "text/markdown"),
        ]
        write_headers(info / "METADATA", metadata, (tree / "share/doc/leakbrake/README.md").read_text("utf-8"))
        tag = f"py3-none-manylinux_{GLIBC[0]}_{GLIBC[1]}_{platform.machine()}"
        wheel = [("Wheel-Version", "1.0"), ("Generator", "leakbrake"), ("Root-Is-Purelib", "false"), ("Tag", tag)]
        write_headers(info / "WHEEL", wheel)
        output_of(sys.executable, "-I", "-m", "wheel", "pack", "--dest-dir", output, root)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("environments", "source", "installed", "host-libraries", "dygraphs", "output"):
        parser.add_argument(f"--{option}", type=Path, required=True)
    given = parser.parse_args()
    tree = given.installed
    for units in ("lib", "share/systemd"):  # they name the programs by absolute paths
        shutil.rmtree(tree / units)

    tools = Tools(given.environments / "tools/bin")
    parts = [(program, dygraphs_component(given.dygraphs)) for program in PROGRAMS]
    parts.append(
        ("leakbrake", debian_component(given.host_libraries / "libiberty.a", "libiberty", "LGPL-2.0-or-later"))
    )
    for library in bundle_libraries(tree, [given.host_libraries, given.environments / "libraries/lib"], tools):
        is_inih = library.name.startswith("libinih.")
        component = debian_component(library, "inih", "BSD-3-Clause") if is_inih else conda_component(library)
        parts.append((library.name, component))
    write_licences(tree / "share/doc/leakbrake/licenses", parts, given.source / "LICENSE")

    version = output_of(tree / "bin/leakbrake", "--version").split()[1]
    write_tarball(tree, version, given.output)
    write_wheel(tree, version, given.output)
    for path in sorted(given.output.glob("leakbrake-*")):
        print(f"{path} ({path.stat().st_size / 2**20:.1f} MiB)")


if __name__ == "__main__":
    main()
