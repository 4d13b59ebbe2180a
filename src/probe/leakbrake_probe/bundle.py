"""Imports the probe from memory, since a job that is attached to may not see our files, or not for long.

The recorder runs this file by itself, in the probe's thread, and then calls prepare().
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

PACKAGE = "leakbrake_probe"
DIRECTORY = f"/dev/null/leakbrake/{PACKAGE}"  # nobody can put a file there


class Importer:
    def __init__(self, bundle: bytes) -> None:
        parts = bundle.split(b"\0")
        self.sources = {parts[i].decode(): parts[i + 1] for i in range(0, len(parts) - 1, 2)}

    def find_spec(self, name: str, target: object = None) -> "Any":
        short = "__init__" if name == PACKAGE else name.rpartition(".")[2]
        if short not in self.sources:
            return None
        spec = sys.modules["_frozen_importlib"].ModuleSpec(name, self, origin=f"{DIRECTORY}/{short}.py")
        spec.has_location = True
        spec.submodule_search_locations = [DIRECTORY] if name == PACKAGE else None
        return spec

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: "Any") -> None:
        source = self.sources[os.path.basename(module.__file__).removesuffix(".py")]
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))

    def load(self, name: str) -> "Any":
        if name not in sys.modules:
            sys.modules[name] = sys.modules["_frozen_importlib"].module_from_spec(self.find_spec(name))
            try:
                self.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def prepare(bundle: bytes) -> "Callable[[dict[str, Any], bytes], object]":
    """Keeps collections out of this thread, and returns the function that does the rest."""
    importer = Importer(bundle)
    collector = importer.load(f"{PACKAGE}.collector")
    collector.hold()

    def start(functions: "dict[str, Any]", error_path: bytes) -> object:
        try:
            sys.path_importer_cache.setdefault(DIRECTORY, importer)
            if importer.load(PACKAGE).__path__ != [DIRECTORY]:
                os.symlink("it has a probe already", error_path)
                return None
            return importer.load(f"{PACKAGE}.attached").start(functions)
        except Exception as error:
            os.symlink(f"the probe did not start: {error!r:.200}", error_path)
            return None
        finally:
            collector.release()

    return start
