"""Progress: a bar in a terminal or a notebook, and plain lines in a log."""

import html
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.1


@contextmanager
def progress_bar(title: str, fraction: Callable[[], float], wanted: bool | None) -> Iterator[None]:
    """Show ``fraction()`` meanwhile; by default only to a person, and only for a longer wait."""
    finished = threading.Event()
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    terminal = _in_terminal if sys.stderr and sys.stderr.isatty() else _in_log
    display = _in_notebook if hasattr(shell, "kernel") else terminal

    def readings() -> Iterator[float]:
        while not finished.wait(_REFRESH_SECONDS):
            yield min(fraction(), 1)

    def show() -> None:
        if wanted or not finished.wait(_QUIET_SECONDS):
            display(title, readings())

    thread = threading.Thread(target=show)
    if wanted or (wanted is None and display is not _in_log):
        thread.start()
    try:
        yield
    finally:
        finished.set()
        if thread.is_alive():
            thread.join()


def _in_terminal(title: str, readings: Iterator[float]) -> None:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    options = {"transient": True, "redirect_stdout": False, "redirect_stderr": False}
    with Progress(console=Console(stderr=True), auto_refresh=False, **options) as bar:  # type: ignore[arg-type]
        task = bar.add_task(escape(title), total=1)
        for done in readings:
            bar.update(task, completed=done, refresh=True)


def _in_notebook(title: str, readings: Iterator[float]) -> None:
    """One output, updated in place and emptied at the end, so that a saved notebook keeps none."""
    from IPython.display import display

    blank = {"text/plain": ""}
    output = display(blank, raw=True, display_id=True)
    for done in readings:
        bar = f'{html.escape(title)} <progress value="{done:.3f}"></progress> {done:.0%}'
        output.update({"text/html": bar, "text/plain": f"{title} {done:.0%}"}, raw=True)
    output.update(blank, raw=True)


def _in_log(title: str, readings: Iterator[float]) -> None:
    """A line for each tenth of the work."""
    shown = -1
    for done in readings:
        if int(10 * done) > shown:
            shown = int(10 * done)
            print(f"{title}: {done:.0%}", file=sys.stderr, flush=True)
