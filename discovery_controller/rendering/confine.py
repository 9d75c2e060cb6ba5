"""Runs one program with no files but some, no network, and a limit on its memory.

This file is a script, and imports only the standard library. It needs no privilege: Landlock
restricts files and ports, and seccomp refuses sockets. Its argument is a JSON object with
`command`, `readable`, `port`, `memory` and `confined`.
"""

import ctypes
import json
import os
import platform
import resource
import signal
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

# Exit codes that neither Helm nor kustomize uses.
NO_SANDBOX, OUT_OF_MEMORY = 97, 98

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _READ_FILE, _READ_DIR = 1, 4, 8
_BIND_TCP, _CONNECT_TCP = 1, 2
_SET_PARENT_DEATH_SIGNAL, _SET_SECCOMP, _SET_NO_NEW_PRIVILEGES = 1, 22, 38
# By machine: its number in seccomp, and the number of `socket`.
_MACHINES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
_IO_URING_SETUP = 425
_POLL_SECONDS = 0.005

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | bytes | None) -> int:
    converted = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_libc, function)(*converted)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _restrict_files(program: Path, readable: list[str], port: int | None) -> None:
    version = _call("syscall", _CREATE_RULESET, None, 0, 1)
    # Each version of Landlock knows more rights, and all that it knows are denied by default.
    files = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(version, 16)) - 1
    ports = _BIND_TCP | _CONNECT_TCP if version >= 4 else 0
    signals_and_sockets = 3 if version >= 6 else 0
    handled = struct.pack("QQQ", files, ports, signals_and_sockets)
    ruleset = _call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    allowed = dict.fromkeys(readable, _READ_FILE | _READ_DIR)
    allowed[str(program)] = _READ_FILE | _EXECUTE
    with program.open("rb") as binary:
        if b"/ld-" in binary.read(4096):  # It needs the C library that this process has loaded.
            words = Path("/proc/self/maps").read_text().split()
            folders = {str(Path(w).parent) for w in words if Path(w).name.startswith("ld-")}
            allowed |= dict.fromkeys(folders, _READ_FILE | _EXECUTE)
    for path, rights in allowed.items():
        rule = struct.pack("=Qi", rights, os.open(path, os.O_PATH))
        _call("syscall", _ADD_RULE, ruleset, 1, rule, 0)
    if port and ports:
        _call("syscall", _ADD_RULE, ruleset, 2, struct.pack("QQ", _CONNECT_TCP, port), 0)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)


def _refuse_sockets(*, but_tcp: bool) -> None:
    machine, socket = _MACHINES[platform.machine()]
    load, equals, at_least, mask, result = 0x20, 0x15, 0x35, 0x54, 0x06
    deny, allow = (result, 0, 0, 0x50001), (result, 0, 0, 0x7FFF0000)
    # Each test is followed by a denial, which it jumps over if all is well.
    program = [
        *((load, 0, 0, 4), (equals, 1, 0, machine), deny),
        *((load, 0, 0, 0), (at_least, 0, 1, 0x40000000), deny),  # The x32 calls.
        *((equals, 0, 1, _IO_URING_SETUP), deny),
        *((equals, 1, 0, socket), allow),
    ]
    if but_tcp:
        program += [(load, 0, 0, 16), (equals, 1, 0, 2), deny]  # AF_INET
        program += [(load, 0, 0, 24), (mask, 0, 0, 0xF), (equals, 1, 0, 1), deny]  # SOCK_STREAM
        program += [(load, 0, 0, 32), (equals, 1, 0, 0), deny, allow]  # No other protocol.
    program.append(deny)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    _call("prctl", _SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def _become(command: list[str], readable: list[str], port: int | None, confined: bool) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, AttributeError):
        _call("prctl", _SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.nice(10)
    if confined:
        try:
            _call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
            _restrict_files(Path(command[0]), readable, port)
            _refuse_sockets(but_tcp=port is not None)
        except (OSError, KeyError, AttributeError) as error:
            print(f"this kernel has no Landlock or seccomp for us ({error})", file=sys.stderr)
            sys.exit(NO_SANDBOX)
    os.execv(command[0], command)


def _supervise(child: int, memory: int) -> int:
    """No resource limit bounds what a Go program really uses, so its size is watched."""
    parent, usage = os.getppid(), Path(f"/proc/{child}/statm")
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        with suppress(OSError):
            _, resident, of_files, *_ = map(int, usage.read_text().split())
            if (resident - of_files) * resource.getpagesize() > memory or os.getppid() != parent:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
                return OUT_OF_MEMORY
        time.sleep(_POLL_SECONDS)
    return abs(os.waitstatus_to_exitcode(ended[1]))


if __name__ == "__main__":
    settings = json.loads(sys.argv[1])
    limit = settings.pop("memory")
    if pid := os.fork():
        sys.exit(_supervise(pid, limit))
    _become(**settings)
