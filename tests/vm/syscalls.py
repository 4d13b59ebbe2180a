"""Has another process make one system call, under its own capabilities and filter. For x86-64."""

import ctypes
import errno
import os
from pathlib import Path

LIBC = ctypes.CDLL(None, use_errno=True)
LIBC.ptrace.argtypes = [ctypes.c_long] * 4
SINGLESTEP, GETREGS, SETREGS, DETACH, SEIZE, INTERRUPT = 9, 12, 13, 17, 0x4206, 0x4207
RAX, ORIG_RAX, RIP, RSP, ARGUMENTS = 10, 15, 16, 19, (14, 13, 12, 7, 9, 8)
NUMBERS = {"open": 2, "close": 3, "socket": 41, "execve": 59, "kill": 62, "ptrace": 101, "process_vm_writev": 311}
WAIT_FOR_ALL = 0x40000000


def ptrace(request, pid, data=0):
    assert LIBC.ptrace(request, pid, 0, data) == 0, os.strerror(ctypes.get_errno())


def call(pid, name, *arguments):
    """Returns the result, or the error's name. An argument in bytes is passed as a pointer."""
    saved = (ctypes.c_long * 27)()
    ptrace(SEIZE, pid)
    ptrace(INTERRUPT, pid)
    os.waitpid(pid, WAIT_FOR_ALL)
    ptrace(GETREGS, pid, ctypes.addressof(saved))
    try:
        with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
            code = next(int(line.split("-")[0], 16) for line in maps if line.endswith("[vdso]"))
            registers = (ctypes.c_long * 27)(*saved)
            registers[RIP] = code + os.pread(memory.fileno(), 8192, code).index(b"\x0f\x05")
            registers[RAX], registers[ORIG_RAX] = NUMBERS[name], -1
            for register, argument in zip(ARGUMENTS, [*arguments, *[0] * 6]):
                if isinstance(argument, bytes):
                    os.pwrite(memory.fileno(), argument + b"\0", saved[RSP] - 1024)
                registers[register] = saved[RSP] - 1024 if isinstance(argument, bytes) else argument
        ptrace(SETREGS, pid, ctypes.addressof(registers))
        ptrace(SINGLESTEP, pid)
        os.waitpid(pid, WAIT_FOR_ALL)
        ptrace(GETREGS, pid, ctypes.addressof(registers))
    finally:
        ptrace(SETREGS, pid, ctypes.addressof(saved))
        ptrace(DETACH, pid)
    return errno.errorcode[-registers[RAX]] if registers[RAX] < 0 else registers[RAX]


def can(pid, name, *arguments):
    """Whether the call gets past every check of rights."""
    result = call(pid, name, *arguments)
    if name in ("open", "socket") and isinstance(result, int):
        call(pid, "close", result)
    return result not in ("EPERM", "EACCES")
