"""What a running server takes from the machine, and caps on it."""

import os
import re
import resource
from pathlib import Path

MIB = 1 << 20


def seconds_outside_model(server):
    """The CPU time of every thread but the workers', for a server started with --threads 1."""
    tasks = list(Path(f"/proc/{server.process.pid}/task").iterdir())
    others = [task for task in tasks if (task / "comm").read_text() != "caf.actor\n"]
    assert len(others) < len(tasks), "no worker's thread was found"
    return sum(int((task / "schedstat").read_text().split()[0]) for task in others) / 1e9


def memory_bytes(server, name):
    """`name` is a line of /proc/PID/status, such as VmRSS."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{name}:\s*(\d+) kB", status)[1]) * 1024


def cap_memory(server, more_bytes):
    """From now on, allocations fail once they have taken this much more, touched or not."""
    cap = memory_bytes(server, "VmData") + more_bytes
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))


def count_descriptors(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def allow_many_connections():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
