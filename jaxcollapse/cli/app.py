"""The application, and the one way in which a process's fields become a command's options."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import typer

import jaxcollapse as jc
from jaxcollapse.results import metrics_of

from . import options as o
from . import values
from .output import Output

PASS_UNKNOWN = {"allow_extra_args": True, "ignore_unknown_options": True}


def new_app() -> typer.Typer:
    return typer.Typer(
        help="Simulate learners that retrain on their own synthetic data, beside the exact values.",
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


app = new_app()


class Field(NamedTuple):
    """An option for a field: how to read its text (``bool`` for a flag), its help, its default."""

    read: Callable[..., Any]
    help: str
    default: str | None = None

    def defaulting(self, default: str) -> "Field":
        return self._replace(default=default)


def sweep_command(
    name: str,
    build: Callable[..., Any],
    fields: Mapping[str, Field],
    *,
    rounds: str,
    seeds: str,
    help: str,
    app: typer.Typer = app,
) -> None:
    """Add a command that sweeps the process that ``build`` returns.

    The parameters of ``build`` are the command's arguments. ``fields`` are the options that
    ``--help`` lists. Any other option goes to the sweep too, which knows all fields of all parts.
    """
    arguments = inspect.signature(build).parameters
    shared = {"rounds": (o.Rounds, rounds), "seeds": (o.Seeds, seeds)} | o.SWEEP | o.OUTPUT
    # A field may have the name of a shared option, such as `metric`. It is then --field-metric.
    spelling = {k: f"field_{k}" if k in (*shared, "help", "context") else k for k in fields}
    own = {
        spelling[k]: (_annotation(spelling[k], field), field.default) for k, field in fields.items()
    }

    def command(context: typer.Context, **given: Any) -> None:
        output = Output([given["out"]], **{k: given.pop(k) for k in o.OUTPUT})
        histograms = dict(map(values.histogram, given.pop("histogram") or ()))
        process = build(*(given.pop(k) for k in arguments))
        names = {option: field for field, option in spelling.items()}
        given = {names.get(k, k): value for k, value in given.items() if value is not None}
        _sweep(process, given | values.undeclared(context.args), histograms, output)

    context = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    o.declare(
        command, [context.replace(annotation=typer.Context), *arguments.values()], own | shared
    )
    epilog = "Any other field of the process or of its parts is an option too: --NAME VALUES."
    app.command(name, help=help, epilog=epilog, context_settings=PASS_UNKNOWN)(command)


def _annotation(name: str, field: Field) -> Any:
    if field.read is bool:
        name = name.replace("_", "-")
        opposite = name.replace("with-", "without-") if name.startswith("with-") else f"no-{name}"
        spelling = f"--{name}/--{opposite}"
        return Annotated[bool | None, typer.Option(spelling, help=field.help, show_default=False)]
    return o.option(field.read, "LIST", field.help)


def _sweep(process: Any, arguments: dict[str, Any], histograms: dict, output: Output) -> None:
    from jaxcollapse.api.sweep import preview

    if "" in histograms:  # No metric was named, which means the main one.
        histograms[metrics_of(preview(process, **arguments))[0]] = histograms.pop("")
    if histograms:
        arguments["histogram"] = histograms
    if output.depends_on_result:
        output.check(preview(process, **arguments))
    try:
        result = jc.sweep(process, **arguments)
    except KeyboardInterrupt:
        if out := arguments.get("out"):
            fresh = arguments.get("overwrite")
            again = "Leave out --overwrite to resume" if fresh else "The same command resumes"
            print(f"Stopped. Any finished seeds are in {out}. {again}.", file=sys.stderr)
        raise
    output.write(result)
