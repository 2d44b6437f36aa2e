"""Reading results, and replacing a file so that it is whole at every moment."""

import glob
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import xarray as xr

from jaxcollapse import checks

from . import FORMAT_VERSION
from .dataset import sealed

OVERWRITE = "Name another file, or pass overwrite=True (--overwrite) to replace this one."

_MARKS = {"format_version", "jaxcollapse_version", "process", "metrics", "specification", "seeds"}


class FileError(OSError, ValueError):
    """A path or file that cannot serve: both a bad argument and a matter of files."""


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """Read a stored result, finished or not, into memory. Nothing in the file is run.

    Args:
        path: A file of any format version, from ``out=`` or from a result's ``to_netcdf``.

    Example:
        >>> import tempfile, jaxcollapse as jc
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     process, out = jc.MeanEstimation(), f"{folder}/mean.nc"
        ...     _ = jc.sweep(process, alpha=[0.0, 0.9], rounds=100, seeds=1000, out=out)
        ...     jc.load(out).attrs["seed_ranges"]
        '[[0, 1000]]'
    """
    path = _path("path", path)
    if not path.exists():
        waiting = " A sweep writes it once some seeds finish." if _lock(path).exists() else ""
        raise FileNotFoundError(f"{str(path)!r} does not exist.{waiting}")
    foreign = FileError(f"{str(path)!r} is not a jaxcollapse result.")
    if not path.is_file():
        raise foreign
    with path.open("rb") as file:
        # Before there was `out`, to_netcdf wrote results with SciPy, in the classic format.
        engine = {b"\x89HD": "h5netcdf", b"CDF": "scipy"}.get(file.read(3))
        if engine is None:
            raise foreign
        file.seek(0)
        try:
            with xr.open_dataset(file, engine=engine) as opened:
                result = opened.load() if opened.attrs.keys() >= _MARKS else None
        except Exception as error:  # Each engine has its own ways to fail on a damaged file.
            raise FileError(
                f"{str(path)!r} is cut short, damaged, or not a jaxcollapse result."
            ) from error
    if result is None:
        raise foreign
    result.attrs = {
        k: v.item() if getattr(v, "ndim", 1) == 0 else v for k, v in result.attrs.items()
    }
    if (version := result.attrs["format_version"]) not in range(1, FORMAT_VERSION + 1):
        raise FileError(f"{str(path)!r} has format version {version}. Upgrade jaxcollapse.")
    return (sealed(result) if version == 2 else result).drop_encoding()  # It had no checksums.


class Destination:
    """A file that this program alone writes, while it is entered."""

    def __init__(self, out: Any, overwrite: bool = False) -> None:
        if overwrite not in (True, False):
            raise TypeError(f"overwrite must be True or False, got {checks.show(overwrite)}.")
        self._overwrite = overwrite
        self.name = f"out {str(_path('out', out))!r}"
        self.path = Path(os.path.realpath(_path("out", out)))  # A link stays a link.
        self._lock = filelock.FileLock(_lock(self.path), blocking=False)

    def __enter__(self) -> "Destination":
        with self._explained():
            if not self.path.parent.is_dir():
                raise OSError("its folder does not exist")
            if os.path.lexists(self.path) and not self.path.is_file():
                raise OSError("it is not a plain file")
            if self.path.exists() and not os.access(self.path, os.W_OK):
                raise OSError("it is read-only")
            # The lock would take some failures to create its file for a rival.
            tempfile.TemporaryFile(dir=self.path.parent).close()
            self._lock.acquire()
            if not _lock(self.path).exists():  # NFS can grant one that its last holder removed.
                self._lock.release()
                self._lock.acquire()
            for left_by_a_kill in self.path.parent.glob(_draft(glob.escape(self.path.name), "?")):
                left_by_a_kill.unlink()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # Windows cannot remove an open file, and does so on release.
            _lock(self.path).unlink()
        self._lock.release()

    @property
    def occupied(self) -> bool:
        """Whether there is a file, and no leave to replace it."""
        return not self._overwrite and self.path.exists()

    def write(self, result: xr.Dataset, rehearse: bool = False) -> None:
        """Replace the file in one step. A rehearsal does all but that step."""
        # HDF5 does not survive a full disk, so it writes to memory.
        checksums = {
            k: {"fletcher32": True} for k, v in result.items() if v.ndim and v.dtype == float
        }
        try:  # A view that an exception kept alive would crash Python 3.12.1's collector.
            image = bytes(result.to_netcdf(engine="h5netcdf", encoding=checksums))
        except (ValueError, TypeError) as error:
            reason = str(error).splitlines()[0].rstrip(".")
            raise FileError(f"{self.name} cannot hold a name or label. {reason}.") from error
        draft = self.path.with_name(_draft(self.path.name, uuid.uuid4().hex))
        with self._explained():
            try:
                with draft.open("xb") as file:
                    if self.path.exists():
                        shutil.copymode(self.path, draft)
                    file.write(image)
                    file.flush()
                    os.fsync(file.fileno())
                if not rehearse:
                    draft.replace(self.path)
            finally:
                draft.unlink(missing_ok=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except filelock.Timeout:
            raise FileError(
                f"{self.name} is in use by another run. Wait for that, or name another file."
            ) from None
        except OSError as error:
            kept = " The file is as it was last saved." if os.path.isfile(self.path) else ""
            failure = FileError(f"{self.name} cannot be written: {error.strerror or error}.{kept}")
            failure.errno = error.errno
            raise failure from error


def _path(name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a file's path, got {checks.show(value)}.")
    return Path(value).expanduser()


def _lock(path: Path) -> Path:
    return path.parent / f".{path.name}.lock"


def _draft(name: str, mark: str) -> str:
    return f".{name}.{(8 * mark)[:8]}.tmp"
