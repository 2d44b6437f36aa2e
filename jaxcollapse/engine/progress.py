"""A progress bar on standard error."""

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

    def show() -> None:
        if wanted is None and finished.wait(_QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        console = Console(stderr=True, force_terminal=True, force_jupyter=False)
        options = {"transient": True, "redirect_stdout": False, "redirect_stderr": False}
        with Progress(console=console, auto_refresh=False, **options) as bar:  # type: ignore[arg-type]
            task = bar.add_task(escape(title), total=1)
            while not finished.wait(_REFRESH_SECONDS):
                bar.update(task, completed=fraction(), refresh=True)

    thread = threading.Thread(target=show)
    if wanted or (wanted is None and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        thread.start()
    try:
        yield
    finally:
        finished.set()
        if thread.is_alive():
            thread.join()
