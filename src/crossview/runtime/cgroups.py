"""The limits that a container, Slurm or systemd puts on this process, through Linux's control groups."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MEMBERSHIP, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8", errors="surrogateescape")
    except OSError:
        return ""


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of all groups above it, in versions 1 and 2. Each one's limit applies."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            place = PurePosixPath(group.lstrip("/"))
            yield from (_MOUNT / (controllers and controller) / level for level in (place, *place.parents))


def memory_quota() -> float:
    """The bytes that this process may use, or infinity."""
    texts = (
        _read(group / name).strip() for group in _groups("memory") for name in ("memory.max", "memory.limit_in_bytes")
    )
    return min((int(text) for text in texts if text.isdigit()), default=math.inf)


def core_quota() -> float:
    """The cores' worth of time that this process may use, rounded up, or infinity."""
    pairs = (
        (
            _read(group / "cpu.max") or f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
        ).split()
        for group in _groups("cpu")
    )
    limited = (pair for pair in pairs if len(pair) == 2 and pair[0].isdigit())
    return min((math.ceil(int(quota) / int(period)) for quota, period in limited), default=math.inf)
