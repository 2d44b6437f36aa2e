"""``jaxcollapse run FILE:CLASS``: a sweep of the user's own process or model."""

import importlib
import inspect
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

import jaxcollapse as jc

from . import values
from .app import PASS_UNKNOWN, Field, app, new_app, sweep_command
from .retrain import LOOP


@app.command(context_settings=PASS_UNKNOWN, add_help_option=False)
def run(
    context: typer.Context,
    target: Annotated[
        str,
        typer.Argument(
            metavar="FILE:CLASS", help="A Python file or module, and a class or instance in it."
        ),
    ],
) -> None:
    """Your own process or model, with an option for each field.

    `jaxcollapse run FILE:CLASS --help` lists the options.
    """
    if target in ("-h", "--help"):
        print(context.get_help())
        return
    source, _, name = target.rpartition(":")
    if not source or not name.isidentifier():
        raise ValueError(f"run needs FILE:CLASS first, such as blend.py:Blend; got {target!r}.")
    try:
        process, fields, summary = _process(_load(source, name), target)
        inner, defaults = new_app(), {"rounds": "100", "seeds": "1e4", "help": summary}
        sweep_command(target, lambda: process, fields, app=inner, **defaults)
        command = typer.main.get_command(inner)
        status = command.main(context.args, f"jaxcollapse run {target}", standalone_mode=False)
    except Exception as error:
        file = Path(source).expanduser().resolve()
        frames = traceback.extract_tb(error.__traceback__)
        if not (lines := [f.lineno for f in frames if Path(f.filename).resolve() == file]):
            raise
        raise ValueError(f"{source}, line {lines[-1]}: {type(error).__name__}: {error}") from error
    raise typer.Exit(status or 0)


def _load(source: str, name: str) -> Any:
    """Import a file or a module, with its neighbours importable as they are for a script."""
    path = Path(source).expanduser()
    is_file = path.suffix == ".py"
    if is_file and not path.is_file():
        raise FileNotFoundError(f"{source!r} does not exist.")
    sys.path.append(str(path.resolve().parent if is_file else Path.cwd()))
    try:
        if is_file:
            module = ModuleType(path.stem)
            module.__file__ = str(path.resolve())
            sys.modules.setdefault(path.stem, module)  # Dataclasses look their module up.
            # From the source, since cached bytecode can miss an edit made within a second.
            exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
        else:
            module = importlib.import_module(source)
    except (SyntaxError, ModuleNotFoundError) as error:
        raise ValueError(f"{source} cannot be imported: {error}.") from error
    if not hasattr(module, name):
        known = [
            k for k, v in vars(module).items() if isinstance(v, type) and issubclass(v, jc.Part)
        ]
        raise ValueError(f"{source} has no {name}. It has: {', '.join(known) or 'no process'}.")
    return getattr(module, name)


def _process(found: Any, target: str) -> tuple[Any, dict[str, Field], str]:
    """What to sweep, its options, and a line about it."""
    part = found() if isinstance(found, type) and issubclass(found, jc.Part) else found
    if isinstance(part, dict) and part and all(isinstance(p, jc.Process) for p in part.values()):
        fields = {name: field for case in part.values() for name, field in _fields(case).items()}
        return part, fields, f"The cases {', '.join(map(str, part))}."
    summary = (type(part).__doc__ or "").split("\n\n")[0]
    if isinstance(part, jc.Model):
        return jc.Retraining(part), _fields(part) | LOOP, summary
    if isinstance(part, jc.Process):
        return part, _fields(part), summary
    raise TypeError(
        f"{target} must be a subclass or an instance of jc.Process or jc.Model, or a dict of "
        "processes."
    )


def _fields(part: Any) -> dict[str, Field]:
    """An option for each field of a part and of the parts in it. The outermost field wins."""
    import numpy as np

    from jaxcollapse.fields import REQUIRED, takes
    from jaxcollapse.parts import settings

    readers: dict[type, Any] = {np.ndarray: values.scalars, float: values.numbers}
    readers |= {int: values.integers, bool: bool, str: values.strings}
    docs = "\n".join(inspect.getdoc(base) or "" for base in type(part).__mro__)
    own: dict[str, Field] = {}
    inner: dict[str, Field] = {}
    for name, value in settings(part).items():
        field = part.__dataclass_fields__[name]
        read = next((readers[kind] for kind in readers if takes(field, kind)), values.guess)
        if isinstance(part, jc.Retraining) and name in ("distort", "filter"):
            read = LOOP[name].read
        entry = re.search(rf"^    {name}: (.*(?:\n {{8}}.*)*)", docs, re.MULTILINE)
        default = "required" if value is REQUIRED else f"default: {str(value)[:40]}"
        help = f"{entry[1] if entry else ''} [{default}]".replace("``", "")
        own[name] = Field(read, " ".join(help.split()))
        if isinstance(value, jc.Part):
            inner |= _fields(value)
    return own | {name: field for name, field in inner.items() if name not in own}
