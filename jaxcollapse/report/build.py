"""Run the experiments, examine the claims, and write the page."""

import base64
import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import jinja2
import xarray as xr
from matplotlib.figure import Figure

from jaxcollapse.api.sweep import sweep
from jaxcollapse.checks import choice

from . import checks, learning, mean
from .experiments import EXPERIMENTS, FULL
from .formulas import typeset

CLAIMS = {claim.name: claim for claim in (*mean.CLAIMS, *learning.CLAIMS)}


class Section(NamedTuple):
    claim: checks.Claim
    finding: checks.Finding
    note: str
    image: str


def reproduce(
    out: Path, full: bool, only: Sequence[str] | None, say: Callable[[str], None]
) -> dict[str, str]:
    """Write ``index.html``, ``figures/`` and ``data/``, and give each claim's verdict by title."""
    claims = [CLAIMS[choice("only", name, CLAIMS)] for name in dict.fromkeys(only or CLAIMS)]
    for folder in ("figures", "data"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    (out / "index.html").unlink(missing_ok=True)  # It would vouch for data that is being replaced.

    def run(name: str) -> xr.Dataset:
        say(f"Running {name}")
        process, seeds, arguments = EXPERIMENTS[name]
        path = out / "data" / f"{name}.nc"
        arguments = arguments | {"out": path, "overwrite": True, "progress": full and None}
        return sweep(process, seeds=seeds * FULL**full, **arguments)

    def examine(claim: checks.Claim) -> Section:
        """Each figure is drawn as soon as its sweeps are done, while later ones run."""
        while not results.keys() >= set(claim.experiments):
            results.update([next(finished)])
        figure = Figure(figsize=(5.6, 4), layout="constrained")
        finding = claim.examine(figure.subplots(), *(results[name] for name in claim.experiments))
        path = out / "figures" / f"{claim.name}.png"
        figure.savefig(path, dpi=300 if full else 160)
        figure.set_layout_engine("none")
        figure.savefig(path.with_suffix(".pdf"))
        image = base64.b64encode(path.read_bytes()).decode()
        return Section(claim, finding, inspect.getdoc(claim.examine) or "", image)

    # Short sweeps mostly compile, so two run at once. Long ones stay where Ctrl-C reaches them.
    names = list(dict.fromkeys(name for claim in claims for name in claim.experiments))
    with ThreadPoolExecutor(2) as pool:
        finished = zip(names, (map if full else pool.map)(run, names))
        results: dict[str, xr.Dataset] = {}
        sections = list(map(examine, claims))
    limit, comparisons = checks.limit(section.finding for section in sections)
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    templates.filters["typeset"] = typeset
    page = templates.get_template("page.html").render(
        sections=sections,
        results=results,
        limit=limit,
        comparisons=comparisons,
        false_alarm=checks.FALSE_ALARM,
    )
    (out / "index.html").write_text(page, encoding="utf-8")
    return {section.claim.title: section.finding.verdict(limit) for section in sections}
