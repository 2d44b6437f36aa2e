"""One sweep across the processes of ``jax.distributed``.

Hosts trade only moments, through the coordinator's key-value store. That needs no collectives, so
hosts can differ in speed and in their number of devices, and one that fails can say why.
"""

import itertools
import json
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
from jax._src.distributed import global_state  # JAX has no public name for the store.

from jaxcollapse.stats.accumulator import Accumulator

_STAGE_SECONDS = 3.0
_GROWTH = 8
_POLL_MILLISECONDS = 500
_sweeps = itertools.count()


class Hosts:
    """All processes enter it together. An exception in one is raised in the others as well."""

    def __init__(self) -> None:
        self.rank, self._count = global_state.process_id, global_state.num_processes
        self._client: Any = global_state.client
        self._prefix, self._step = f"jaxcollapse/{next(_sweeps)}", 0

    def __enter__(self) -> "Hosts":
        return self

    def __exit__(self, kind: Any, error: BaseException | None, _: object) -> None:
        if error is None:
            self._gather({})  # So that none returns before the file is written.
        else:
            self._post({"error": str(error) or kind.__name__})

    def begin(self, sweep: str, accumulator: Accumulator, enough: bool) -> tuple[Accumulator, bool]:
        """Check that all were asked for one ``sweep``, and tell all what the first has resumed."""
        notes, accumulators = zip(*self._gather({"sweep": sweep, "enough": enough}, accumulator))
        for rank, note in enumerate(notes):
            if note["sweep"] != notes[0]["sweep"]:
                raise ValueError(
                    f"Processes 0 and {rank} were given different sweeps. Make the same call in "
                    "all, or pass device=jax.local_devices() to let each run its own."
                )
        return accumulators[0], notes[0]["enough"]

    def share(
        self, ranges: Iterable[range], play: Callable[[range], Accumulator], least: int
    ) -> Iterator[Accumulator]:
        """Go through the seeds in stages of a few seconds, and yield each stage's accumulator.

        Each host asks for as many seeds as it can play meanwhile, in multiples of ``least``.
        """
        asked = [note["seeds"] for note, _ in self._gather({"seeds": least})]
        for seeds in ranges:
            while seeds:
                stage, seeds = seeds[: sum(asked)], seeds[sum(asked) :]
                ends = [len(stage) * sum(asked[:i]) // sum(asked) for i in range(len(asked) + 1)]
                mine, started = stage[ends[self.rank] : ends[self.rank + 1]], time.perf_counter()
                accumulator = play(mine) if mine else Accumulator()
                growth = min(_GROWTH, _STAGE_SECONDS / (time.perf_counter() - started + 1e-9))
                more = least * max(1, int(len(mine) * growth / least))
                notes, accumulators = zip(*self._gather({"seeds": more}, accumulator))
                asked = [note["seeds"] for note in notes]
                yield sum(accumulators, Accumulator())

    def _key(self, step: int, rank: int) -> str:
        return f"{self._prefix}/{step}/{rank}"

    def _post(self, note: dict, accumulator: Accumulator | None = None) -> None:
        message = _encode(note, accumulator or Accumulator())
        self._client.key_value_set_bytes(self._key(self._step, self.rank), message, True)
        self._step += 1

    def _gather(
        self, note: dict, accumulator: Accumulator | None = None
    ) -> list[tuple[dict, Accumulator]]:
        step = self._step
        self._post(note, accumulator)
        found = [self._wait(step, rank) for rank in range(self._count)]
        if step:  # All have posted this step's message, so all have read the one before.
            self._client.key_value_delete(self._key(step - 1, self.rank))
        return found

    def _wait(self, step: int, rank: int) -> tuple[dict, Accumulator]:
        """In short waits, between which Python can handle a signal."""
        while True:
            try:
                key = self._key(step, rank)
                message = self._client.blocking_key_value_get_bytes(key, _POLL_MILLISECONDS)
                break
            except jax.errors.JaxRuntimeError as error:
                if "DEADLINE_EXCEEDED" not in str(error):
                    raise
        note, accumulator = _decode(message)
        if "error" in note:
            raise ValueError(f"Process {rank} stopped the sweep: {note['error']}")
        return note, accumulator


def _encode(note: dict, accumulator: Accumulator) -> bytes:
    return json.dumps(note).encode() + b"\n" + accumulator.to_bytes()


def _decode(message: bytes) -> tuple[dict, Accumulator]:
    note, rest = message.split(b"\n", 1)
    return json.loads(note), Accumulator.from_bytes(rest)
