"""The application, and what the commands that run a sweep share."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

import jaxcollapse as jc
from jaxcollapse import checks

from . import options as o

app = typer.Typer(
    help="Simulate learners that retrain on their own synthetic data, beside the exact values.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_FIGURE_TYPES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg")


def _run(
    process: Any,
    fields: dict[str, Any],
    *,
    plot: o.Plot = None,
    metric: o.Metric = None,
    format: o.Format = "table",
    record: o.Record = None,
    epsilon: o.Epsilon = None,
    rel_se: o.RelSe = None,
    abs_se: o.AbsSe = None,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    key: o.Key = "0",
    exact: o.Exact = True,
    device: o.Device = None,
    dtype: o.Dtype = None,
) -> None:
    present = presenter(format, plot, metric, [out])
    shared: dict[str, Any] = {"record": record, "key": key, "device": device, "dtype": dtype}
    shared |= {"rel_se": rel_se, "abs_se": abs_se, "out": out, "overwrite": overwrite}
    try:
        result = jc.sweep(process, exact=exact, epsilon=epsilon, **shared, **fields)
    except KeyboardInterrupt:
        if out:
            again = "Leave out --overwrite to resume" if overwrite else "The same command resumes"
            print(f"Stopped. Any finished seeds are in {out}. {again}.", file=sys.stderr)
        raise
    present(result)


def presenter(
    format: str | None, plot: str | None, metric: str | None, files: list[str | None]
) -> Callable[[Any], None]:
    """Check the options for output before any work, and return what acts on them."""
    from jaxcollapse.analysis.tables import WRITERS

    write = WRITERS[checks.choice("format", format, WRITERS)]
    figure = _figure_path(plot) if plot is not None else None
    if figure and figure.resolve() in (Path(file).expanduser().resolve() for file in files if file):
        raise ValueError(f"plot {plot!r} would replace a result. Name another file.")

    def present(result: Any) -> None:
        try:
            write(result, sys.stdout)
        finally:  # Also if the output's reader has gone, as `head` does.
            if figure:
                import matplotlib

                matplotlib.use("agg")
                jc.plot(result, metric=metric).savefig(figure, dpi=150)

    return present


def _figure_path(text: str) -> Path:
    path = Path(text).expanduser()
    if path.suffix.lower() not in _FIGURE_TYPES:
        raise ValueError(f"plot must end in one of {', '.join(_FIGURE_TYPES)}; got {text!r}.")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise ValueError(f"plot {text!r} cannot be written. Name a file in a folder that exists.")
    return path


def _is_argument(parameter: inspect.Parameter) -> bool:
    notes = getattr(parameter.annotation, "__metadata__", ())
    return any(isinstance(note, typer.models.ArgumentInfo) for note in notes)


def sweep_command(declare: Callable[..., Any]) -> None:
    """Make a command of a function that declares a process's own options and returns it.

    Options go to the sweep. A ``typer.Argument`` goes to the function, to choose the process.
    """
    own = inspect.signature(declare).parameters
    positional = [name for name, parameter in own.items() if _is_argument(parameter)]
    shared = list(inspect.signature(_run).parameters.values())[2:]

    @functools.wraps(declare)
    def command(**options: Any) -> None:
        process = declare(**{name: options.pop(name) for name in positional})
        fields = {name: value for name in own if (value := options.pop(name, None)) is not None}
        _run(process, fields, **options)

    command.__signature__ = inspect.Signature([*own.values(), *shared])  # type: ignore[attr-defined]
    command.__annotations__ = _run.__annotations__ | declare.__annotations__
    app.command()(command)
