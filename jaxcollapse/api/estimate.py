"""One sweep from start to end: resume, play seeds until done, and save on the way."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from jaxcollapse.engine.grid import Grid
from jaxcollapse.engine.plan import Plan
from jaxcollapse.engine.run import Runner
from jaxcollapse.stats.accumulator import Accumulator
from jaxcollapse.stats.stopping import Target, cut_at_tests, is_test

if TYPE_CHECKING:
    import xarray as xr

    from jaxcollapse.results.dataset import Layout


def estimate(
    grid: Grid,
    plan: Plan,
    target: Target | None,
    *,
    exact: bool,
    out: Any,
    overwrite: bool,
    progress: bool | None,
) -> xr.Dataset:
    seeds = plan.request.seeds
    with ExitStack() as stack:
        hosts = None
        if plan.request.hosts > 1:
            from jaxcollapse.engine.hosts import Hosts

            hosts = stack.enter_context(Hosts())
        runner = stack.enter_context(Runner(grid, plan))
        layout, checkpoint, accumulator, stop = None, None, Accumulator(), False
        if out is not None or hosts:
            layout = _layout(runner, target, exact)
            if out is not None and not (hosts and hosts.rank):
                from jaxcollapse.results.checkpoint import Checkpoint

                checkpoint = stack.enter_context(Checkpoint(out, overwrite, layout, runner))
                accumulator, stop = checkpoint.accumulator, checkpoint.suffices()
            if hosts:
                accumulator, stop = hosts.begin(layout.digest(), accumulator, stop)

        runner.located.update(accumulator.non_finite)
        before, runner.expected = accumulator.runs, len(seeds) - accumulator.runs
        ranges = iter([]) if stop else accumulator.missing(seeds)
        ranges = cut_at_tests(ranges, accumulator.runs) if target else ranges
        if hosts:
            parts = hosts.share(
                ranges,
                lambda some: sum(runner.accumulators([some], len(some)), Accumulator()),
                _least(plan),
            )
        else:
            parts = runner.accumulators(ranges, len(seeds), brief=out is not None)

        with runner.progress(progress):
            layout = layout or _layout(runner, target, exact)
            for part in parts:
                accumulator += part
                if target and is_test(accumulator.runs):
                    if (shortfall := layout.shortfall(accumulator)) <= 1:
                        break
                    needed = accumulator.runs * shortfall * shortfall
                    runner.expected = min(len(seeds), needed) - before
                if checkpoint:
                    checkpoint.update(accumulator)
        return (
            checkpoint.finish(accumulator)
            if checkpoint
            else layout.result(accumulator, complete=True)
        )


def _layout(runner: Runner, target: Target | None, exact: bool) -> Layout:
    from jaxcollapse.results.dataset import (
        Layout,  # Late, so that xarray loads while the kernel compiles.
    )

    return Layout(runner.grid, runner.plan, target, exact)


def _least(plan: Plan) -> int:
    """The fewest seeds that keep this host busy."""
    tiles = -(-len(plan.hardware.workers) // len(plan.chunks))
    return tiles * max(chunk.kernel.seeds for chunk in plan.chunks)
