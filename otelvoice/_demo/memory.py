"""Memory as Linux reports it, in MiB. Elsewhere it is unknown."""

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import psutil

_NO_LIMIT = 2**60  # cgroup v1 says "unlimited" with a number near 2**63


def measure_memory(llm_url: str | None) -> dict[str, float | None]:
    python = _status_mb("self", "VmHWM")
    server = _local_listener(llm_url) if llm_url else None
    llm = _status_mb(server, "VmRSS") if server else None
    return {
        "python_peak_mb": python,
        "llm_rss_mb": llm,
        "total_mb": None if python is None else round(python + (llm or 0), 1),
        "limit_mb": min(_cgroup_limits_mb(), default=None),
    }


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _status_mb(pid: str, field: str) -> float | None:
    found = re.search(rf"^{field}:\s*(\d+) kB", _read(Path("/proc", pid, "status")), re.MULTILINE)
    return round(int(found[1]) / 1024, 1) if found else None


def _cgroup_limits_mb() -> Iterator[float]:
    """The memory limits of this process's cgroup and of each one above it."""
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            limit = _read(Path("/sys/fs/cgroup", mount, folder, file)).strip()
            if limit.isdigit() and int(limit) < _NO_LIMIT:
                yield round(int(limit) / 2**20, 1)


def _local_listener(url: str) -> str | None:
    """The id of the process that listens at `url`, if that is on this machine."""
    parts = urlsplit(url)
    if not _is_local(parts.hostname or ""):
        return None
    port = parts.port or (443 if parts.scheme == "https" else 80)
    with suppress(psutil.AccessDenied):  # as on macOS
        for each in psutil.net_connections("tcp"):
            if each.status == psutil.CONN_LISTEN and each.laddr.port == port and each.pid:
                return str(each.pid)
    return None


def _is_local(host: str) -> bool:
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost"
