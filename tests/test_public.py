"""What holds for every public name, and for the package's layers."""

import ast
import doctest
import importlib
from pathlib import Path

import pytest
from support import public

import jaxcollapse as jc

pytestmark = [pytest.mark.any_jax, pytest.mark.unoptimised]

ROOT = Path(jc.__file__).parent
SOURCES = sorted(path for path in ROOT.rglob("*.py*") if path.suffix in (".py", ".pyi"))

LAYERS = [
    "checks forks source cache xla random",
    "fields parts process runs tile lanes lookahead",
    "stats loop",
    "engine models filters distortions",
    "results experiments exact",
    "api",
    "analysis",
    "report",
    "cli __main__ __init__",
]
SIMULATED = {"loop", "models", "filters", "distortions", "experiments", "exact"}
MACHINERY = {"stats", "engine", "results", "api"}


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


def imported(path):
    """The top-level folders and modules that a file imports, in functions too."""
    package = path.relative_to(ROOT.parent).parent.parts
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
            base = package[: len(package) + 1 - level] if level else ()
            for alias in node.names:
                parts = [*base, *filter(None, module.split(".")), *alias.name.split(".")]
                if parts[0] == "jaxcollapse":
                    yield parts[1] if len(parts) > 1 else "__init__"


def test_imports_go_one_way():
    height = {name: i for i, layer in enumerate(LAYERS) for name in layer.split()}
    wrong = set()
    for path in SOURCES:
        own = path.relative_to(ROOT).with_suffix("").parts[0]
        for other in imported(path):
            across = {own, other} & SIMULATED and {own, other} & MACHINERY
            if height[other] > height[own] or across:
                wrong.add(f"{module_name(path)} imports {other}")
    assert not wrong


def test_every_public_name_has_an_example():
    missing = [name for name, value in public().items() if ">>>" not in (value.__doc__ or "")]
    assert not missing


@pytest.mark.parametrize(
    "name", [module_name(path) for path in SOURCES if ">>>" in path.read_text(encoding="utf-8")]
)
@pytest.mark.slow
def test_examples_in_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, tried = doctest.testmod(importlib.import_module(name), optionflags=options)
    assert tried and not failed
