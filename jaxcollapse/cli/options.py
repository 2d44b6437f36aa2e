"""The options that commands share, each with its help and the way its value is read."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

from . import values


def option(read: Callable[[str, str], Any] | None, metavar: str, help: str) -> Any:
    """The annotation of an option whose text passes through ``read(name, text)``."""

    def callback(parameter: typer.CallbackParam, text: str | None) -> Any:
        return read(str(parameter.name), text) if read and text is not None else text

    return Annotated[str | None, typer.Option(callback=callback, metavar=metavar, help=help)]


def flag(spelling: str, help: str) -> Any:
    return Annotated[bool, typer.Option(spelling, help=help)]


def declare(
    command: Any, arguments: list[inspect.Parameter], options: Mapping[str, tuple[Any, Any]]
) -> None:
    """Give a function the signature that Typer reads. Options are (annotation, default)."""
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)
        for name, (kind, default) in options.items()
    ]
    command.__signature__ = inspect.Signature(arguments + keywords)
    command.__annotations__ = {p.name: p.annotation for p in arguments + keywords}


Rounds = option(values.integer, "N", "The last round.")
Seeds = option(values.seeds, "N|A:B", "How many runs, or a range without its end.")
SameCode = flag("--same-code", "Vouch that your edited code computes what it did for the file.")
Histograms = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[METRIC=]EDGES",
        help="Also give the share of runs in each bin: mse=log:1e-4:10:51. It can be repeated.",
    ),
]


def _optional(read: Any, metavar: str, help: str) -> tuple[Any, None]:
    return option(read, metavar, help), None


SWEEP = {
    "record": _optional(values.record, "LIST|all", "Rounds to report; else about 50 log-spaced."),
    "epsilon": _optional(values.number_list, "LIST", "Also give P(main metric > epsilon)."),
    "quantiles": _optional(values.number_list, "LIST", "Also give these quantiles over seeds."),
    "histogram": (Histograms, None),
    "target": _optional(None, "NAME", "The metric that --rel-se and --abs-se apply to."),
    "rel_se": _optional(values.number, "X", "Stop at this relative error; --seeds is the cap."),
    "abs_se": _optional(values.number, "X", "Stop at this absolute standard error."),
    "out": _optional(None, "FILE", "Store finished seeds in a NetCDF file, or resume it."),
    "overwrite": (flag("--overwrite", "Start afresh, and replace --out."), False),
    "same_code": (SameCode, False),
    "key": (option(values.integer, "N", "Selects the randomness; 64 bits."), "0"),
    "exact": (flag("--exact/--no-exact", "Compute the exact values."), True),
    "device": _optional(values.word, "NAME", "cpu, gpu or tpu. By default, the best."),
    "dtype": _optional(values.word, "NAME", "float32 or float64. By default, as the sweep needs."),
}
"""Arguments of ``jc.sweep``."""

OUTPUT = {
    "format": (option(values.word, "NAME", "table, csv, json or latex."), "table"),
    "plot": _optional(None, "FILE", "Save a figure: .png, .pdf or .svg."),
    "metric": _optional(None, "NAME", "Which to plot. By default, the main one."),
    "x": _optional(None, "FIELD", "The plot's horizontal axis. By default, the round."),
    "y": _optional(None, "FIELD", "Its vertical axis, for a heat map."),
    "hue": _optional(None, "FIELD", "What its colours show."),
    "col": _optional(None, "FIELD", "What its panels show."),
}
"""Arguments of ``Output``."""
