"""The ways to the program and to its daemon."""

from __future__ import annotations

import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

PATIENCE_S = 30


class Error(RuntimeError):
    """The daemon cannot be reached, or has refused."""


def program() -> str:
    here = Path(__file__).resolve().parent
    beside = [here / "bin", here / "../bin", here / "../../../../bin", Path(sysconfig.get_path("scripts"))]
    found = os.environ.get("LEAKBRAKE_PROGRAM") or shutil.which(
        "leakbrake", path=os.pathsep.join([*map(str, beside), os.environ.get("PATH", "")])
    )
    if not found:
        raise Error("the program leakbrake is not installed beside this module, nor on PATH")
    return found


def command(*arguments: str, keeps_stderr: bool = False) -> Any:
    """What a subcommand prints with --json. A wrong call is a ValueError."""
    try:
        done = subprocess.run(
            [program(), arguments[0], "--json", *arguments[1:]],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if keeps_stderr else subprocess.PIPE,
            text=True,
            check=False,
        )
    except OSError as error:
        raise Error(f"leakbrake cannot be run: {error}") from None
    if done.returncode != 0:
        cause = (done.stderr or "leakbrake has printed the cause on standard error").strip().removeprefix("leakbrake: ")
        raise (ValueError if done.returncode == 2 else Error)(cause)
    return json.loads(done.stdout)


def usage(subcommand: str) -> str:
    return subprocess.run([program(), subcommand, "--help"], stdout=subprocess.PIPE, text=True, check=False).stdout


def check_flags(subcommand: str, flags: list[str]) -> None:
    """Raises the ValueError of a wrong option, whether or not there is a daemon: the call fails later, on its PID."""
    try:
        command(subcommand, *flags, "-")
    except ValueError as error:
        if "is not a PID" not in str(error):
            raise


def request(path_of_socket: str, method: str, path: str, body: Any = None, patience_s: float = PATIENCE_S) -> Any:
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)
    try:
        connection.sock.settimeout(patience_s)
        connection.sock.connect(path_of_socket)
        connection.request(method, path, None if body is None else json.dumps(body))
        reply = connection.getresponse()
        text = reply.read().decode()
    except (OSError, http.client.HTTPException) as error:
        raise Error(f"the daemon did not answer: {error}") from None
    finally:
        connection.close()
    if reply.status >= 400:
        raise (ValueError if reply.status == 400 else Error)(json.loads(text)["error"]["message"])
    return json.loads(text) if text.startswith("{") else text


def start_probe(variables: dict[str, str]) -> None:
    """Here, and through the environment in the Pythons that we start."""
    os.environ.update(variables)
    if "leakbrake_probe" in sys.modules or "LEAKBRAKE_PROBE_SOCKET" not in variables:
        return
    directory = variables["PYTHONPATH"].split(os.pathsep)[0]
    sys.path.append(directory)
    try:
        __import__("leakbrake_probe").start()
    finally:
        sys.path.remove(directory)
