"""A sweep's ``out``: checked against the sweep, resumed, and kept up to date."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import xarray as xr

from jaxcollapse.engine.run import Runner
from jaxcollapse.stats.accumulator import Accumulator, show_ranges
from jaxcollapse.stats.stopping import FIRST_TEST, Target, is_test

from . import estimates, identity, matching
from .dataset import Layout
from .files import OVERWRITE, Destination, FileError, load

_SAVE_SECONDS = 2.0
_SAVE_SHARE = 0.1  # The most of the time that saving a large result takes.
_POLL_SECONDS = 0.1
_REPLAY_SEEDS = range(32)
_REPLAY_ROUNDS = (2, 16)
_WITNESS_TOLERANCE = 1e-3  # In long runs, rounding now and then tips a discrete outcome.


class Checkpoint:
    """While entered, saves the latest accumulator every few seconds, and on any way out.

    Attributes:
        accumulator: The finished seeds, to begin with those in the file.
    """

    def __init__(self, out: Any, overwrite: bool, layout: Layout, runner: Runner) -> None:
        self._file = Destination(out, overwrite)
        self._layout, self._runner = layout, runner
        self._stored: xr.Dataset | None = None
        self._final: xr.Dataset | None = None
        self._ending = threading.Event()
        self.accumulator = self._saved = Accumulator()

    def __enter__(self) -> "Checkpoint":
        with ExitStack() as stack:
            stack.enter_context(_orderly_termination())
            stack.enter_context(self._file)
            self._begin()
            # Python raises a signal's exception in the main thread, and so never inside HDF5.
            self._saver = stack.enter_context(ThreadPoolExecutor(1)).submit(self._keep_saving)
            stack.callback(self._saver.result)
            stack.callback(self._ending.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *details: Any) -> None:
        self._stack.__exit__(*details)

    def suffices(self) -> bool:
        """Whether a run towards the target would have stopped by the seeds in the file."""
        runs, shortfall = self.accumulator.runs, self._layout.shortfall(self.accumulator)
        if self._stored is None or runs < FIRST_TEST or is_test(runs):
            return runs >= FIRST_TEST and shortfall <= 1
        # Between tests. This same target has failed the last one, at over half as many seeds.
        made_for = Target(*(self._stored.attrs.get(name, 0) for name in Target._fields))
        return made_for != self._layout.target and shortfall <= 0.5

    def update(self, accumulator: Accumulator) -> None:
        known = self._layout.identity
        if known["code"] and "witness" not in known and not self._saved.runs:
            (seeds,) = accumulator.ranges
            known["witness"] = [seeds.start, seeds.stop, identity.sample(accumulator.moments)]
        self.accumulator = accumulator
        if self._saver.done():
            self._saver.result()

    def finish(self, accumulator: Accumulator) -> xr.Dataset:
        """The complete result, which is saved on the way out unless the file already holds it."""
        self.update(accumulator)
        result, stored = self._layout.result(accumulator, complete=True), self._stored
        if stored is not None and stored.attrs == result.attrs and set(result) == set(stored):
            return stored
        self._final = result
        return result

    def _begin(self) -> None:
        """Refuse all that can be refused without compiling, and then replay the stored runs."""
        blank, request = self._layout.blank(), self._runner.plan.request
        if self._file.occupied:
            self._read(blank)
        self._file.write(blank, rehearse=True)
        rounds = np.unique(np.minimum(_REPLAY_ROUNDS, request.rounds))
        replay = identity.sample(self._runner.replay(_REPLAY_SEEDS, rounds))
        self._layout.identity["replay"] = replay
        if self._stored is not None:
            self._check_code(matching.identity_of(self._stored))

    def _read(self, blank: xr.Dataset) -> None:
        try:
            stored = self._stored = load(self._file.path)
        except FileError as error:
            raise FileError(f"out {error} {OVERWRITE}") from error
        if flaw := matching.flaw(stored):
            raise FileError(f"{self._file.name} {flaw}. {OVERWRITE}")
        self._refuse(matching.difference(stored, blank))
        self.accumulator = self._saved = estimates.tally_of(stored)
        held, wanted = self.accumulator.ranges, self._runner.plan.request.seeds
        first, end = min(held[0].start, wanted.start), max(held[-1].stop, wanted.stop)
        if range(first, end) != wanted:
            raise FileError(
                f"{self._file.name} holds the seeds {show_ranges(held)}, and not all are among "
                f"{show_ranges([wanted])}. To keep them, ask for seeds=range({first}, {end}) "
                f"(--seeds {first}:{end}); to read them, use jc.load (jaxcollapse show)."
            )

    def _check_code(self, stored: dict[str, Any]) -> None:
        """Short runs miss a change that acts late, so code that looks changed plays whole ones."""
        known = self._layout.identity
        if "replay" in stored and not identity.agree(stored["replay"], known["replay"]):
            self._refuse(matching.OTHER_RUNS)
        if stored["code"] != known["code"]:
            self._refuse(None if "witness" in stored else matching.OTHER_CODE)
            first, end, expected = stored["witness"]
            whole = self._runner.replay(range(first, end), self._runner.plan.request.record)
            if not identity.agree(expected, identity.sample(whole), _WITNESS_TOLERANCE):
                self._refuse(matching.OTHER_RUNS)
        known |= {name: stored[name] for name in ("replay", "witness") if name in stored}

    def _refuse(self, difference: str | None) -> None:
        if difference:
            raise FileError(
                f"{self._file.name} holds another experiment: {difference}. {OVERWRITE}"
            )

    def _keep_saving(self) -> None:
        due = -math.inf
        while not self._ending.wait(_POLL_SECONDS):
            if self.accumulator is not self._saved and (started := time.monotonic()) >= due:
                self._save()
                due = started + max(_SAVE_SECONDS, (time.monotonic() - started) / _SAVE_SHARE)
        if self._final is not None:
            self._file.write(self._final)
        elif self.accumulator is not self._saved:
            self._save()

    def _save(self) -> None:
        self._saved = accumulator = self.accumulator
        complete = accumulator.runs == len(self._runner.plan.request.seeds)
        self._file.write(self._layout.result(accumulator, complete))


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
