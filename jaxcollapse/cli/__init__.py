"""The command line: a thin layer over ``jc.sweep``."""

import gc
import os
import sys

import typer

from . import commands, own, reproduce, retrain, stored  # noqa: F401  They add the commands.
from .app import app


def run() -> int:
    """The program: ``main``, in a process of its own."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or JAX takes 75% of a GPU.
    # Collecting garbage during the imports and at exit would be a quarter of a short run.
    gc.set_threshold(200_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = main(sys.argv[1:])
    gc.freeze()
    return status


def main(arguments: list[str]) -> int:
    """Run a command. Bad input gives status 2 and a line on standard error, with no traceback."""
    group = typer.main.get_command(app)
    arguments = _rejoin_lists(arguments)
    try:
        return group.main(arguments or ["--help"], "jaxcollapse", standalone_mode=False) or 0
    except typer.TyperException as error:
        message = f"{error.format_message()} See --help."
    except (ValueError, TypeError, OSError) as error:
        name, _, rest = str(error).partition(" ")
        command = group.commands.get(arguments[0])  # type: ignore[attr-defined]
        option = f"--{name.replace('_', '-')}"
        declared = command and any(option in parameter.opts for parameter in command.params)
        typed = any(argument.partition("=")[0] == option for argument in arguments)
        message = f"{option} {rest}" if declared or typed else str(error)
    print(f"error: {message}", file=sys.stderr)
    return 2


def _rejoin_lists(arguments: list[str]) -> list[str]:
    """Undo the shell's split of ``--alpha 0.1, 0.2``."""
    joined: list[str] = []
    for argument in arguments:
        if joined and joined[-1].endswith(",") and not argument.startswith("--"):
            joined[-1] += argument
        else:
            joined.append(argument)
    return joined
