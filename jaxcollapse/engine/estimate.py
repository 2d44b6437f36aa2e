"""One sweep from start to end: resume, play seeds until done, and save on the way."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from .grid import Grid
from .plan import Plan
from .run import Runner
from .tally import Tally
from .target import Target, cut_at_tests, is_test

if TYPE_CHECKING:
    import xarray as xr

    from ..results.dataset import Layout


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
            from .hosts import Hosts

            hosts = stack.enter_context(Hosts())
        runner = stack.enter_context(Runner(grid, plan))
        layout, checkpoint, tally, stop = None, None, Tally(), False
        if out is not None or hosts:
            layout = _layout(runner, target, exact)
            if out is not None and not (hosts and hosts.rank):
                from ..results.checkpoint import Checkpoint

                checkpoint = stack.enter_context(Checkpoint(out, overwrite, layout, runner))
                tally, stop = checkpoint.tally, checkpoint.suffices()
            if hosts:
                tally, stop = hosts.begin(layout.digest(), tally, stop)

        runner.located.update(tally.non_finite)
        before, runner.expected = tally.runs, len(seeds) - tally.runs
        ranges = iter([]) if stop else tally.missing(seeds)
        ranges = cut_at_tests(ranges, tally.runs) if target else ranges
        if hosts:
            parts = hosts.share(
                ranges, lambda some: sum(runner.tallies([some], len(some)), Tally()), _least(plan)
            )
        else:
            parts = runner.tallies(ranges, len(seeds), brief=out is not None)

        with runner.progress(progress):
            layout = layout or _layout(runner, target, exact)
            for part in parts:
                tally += part
                if target and is_test(tally.runs):
                    if (shortfall := layout.shortfall(tally)) <= 1:
                        break
                    needed = tally.runs * shortfall * shortfall
                    runner.expected = min(len(seeds), needed) - before
                if checkpoint:
                    checkpoint.update(tally)
        return checkpoint.finish(tally) if checkpoint else layout.result(tally, complete=True)


def _layout(runner: Runner, target: Target | None, exact: bool) -> Layout:
    from ..results.dataset import Layout  # Late, so that xarray loads while the kernel compiles.

    return Layout(runner.grid, runner.plan, target, exact)


def _least(plan: Plan) -> int:
    """The fewest seeds that keep this host busy."""
    tiles = -(-len(plan.hardware.workers) // len(plan.chunks))
    return tiles * max(chunk.kernel.seeds for chunk in plan.chunks)
