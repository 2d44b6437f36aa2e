"""The commands that read stored results."""

import inspect
from typing import Annotated, Any

import typer

import jaxcollapse as jc

from . import options as o
from .app import app
from .output import Output


def show(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file that --out wrote.")],
    **options: Any,
) -> None:
    """Print or plot a stored result, finished or not."""
    output, result = Output([file], **options), jc.load(file)
    if "seed" in result.coords:
        raise ValueError(f"{file!r} holds single runs, and not estimates. Read it with jc.load.")
    if output.depends_on_result:
        output.check(result)
    output.write(result)


def merge(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Files that --out wrote.")],
    **options: Any,
) -> None:
    """Join results of one experiment that cover different seeds or cells."""
    merging = {name: options.pop(name) for name in _MERGE}
    output = Output([*files, merging["out"]], **options)
    if output.depends_on_result:  # Before --out is written.
        unsaved: dict[str, Any] = merging | {"out": None, "overwrite": False}
        output.check(jc.merge(files, **unsaved))
    output.write(jc.merge(files, **merging))


_MERGE = {
    "out": (o.option(None, "FILE", "Store the merged result."), None),
    "overwrite": (o.flag("--overwrite", "Let --out replace a file."), False),
    "same_code": (o.SameCode, False),
}

for _command, _options in (show, o.OUTPUT), (merge, _MERGE | o.OUTPUT):
    o.declare(_command, list(inspect.signature(_command).parameters.values())[:1], _options)
    app.command()(_command)
