"""Compiled programs on disk, so that a new Python process need not compile them again.

JAX's own persistent cache is a global setting, and needs a program traced before it can look it up.
This one keeps JAX's serialised executables under a key that the caller chooses. Whatever goes wrong
with a file, the program is compiled instead.
"""

import hashlib
import logging
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import jaxlib
import platformdirs
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jaxlib import xla_client

from jaxcollapse import checks

_DEFAULT_MEGABYTES = 512
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = 32

_log = logging.getLogger(__name__)


def compiled(
    key: str, device: Any, compile: Callable[[], jax.stages.Compiled]
) -> jax.stages.Compiled:
    """The program that ``key`` stands for: from disk, or else from ``compile``, and then kept."""
    limit, path = _most_bytes(), None
    if limit:
        with _optional("read"):
            path = _directory() / (_digest(key, device) + _SUFFIX)
            if path.exists():
                return _read(path, device)
    program = compile()
    if path:
        with _optional("write"):
            _write(path, program)
            _evict(path.parent, limit)
    return program


@contextmanager
def _optional(action: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        _log.info("Could not %s the kernel cache.", action, exc_info=True)


def _most_bytes() -> float:
    text = os.environ.get("JAXCOLLAPSE_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not text.strip().isdecimal():
        raise ValueError(
            f"JAXCOLLAPSE_CACHE_MB must be a whole number, got {checks.show(text)}. "
            "0 turns the cache off."
        )
    return int(text) * 2**20


def _directory() -> Path:
    """Loading a file runs its code, so nobody else may be able to put one there."""
    named = os.environ.get("JAXCOLLAPSE_CACHE_DIR")
    path = Path(named or platformdirs.user_cache_dir("jaxcollapse")).expanduser() / "kernels"
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.name == "posix" and (path.stat().st_uid != os.getuid() or path.stat().st_mode & 0o022):
        raise PermissionError(f"Other users can write to {path}.")
    return path


def _digest(key: str, device: Any) -> str:
    """Adds all else that decides the machine code. The topology has a CPU's instruction sets."""
    topology = xla_client.get_topology_for_devices([device]).fingerprint()
    versions = jax.__version__, jaxlib.__version__, device.client.platform_version
    flags = [os.environ.get(name) for name in ("XLA_FLAGS", "LIBTPU_INIT_ARGS")]
    context = topology, device.id, device.device_kind, versions, flags, jax.config.values
    return hashlib.sha256(ascii((key, context)).encode()).hexdigest()


def _checksum(path: Path, contents: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + contents).digest()


def _read(path: Path, device: Any) -> jax.stages.Compiled:
    stored = path.read_bytes()
    checksum, contents = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != _checksum(path, contents):
        raise OSError(f"{path} is damaged.")
    with _optional("write"):
        os.utime(path)  # The least recently used go first.
    executable, inputs, outputs = pickle.loads(contents)
    return deserialize_and_load(executable, inputs, outputs, device.client, [device])


def _write(path: Path, program: jax.stages.Compiled) -> None:
    """A reader sees the whole file or none. One that a killed writer leaves is evicted in time."""
    contents = pickle.dumps(serialize(program))
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=_SUFFIX, delete=False) as file:
        file.write(_checksum(path, contents) + contents)
    os.replace(file.name, path)


def _evict(directory: Path, limit: float) -> None:
    files = [(path.stat(), path) for path in directory.glob(f"*{_SUFFIX}")]
    for stat, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
        if (limit := limit - stat.st_size) < 0:
            path.unlink(missing_ok=True)
