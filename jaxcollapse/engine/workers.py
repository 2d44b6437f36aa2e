"""Threads that feed tasks to cores or devices, in kernel calls short enough to interrupt."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice, product
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jaxcollapse.tile import BLOCK
from jaxcollapse.xla import hardware

from .compiling import Compiled, compile_for, shapes_of
from .kernel import KernelCall
from .plan import Chunk, Plan

_CALL_SECONDS = 0.1
_GROWTH = 8

Reports = dict[str, np.ndarray]
"""For each metric, an array over tiles, recorded rounds, cells and what the kernel reports."""


class Task(NamedTuple):
    chunk: int
    seeds: range
    record: np.ndarray


@dataclass
class _Program:
    """A chunk's kernel and arguments on one device."""

    compiled: Compiled
    arguments: Any
    rounds_per_call: float = 0  # Summed over tiles, in a task's first call.


class Workers:
    """Runs a plan's tasks.

    Attributes:
        done: The seed-rounds of all chunks played so far.
        round_seconds: For each chunk, what a round of one tile took in its latest task.
    """

    def __init__(self, plan: Plan) -> None:
        self.done = 0
        self.round_seconds: dict[int, float] = {}
        self._plan = plan
        self._devices = iter(plan.hardware.workers)
        self._local = threading.local()
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        pairs = product({chunk.kernel for chunk in plan.chunks}, plan.hardware.workers)
        self._loading = {pair: threading.RLock() for pair in pairs}
        self._compiled: dict[Any, Compiled] = {}
        self._programs: dict[Any, _Program] = {}
        self._pool = ThreadPoolExecutor(len(plan.hardware.workers), initializer=self._adopt_device)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._pool.shutdown(cancel_futures=True)

    def map(
        self, tasks: Iterator[Task], digest: Callable[[Task, Reports], Any]
    ) -> Iterator[tuple[Task, Any]]:
        """Start at once, and yield each task with ``digest`` of its reports.

        They come in order, so that merging them rounds the same way in every run.
        """
        if first := list(islice(tasks, 1)):  # Or threads would wait in turn for the same kernel.
            for chunk in {chunk.kernel: chunk for chunk in self._plan.chunks}.values():
                self._pool.submit(self._compile, chunk)
        tasks = chain(first, tasks)
        futures = ((t, self._pool.submit(lambda t: digest(t, self._run(t)), t)) for t in tasks)
        ahead = deque(islice(futures, 2 * len(self._plan.hardware.workers)))

        def results() -> Iterator[tuple[Task, Any]]:
            while ahead:
                task, future = ahead.popleft()
                result = future.result()
                ahead.extend(islice(futures, 1))
                yield task, result

        return results()

    def _adopt_device(self) -> None:
        self._local.device = next(self._devices)
        self._local.kernel = None

    def _compile(self, chunk: Chunk) -> Compiled:
        pair = chunk.kernel, self._local.device
        with self._loading[pair], self._plan.request.precision():
            if pair not in self._compiled:  # A sweep can have more kernels than compile_for keeps.
                self._compiled[pair] = compile_for(*pair, shapes_of(chunk.arguments))
            return self._compiled[pair]

    def _load(self, index: int) -> _Program:
        """Compile if need be, and give this thread buffers of the right shapes to overwrite."""
        chunk, device = self._plan.chunks[index], self._local.device
        with self._loading[chunk.kernel, device]:
            if (index, device) not in self._programs:
                arguments = jax.device_put(chunk.arguments, device)
                self._programs[index, device] = _Program(self._compile(chunk), arguments)
            program = self._programs[index, device]
            if self._local.kernel != chunk.kernel:
                self._local.kernel, self._local.buffers = chunk.kernel, None  # Frees the last.
                self._local.buffers = hardware.zeros(program.compiled.buffers, device)
            program.compiled.rounds_per_call = program.compiled.rounds_per_call or self._time(
                program, chunk
            )
            program.rounds_per_call = program.rounds_per_call or program.compiled.rounds_per_call
        return program

    def _time(self, program: _Program, chunk: Chunk) -> float:
        """How many rounds fit in a call, from short trial runs: a step may be very slow."""
        for rounds in (2, 8, 2 * BLOCK):
            _, seconds = self._call(program, chunk, KernelCall(0, 0, 1, -1, np.array([rounds])))
            if seconds > _CALL_SECONDS:
                break
        return max(1, rounds * min(_CALL_SECONDS / seconds, _GROWTH**2))

    def _call(self, program: _Program, chunk: Chunk, call: KernelCall) -> tuple[Reports, float]:
        if self._stopped.is_set():
            raise CancelledError
        started, kernel = time.perf_counter(), chunk.kernel
        _, reports = self._local.buffers = program.compiled.run(
            program.arguments, call.pack(kernel.capacity), *self._local.buffers
        )
        reports = {name: np.asarray(x) for name, x in reports.items()}  # This waits for them.
        seconds, tiles = time.perf_counter() - started, -(-call.runs // kernel.seeds)
        return {k: _by_tile(x, tiles, len(call.record), chunk) for k, x in reports.items()}, seconds

    def _run(self, task: Task) -> Reports:
        with self._plan.request.precision():
            program, chunk = self._load(task.chunk), self._plan.chunks[task.chunk]
            record, kernel = task.record, chunk.kernel
            seeds, parts, started = task.seeds, [], time.perf_counter()
            while seeds:
                tiles = int(
                    min(program.rounds_per_call // (record[-1] + 1), kernel.capacity // len(record))
                )
                count = max(tiles, 1) * kernel.seeds
                parts.append(self._play(program, chunk, seeds[:count], record))
                seeds = seeds[count:]
            rounds = -(-len(task.seeds) // kernel.seeds) * (int(record[-1]) + 1)
            self.round_seconds[task.chunk] = (time.perf_counter() - started) / rounds
            return _concatenate(parts, axis=0)

    def _play(self, program: _Program, chunk: Chunk, seeds: range, record: np.ndarray) -> Reports:
        """Take several tiles to the last round in one call, or one tile in as many as it needs."""
        kernel = chunk.kernel
        tiles = -(-len(seeds) // kernel.seeds)
        t, limit, parts = -1, program.rounds_per_call, []
        while len(record):
            end = t + max(1, int(limit)) if tiles == 1 else record[-1]
            if end < record[-1] and limit >= 2 * BLOCK:
                end -= end % BLOCK  # Splitting a block would change its rounding.
            count = min(kernel.capacity, int(np.searchsorted(record, end, "right")))
            reported = record[:count] if count else np.array([max(end, 1)])

            call = KernelCall(self._plan.request.key, seeds.start, len(seeds), t, reported)
            reports, seconds = self._call(program, chunk, call)
            rounds = int(reported[-1]) - t
            speed = tiles * rounds / seconds
            if tiles * rounds > limit / 4 or tiles * rounds > speed * _CALL_SECONDS:
                limit = min(_GROWTH * max(limit, 1), speed * _CALL_SECONDS)
            if t < 0:  # Later rounds can be far cheaper, and must not set the pace of a new tile.
                program.rounds_per_call = limit

            if count:
                parts.append(reports)
            t, record = t + rounds, record[count:]
            with self._lock:
                self.done += len(seeds) * rounds
        return _concatenate(parts, axis=1)


def _by_tile(reports: np.ndarray, tiles: int, rounds: int, chunk: Chunk) -> np.ndarray:
    """A copy, since the next call overwrites them."""
    used = reports[: tiles * rounds, : len(chunk.cells)]
    return used.reshape(tiles, rounds, *used.shape[1:]).copy()


def _concatenate(parts: list[Reports], axis: int) -> Reports:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}
