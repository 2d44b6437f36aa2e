"""Whole commands, with an empty kernel cache and again: ``python benchmarks/first_answer.py``.

Times are also given as multiples of importing the libraries, which every such program must do.
"""

import compileall
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_OWN = (
    "import jaxcollapse as jc, own_processes as own;"
    "jc.sweep(own.Mixture(), alpha=[0, 0.3, 0.6, 1], rounds=20, seeds=1000)"
)
COMMANDS = {
    **{
        command: ["-m", "jaxcollapse", *command.split()]
        for command in (
            "mean --seeds 2000",
            "pac --n 8,32,128 --seeds 2000",
            "refit gaussian --d 10 --n 100 --rounds 30 --seeds 300",
            "reproduce",
        )
    },
    "own_processes.Mixture": ["-c", _OWN],
}


def seconds(arguments: list[str], folder: str) -> float:
    settings = {"JAXCOLLAPSE_CACHE_DIR": folder, "PYTHONPATH": str(Path(__file__).resolve().parent)}
    started = time.perf_counter()
    command, environment = [sys.executable, *arguments], os.environ | settings
    subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    return time.perf_counter() - started


def main() -> None:
    package = Path(importlib.util.find_spec("jaxcollapse").origin).parent
    compileall.compile_dir(package, quiet=1)  # As installing a wheel does.
    imports = min(seconds(["-c", "import jax, xarray, scipy.special"], ".") for _ in range(5))
    print(f"Imports: {imports:.2f} s\n\n| Command | First ever | Again |\n| --- | --- | --- |")
    for name, arguments in COMMANDS.items():
        with tempfile.TemporaryDirectory() as folder:
            first, *again = (seconds(arguments, folder) for _ in range(2 + (name != "reproduce")))
        cells = (f"{x:.1f} s, {x / imports:.1f}x" for x in (first, min(again)))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
