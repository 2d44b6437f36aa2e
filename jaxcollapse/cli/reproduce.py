"""``jaxcollapse reproduce``."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from . import values
from .app import app
from .options import option

Only: Any = option(values.names, "LIST", "Some results, such as theorem-2,lemma-4.")


@app.command()
def reproduce(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the report goes.")] = Path(
        "report"
    ),
    full: Annotated[bool, typer.Option("--full", help="More seeds, and finer figures.")] = False,
    only: Only = None,
) -> int:
    """Check each result of the paper by simulation, and write an HTML report."""
    from jaxcollapse.report.build import reproduce

    def say(text: str) -> None:
        if sys.stderr.isatty():
            print(text, file=sys.stderr)

    names: Any = [only] if isinstance(only, str) else only
    verdicts = reproduce(out.expanduser(), full, names, say)
    for title, verdict in verdicts.items():
        print(f"{verdict:10}{title}")
    print(f"\nThe report is {out / 'index.html'}")
    return int("failed" in verdicts.values())
