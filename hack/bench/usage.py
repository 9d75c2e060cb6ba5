"""What a running process has used so far, as Linux reports it."""

import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """User and system time of all its threads, ended ones included."""
    # The clock that clock_getcpuclockid(3) gives. /proc counts only in ticks of 10 ms.
    return time.clock_gettime((~pid << 3) | 2)


def peak_resident_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
