import re

import jax.numpy as jnp
import pytest
import xarray as xr

from jaxcollapse.cli import main
from jaxcollapse.report import experiments

pytestmark = pytest.mark.any_jax


@pytest.mark.slow
def test_the_report_gives_every_verdict_with_its_figure_and_data(tmp_path, capsys):
    assert main(["reproduce", "--out", str(tmp_path)]) == 0
    lines = capsys.readouterr().out.split("\n\n")[0].splitlines()
    verdicts = dict(line.split(maxsplit=1)[::-1] for line in lines)
    expected = dict.fromkeys(["Theorem 2", "Proposition 1", "Proposition 2"], "corrected")
    expected |= {title: "partial" for title in verdicts if title.startswith("Open question")}
    assert {title: verdict for title, verdict in verdicts.items() if verdict != "holds"} == expected
    assert len(verdicts) == 20

    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert len(re.findall('src="data:image/png', page)) == page.count("src=") == 20
    text = re.sub("<.*?>", "", page.partition("<body>")[2], flags=re.DOTALL)
    assert not re.search(r"[$\\^]|&lt;su", text) and text.count("Settled in part") == 4
    summary = page.partition('id="summary"')[2].partition("</table>")[0]
    assert r"\Gamma(t + \alpha)" in summary and summary.count("<svg") > 30
    links = set(re.findall(r'href="(?!#|data:)(.*?)"', page))
    assert links == {str(path.relative_to(tmp_path)) for path in tmp_path.glob("*/*")}
    assert xr.load_dataset(tmp_path / "data" / "walk.nc")["survival"].notnull().all()


class Timid(experiments.FromEpoch):
    """In the last epoch it moves a tenth of the way, which improves on the start but not enough."""

    def update(self, model, memory, batch, t, space, rng):
        new, memory = super().update(model, memory, batch, t, space, rng)
        new = jnp.where(self.epoch == 4, model + (new - model) / 10, new)
        return new, memory._replace(model=new)


@pytest.mark.slow
def test_broken_estimators_and_learners_fail_their_verdicts(tmp_path, capsys, monkeypatch):
    def replace(name, **changes):
        old = experiments.EXPERIMENTS[name]
        new = old._replace(seeds=old.seeds // 8, arguments=old.arguments | changes)
        monkeypatch.setitem(experiments.EXPERIMENTS, name, new)

    # Gains that are one round late leave the estimate unbiased, but change its variance.
    weightings = dict.fromkeys(["uniform", "anchored", "optimal"], lambda t, alpha: 1 / (1 + t))
    replace("mean", weighting=weightings, alpha=[0, 0.3, 0.5, 0.6, 0.8, 1], rounds=100)
    replace("epochs", learner=Timid(constants="proof"))
    assert main(["reproduce", "--out", str(tmp_path), "--only", "remark-1,theorem-1,lemma-4"]) == 1
    verdicts = "holds     Remark 1\nfailed    Theorem 1\nfailed    Lemma 4\n"
    assert capsys.readouterr().out.startswith(verdicts)
    assert "Failed" in (tmp_path / "index.html").read_text(encoding="utf-8")
