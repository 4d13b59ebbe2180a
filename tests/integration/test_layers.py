"""The linter that keeps the layers one-way."""

import subprocess
import sys

import pytest
from harness import SOURCE


@pytest.mark.parametrize(
    ("includes", "fault"),
    [
        ({"policy/a.c": "detect/b", "detect/b.h": "base/c"}, ""),
        ({"detect/a.c": "policy/b"}, "detect may not include policy/b.h"),
        ({"guard/a.c": "guard/b", "guard/b.h": "guard/a"}, "a cycle: guard/"),
        ({"other/a.c": "base/b"}, "other is not in the table"),
    ],
)
def test_it_fails_on_what_breaks_the_layers(tmp_path, includes, fault):
    for name, other in includes.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f'#include "{other}.h"\n')
    command = [sys.executable, SOURCE / "scripts/check-layers", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == bool(fault) and fault in done.stderr
