"""Which edition of this package's source a process runs. An edit leaves its version alone."""

import time
from pathlib import Path

_IMPORTED = time.time_ns()


def edition() -> str | None:
    """Each file's size and time of change; nothing once an edit or upgrade follows the import."""
    files = [(path, path.stat()) for path in sorted(Path(__file__).parent.rglob("*.py"))]
    if any(max(stat.st_mtime_ns, stat.st_ctime_ns) >= _IMPORTED for _, stat in files):
        return None
    return repr([(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in files])
