"""The commands that read stored results."""

from typing import Annotated

import typer

import jaxcollapse as jc

from . import options as o
from .app import app, presenter


@app.command()
def show(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file that --out wrote.")],
    plot: o.Plot = None,
    metric: o.Metric = None,
    format: o.Format = "table",
) -> None:
    """Print or plot a stored result, finished or not."""
    present = presenter(format, plot, metric, [file])
    if "seed" in (result := jc.load(file)).dims:
        raise ValueError(f"{file!r} holds single runs, and not estimates. Read it with jc.load.")
    present(result)


@app.command()
def merge(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Files that --out wrote.")],
    out: Annotated[o.Text, typer.Option(metavar="FILE", help="Store the merged result.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let --out replace a file.")
    ] = False,
    plot: o.Plot = None,
    metric: o.Metric = None,
    format: o.Format = "table",
) -> None:
    """Join results of one experiment that cover different seeds."""
    present = presenter(format, plot, metric, [*files, out])
    present(jc.merge(files, out=out, overwrite=overwrite))
