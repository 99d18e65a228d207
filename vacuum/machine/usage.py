"""What a guest has used."""

import os

from msgspec import Struct

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PAGES_PER_MB = 2**20 // os.sysconf("SC_PAGESIZE")


class Usage(Struct, frozen=True):
    cpu_seconds: float = 0
    memory_mb: float = 0

    def __or__(self, other: Usage) -> Usage:
        """The larger of each figure. A reading can only miss something, so that is the truer one."""
        return Usage(max(self.cpu_seconds, other.cpu_seconds), max(self.memory_mb, other.memory_mb))


class ProcessTree:
    """A process, with its descendants and its session. This needs no cgroup."""

    def __init__(self, root: int) -> None:
        self._members = {root: None}  # In order of birth, so that no child is read before it is reaped.
        self._root, self._seen = root, {root}

    def usage(self) -> Usage:
        """All CPU time so far, and the memory in use now, with shared pages counted once."""
        self._admit_newcomers()
        ticks = private = most_shared = 0
        for pid in list(self._members):
            try:
                ticks += sum(map(int, _stat(pid)[11:15]))
                resident, shared = map(int, _read(pid, "statm").split()[1:3])
            except OSError:
                del self._members[pid]
            else:
                private, most_shared = private + resident - shared, max(most_shared, shared)
        return Usage(ticks / _TICKS_PER_SECOND, (private + most_shared) / _PAGES_PER_MB)

    def _admit_newcomers(self) -> None:
        """A busy node has thousands of processes, so each stranger is looked at only once."""
        present, newcomers = set(process_ids()), []
        for pid in present - self._seen:
            try:
                fields = _stat(pid)
            except OSError:
                continue
            newcomers.append((int(fields[19]), pid, int(fields[1]), int(fields[3])))
        for _, pid, parent, session in sorted(newcomers):
            if parent in self._members or session == self._root:
                self._members[pid] = None
        self._seen = present


def process_ids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]  # noqa: PTH208


def _stat(pid: int) -> list[bytes]:
    """The fields after the command's name, which may hold anything."""
    return _read(pid, "stat").rpartition(b")")[2].split()


def _read(pid: int, name: str) -> bytes:
    """A third of the system calls that `open` makes."""
    descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)
