"""A sweep's ``out``, kept up to date from another thread."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import xarray as xr

from .dataset import why_not_resumable
from .files import OVERWRITE, Destination, FileError, load

_SAVE_SECONDS = 2.0
_SAVE_SHARE = 0.1  # The most of the time that saving a large result takes.
_POLL_SECONDS = 0.1


class Checkpoint:
    """While entered, saves the latest result every few seconds, and on any way out.

    Attributes:
        stored: The result that the file held at the start, if it is to be resumed.
    """

    def __init__(self, out: Any, overwrite: bool) -> None:
        self.file = Destination(out, overwrite)
        self.stored: xr.Dataset | None = None
        self._latest: Callable[[], xr.Dataset] | None = None
        self._ending = threading.Event()

    def __enter__(self) -> "Checkpoint":
        with ExitStack() as stack:
            stack.enter_context(_orderly_termination())
            stack.enter_context(self.file)
            if self.file.occupied:
                self.stored = self._read()
            # Python raises a signal's exception in the main thread, and so never inside HDF5.
            self._saver = stack.enter_context(ThreadPoolExecutor(1)).submit(self._keep_saving)
            stack.callback(self._saver.result)
            stack.callback(self._ending.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *details: Any) -> None:
        self._stack.__exit__(*details)

    def update(self, make_result: Callable[[], xr.Dataset]) -> None:
        """Have the file hold a newer result, which is made only if a save falls due."""
        self._latest = make_result
        if self._saver.done():
            self._saver.result()

    def _read(self) -> xr.Dataset:
        try:
            stored = load(self.file.path)
        except FileError as error:
            raise FileError(f"out {error} {OVERWRITE}") from error
        if reason := why_not_resumable(stored):
            raise FileError(f"{self.file.name} {reason}. {OVERWRITE}")
        return stored

    def _keep_saving(self) -> None:
        due, saved, ending = -math.inf, None, False
        while not ending:
            ending = self._ending.wait(_POLL_SECONDS)
            latest, started = self._latest, time.monotonic()
            if latest and latest is not saved and (ending or started >= due):
                self.file.write(latest())
                saved = latest
                due = started + max(_SAVE_SECONDS, (time.monotonic() - started) / _SAVE_SHARE)


@contextmanager
def _orderly_termination() -> Iterator[None]:
    """Put off a SIGTERM that would end the program at once, until this context is left."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def unwind(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, signal.SIG_DFL) == signal.SIG_IGN:
            signal.raise_signal(signal.SIGTERM)
