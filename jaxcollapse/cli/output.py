"""Printing and plotting a result. All that can be wrong with the options is found beforehand."""

import io
import os
import sys
from pathlib import Path
from typing import Any

import jaxcollapse as jc
from jaxcollapse import checks

_FIGURE_TYPES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg")


class Output:
    """What to do with a result. ``files`` hold results, and ``choices`` go to ``jc.plot``."""

    def __init__(
        self, files: list[str | None], format: str, plot: str | None, **choices: str | None
    ) -> None:
        from jaxcollapse.analysis.tables import WRITERS

        self._format = checks.choice("format", format, WRITERS)
        self._writer = WRITERS[format]
        self._figure = None if plot is None else _figure_path(plot, files)
        self._choices: dict[str, Any] = {k: v.strip() for k, v in choices.items() if v is not None}
        self.depends_on_result = bool(self._figure or self._choices)

    def check(self, result: Any) -> None:
        """Refuse what ``write`` would, given a result that has the right shape."""
        from jaxcollapse.analysis.plots.layout import arrange
        from jaxcollapse.analysis.series import quantities

        for role, name in self._choices.items():  # Accept any letter case, and - for _.
            known = quantities(result) if role == "metric" else list(map(str, result.coords))
            spellings = {k.lower(): k for k in known} | {k: k for k in known}
            loose = name.lower().replace("-", "_")
            self._choices[role] = spellings.get(name, spellings.get(loose, name))
        if self._figure:
            arrange(result, **self._choices)
        elif "metric" in self._choices:
            checks.choice("metric", self._choices["metric"], quantities(result))
        if not self._figure and (roles := self._choices.keys() - {"metric"}):
            raise ValueError(f"{min(roles)} arranges a figure. Add --plot FILE.")

    def write(self, result: Any) -> None:
        if self._format != "table" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # Data must not depend on the locale.
        try:
            self._writer(result, sys.stdout)
        finally:  # Also if the output's reader has gone, as `head` does.
            if self._figure:
                import matplotlib.pyplot as plt

                plt.switch_backend("agg")
                figure = jc.plot(result, **self._choices)
                dpi = plt.rcParams["savefig.dpi"]
                figure.savefig(self._figure, dpi=150 if dpi == "figure" else dpi)
                plt.close(figure)


def _figure_path(text: str, results: list[str | None]) -> Path:
    path = Path(text).expanduser()
    if path.suffix.lower() not in _FIGURE_TYPES:
        raise ValueError(f"plot must end in one of {', '.join(_FIGURE_TYPES)}; got {text!r}.")
    written = path if path.exists() else path.parent
    if path.is_dir() or not path.parent.is_dir() or not os.access(written, os.W_OK):
        raise ValueError(f"plot {text!r} cannot be written. Name a file in a folder that exists.")
    if path.resolve() in (Path(file).expanduser().resolve() for file in results if file):
        raise ValueError(f"plot {text!r} would replace a result. Name another file.")
    return path
