"""One sweep from start to end: resume, play seeds until done, and save on the way.

``results`` is imported late throughout, so that xarray loads while the kernel compiles.
"""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxcollapse.engine import plan as plans
from jaxcollapse.engine.grid import Grid, without_addresses
from jaxcollapse.engine.plan import Plan
from jaxcollapse.engine.run import Runner
from jaxcollapse.stats.accumulator import Accumulator
from jaxcollapse.stats.blocks import Block
from jaxcollapse.stats.moments import GROUPS, Moments
from jaxcollapse.stats.stopping import FIRST_TEST, Target, cut_at_tests, is_test

from .options import Distributions, Options, metric_names

if TYPE_CHECKING:
    import xarray as xr

    from jaxcollapse.engine.hosts import Hosts
    from jaxcollapse.results.checkpoint import Checkpoint
    from jaxcollapse.results.schema import Schema

    from .resume import Resumption


class Estimation:
    """A sweep under way. Its cells are in *blocks*, each of which has played the same seeds.

    Without a file there is one block. With one, there is a block for each set of seeds that it
    holds, and one for the cells that it lacks.
    """

    def __init__(self, grid: Grid, plan: Plan, options: Options, default_record: bool) -> None:
        self._grid, self._plan, self._options = grid, plan, options
        self._default_record, self._seeds = default_record, plan.request.seeds
        self._wanted = Distributions.parse(options, plan)
        names = metric_names(plan)
        self._target = Target.parse(names, options.target, options.rel_se, options.abs_se)
        self._blocks = [Block(np.arange(len(grid.cells)), Accumulator())]
        self._hosts: Hosts | None = None
        self._checkpoint: Checkpoint | None = None
        self._stored: xr.Dataset | None = None

    @cached_property
    def schema(self) -> Schema:
        from .describe import describe

        return describe(self._grid, self._plan, self._wanted, self._options.exact)

    def run(self) -> xr.Dataset:
        with ExitStack() as stack:
            if self._plan.request.hosts > 1:
                from jaxcollapse.engine.hosts import Hosts

                self._hosts = stack.enter_context(Hosts())
            if self._options.out is not None and not (self._hosts and self._hosts.rank):
                from jaxcollapse.results.checkpoint import Checkpoint

                file = Checkpoint(self._options.out, self._options.overwrite)
                self._checkpoint, self._stored = stack.enter_context(file), file.stored
            if self._checkpoint or self._hosts:
                self._resume()
            for index in range(len(self._blocks)):
                self._finish(index)
            return self._conclude()

    def result(self, blocks: list[Block], complete: bool) -> xr.Dataset:
        from jaxcollapse.results.dataset import write

        attrs: dict[str, Any] = {"seeds_requested": len(self._seeds), "complete": int(complete)}
        if target := self._target:
            attrs |= {name: x for name in ("rel_se", "abs_se") if (x := getattr(target, name))}
            reached = complete and all(map(self._reached, blocks))
            attrs |= {"target": target.metric, "target_reached": int(reached)}
        return write(self.schema, blocks, attrs)

    def _resume(self) -> None:
        """Take up the file's seeds, on every host. Only the first reads and checks it."""
        digest = self._digest() if self._hosts else ""

        def from_first_host(note: Any, held: Accumulator) -> tuple[Accumulator, Any]:
            return self._hosts.begin(digest, held, note) if self._hosts else (held, note)

        request, record = self._plan.request, self._plan.request.record
        if self._stored is not None and self._default_record:  # Which differs with the horizon.
            stored = self._stored["t"].values
            record = np.union1d(record, stored[stored <= request.rounds])
        _, record = from_first_host(record.tolist(), Accumulator())
        if len(record) > len(request.record):
            request = replace(request, record=np.array(record))
            self._plan = plans.build(self._grid.sides, request, reduce=True)
            vars(self).pop("schema", None)

        resumption = self._check_file(self._checkpoint) if self._checkpoint else None
        held = resumption.blocks if resumption else []
        note = [np.sort(block.cells).tolist() for block in held], resumption and resumption.again
        _, (groups, again) = from_first_host(note, Accumulator())
        rest, self._blocks = self._blocks[0].cells, []
        for index, cells in enumerate(map(np.array, groups)):
            seeds, _ = from_first_host(None, held[index].only(cells)[1] if held else Accumulator())
            block = Block(cells, seeds)
            if again:  # The file is left alone meanwhile.
                (block,) = deque(self._play(Block(cells, Accumulator()), seeds.ranges, None), 1)
                if resumption:
                    resumption.check_played_again(held[index], block)
            self._blocks.append(block)
            rest = np.setdiff1d(rest, cells)
        self._blocks += [Block(rest, Accumulator())] if len(rest) else []
        if again:
            self._save()

    def _check_file(self, checkpoint: Checkpoint) -> Resumption | None:
        """Refuse all that can be refused without compiling, and then replay a few short runs."""
        from jaxcollapse.results.identity import sample

        from .resume import Resumption, replay

        resumption, file = None, checkpoint.file
        if self._stored is not None:
            same_code = self._options.same_code
            resumption = Resumption(file.name, self._stored, self.schema, self._seeds, same_code)
            self.schema = resumption.schema()
        file.write(self.result([], complete=False), rehearse=True)
        with self._runner(self._blocks[0].cells) as runner:
            if resumption:
                resumption.check_replay(runner)
            moments = replay(runner, self.schema.rounds)
        known = self.schema.identity._replace(
            replay=sample(moments[k] for k in self.schema.metrics)
        )
        self.schema = replace(self.schema, identity=known)
        return resumption

    def _finish(self, index: int) -> None:
        block = self._blocks[index]
        enough = self._suffices(block)
        if self._hosts:
            _, enough = self._hosts.begin("", Accumulator(), enough)
        if self._target and not block.accumulator.runs and self._plan.cpu_seeds >= FIRST_TEST:
            # The cores may meet the target before an accelerator would have compiled.
            early = self._seeds[: 1 << (self._plan.cpu_seeds.bit_length() - 1)]
            (block,) = deque(self._play(block, [early], self._target, early), 1)
            self._blocks[index], enough = block, self._shortfall(block) <= 1
            self._save()
        ranges = [] if enough else list(block.accumulator.missing(self._seeds))
        for further in self._play(block, ranges, self._target) if ranges else ():
            self._blocks[index] = further
            self._save()

    def _play(
        self,
        block: Block,
        ranges: Iterable[range],
        target: Target | None,
        only: range | None = None,
    ) -> Iterator[Block]:
        """The block after each further batch of the ranges, until they end or it meets a target."""
        cells, accumulator = block
        before, count = accumulator.runs, sum(map(len, ranges))
        with self._runner(cells, only) as runner:
            runner.located.update(accumulator.non_finite)
            runner.expected = count
            least = runner.plan.shortest_batch
            ranges = cut_at_tests(ranges, before, least) if target else iter(ranges)
            if self._hosts:
                parts = self._hosts.share(ranges, partial(_total, runner), _least(runner.plan))
            else:
                parts = runner.accumulators(ranges, len(self._seeds), brief=bool(self._checkpoint))
            with runner.progress(self._options.progress):
                schema = self.schema
                for part in parts:
                    accumulator += _fitted(part, cells, schema)
                    yield (block := Block(cells, accumulator))
                    if target and is_test(accumulator.runs):
                        if (shortfall := self._shortfall(block)) <= 1:
                            return
                        needed = accumulator.runs * shortfall * shortfall
                        runner.expected = min(count, needed - before)

    def _runner(self, cells: np.ndarray, seeds: range | None = None) -> Runner:
        """One that plays only some cells or seeds, and numbers cells as the whole grid does."""
        grid, plan = self._grid, self._plan
        request = plan.request
        if self._wanted:
            from jaxcollapse.engine.counting import CountingRunner, unreduced

            request = unreduced(plan, {*self.schema.sketched, *self._wanted.edges})
        if self._wanted or seeds or len(cells) < len(grid.cells):
            sides = [[side[cell] for cell in cells] for side in grid.sides]
            request = replace(request, seeds=seeds or request.seeds)
            some = plans.build(sides, request, reduce=not self._wanted)
            chunks = [chunk._replace(cells=cells[chunk.cells].tolist()) for chunk in some.chunks]
            request = replace(plan.request, metric_set=request.metric_set)
            plan = Plan(request, plan.sides, chunks, some.hardware)
        if self._wanted:
            return CountingRunner(grid, plan, self.schema.sketched, self._wanted.edges)
        return Runner(grid, plan)

    def _save(self) -> None:
        if self._checkpoint:
            complete = all(block.accumulator.runs == len(self._seeds) for block in self._blocks)
            self._checkpoint.update(partial(self.result, list(self._blocks), complete))

    def _conclude(self) -> xr.Dataset:
        """The complete result, which is saved on the way out unless the file already holds it."""
        result, stored = self.result(self._blocks, complete=True), self._stored
        if stored is not None and set(result) == set(stored) and _same(result.attrs, stored.attrs):
            return stored
        if self._checkpoint:
            self._checkpoint.update(lambda: result)
        return result

    def _shortfall(self, block: Block) -> float:
        """At most 1 once the target is met."""
        assert self._target
        limits = self.schema.metrics[self._target.metric].limits_in(block.cells)
        return self._target.shortfall(block.accumulator, limits)

    def _reached(self, block: Block) -> bool:
        assert self._target
        name, accumulator = self._target.metric, block.accumulator
        if (
            name in accumulator.non_finite
            and not np.isfinite(accumulator.moments[name].mean[:, -1]).all()
        ):
            return False
        return self._shortfall(block) <= 1

    def _suffices(self, block: Block) -> bool:
        """Whether a run towards the target would have stopped by the seeds in the file."""
        runs = block.accumulator.runs
        if not self._target or self._stored is None or runs < FIRST_TEST:
            return False
        if is_test(runs):
            return self._shortfall(block) <= 1
        # Between tests. This same target has failed the last one, at over half as many seeds.
        attrs = self._stored.attrs
        metric = attrs.get("target", next(iter(self.schema.metrics)))
        made_for = Target(metric, attrs.get("rel_se", 0), attrs.get("abs_se", 0))
        return made_for != self._target and self._shortfall(block) <= 0.5

    def _digest(self) -> str:
        """Equal for calls that ask for the same thing."""
        from jaxcollapse.results.identity import digest

        call = json.dumps(self.schema.attrs()), self._seeds, self._target
        return digest(ascii(without_addresses(repr(call))).encode())


def _same(a: dict, b: dict) -> bool:
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def _total(runner: Runner, seeds: range) -> Accumulator:
    return sum(runner.accumulators([seeds], len(seeds)), Accumulator())


def _least(plan: Plan) -> int:
    """The fewest seeds that keep this host busy."""
    tiles = -(-len(plan.hardware.workers) // len(plan.chunks))
    return tiles * max(chunk.kernel.seeds for chunk in plan.chunks)


def _fitted(part: Accumulator, cells: np.ndarray, schema: Schema) -> Accumulator:
    """The rows of some cells, with NaN for what only other cells measure."""
    if len(cells) == schema.cells:
        return part
    part, moments = part.take(cells), {}
    groups = GROUPS * bool(part.group_sizes.any())
    for name, metric in schema.metrics.items():
        shape = len(cells), len(schema.t), *metric.sizes.values()
        blank = *np.full((4, *shape), np.nan), np.full((*shape, groups), np.nan)
        for padded, array in zip(blank, part.moments[name][1:] if name in part.moments else ()):
            padded[tuple(map(slice, array.shape))] = array
        moments[name] = Moments(part.runs, *blank)
    return replace(part, moments=moments)
