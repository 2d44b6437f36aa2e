import csv
import io
import json
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2

import jaxcollapse as jc
from jaxcollapse.cli import main, values

pytestmark = [pytest.mark.any_jax, pytest.mark.unoptimised]


def run(capsys, *arguments):
    status = main(list(arguments))
    return status, *capsys.readouterr()


@pytest.mark.slow
def test_a_command_summarises_and_plots(capsys, tmp_path):
    status, out, err = run(capsys, "walk", "--seeds", "500", "--plot", str(tmp_path / "figure.pdf"))
    assert (status, err) == (0, "")
    assert "95% interval" in out and len(out.splitlines()) < 25
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")


def test_csv_and_json_hold_what_python_gives(capsys):
    arguments = "mean --alpha 0:1:11 --weighting Uniform, OPTIMAL --rounds 1e1 --seeds 1_000:2e3"
    rows = list(csv.DictReader(io.StringIO(run(capsys, *arguments.split(), "--format", "CSV")[1])))
    records = json.loads(run(capsys, *arguments.split(), "--format", "json")[1])
    assert [*rows[0]][:2] == ["alpha", "weighting"] and len(rows) == len(records) == 11 * 2 * 10
    assert ",".join(rows[0]).endswith(",t,metric,estimate,se,low,high,exact,seeds")
    fields = {"alpha": [i / 10 for i in range(11)], "weighting": ["uniform", "optimal"]}
    expected = jc.sweep(jc.MeanEstimation(), rounds=10, seeds=range(1000, 2000), **fields)
    expected = expected["mse"].sel(alpha=0.3, weighting="uniform", t=10)
    row = next(r for r in rows if (r["alpha"], r["weighting"], r["t"]) == ("0.3", "uniform", "10"))
    assert float(row["estimate"]) == records[rows.index(row)]["estimate"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("mean --alpha 30", "--alpha must be between 0 and 1, got 30"),
        ("mean --alpha half", "--alpha must be a number such as 0.25, 1000 or 1e5; got 'half'"),
        ("mean --alpha 0:1", "--alpha takes a grid as START:STOP:COUNT"),
        ("mean --alpha 0:1:1e12", "--alpha needs a COUNT"),
        ("mean --alpha 0.1,,0.2", "--alpha has an empty entry"),
        ("mean --weighting best", "--weighting must be one of uniform"),
        ("mean --weighting optimal --assumed-alpha 2", "--assumed-alpha must be between"),
        ("walk --rounds 1.5", "--rounds must be a whole number"),
        ("walk --rounds 1e999999999", "--rounds must be a number"),
        ("walk --seeds 5:5", "--seeds must be a non-empty range"),
        ("walk --format xml", "--format must be one of table, csv, json"),
        ("walk --plot figure.txt", "--plot must end in"),
        ("walk --plot missing/figure.png", "cannot be written"),
        ("walk --alhpa 1", "Did you mean alpha?"),
        ("walk 0.3", "'0.3' follows no option"),
        ("walk --seeds 1e12 --metric survivl", "--metric must be one of survival; got 'survivl'"),
        ("walk --seeds 1e12 --plot a.png --hue beta", "--hue must be one of alpha, t"),
        ("walk --seeds 1e12 --x alpha", "--x arranges a figure. Add --plot FILE."),
        ("walk --seeds 1e12 --plot a.png --alpha 0:1:40 --col alpha", "40 panels"),
        ("retrain --model forest", "--model must be one of categorical, "),
        ("retrain --filter detector:1:0:0:0", "is written detector:HIT_RATE:FALSE_ALARM_RATE"),
        ("walk --histogram speed=0:1:3", "--histogram must be one of survival"),
        ("walk --target speed --rel-se 0.1", "--target must be one of survival"),
        # These get as far as the result's shape, so the defaults and the unlisted field are good.
        ("pac --metric loss", "--metric must be one of error"),
        ("mean --schedule ramp:2 --duration=3,4 --plot a.png --x z", "weighting, duration, t"),
        ("run blend", "run needs FILE:CLASS"),
        ("run missing.py:Blend", "'missing.py' does not exist"),
        ("run jaxcollapse:sweep", "must be a subclass or an instance of jc.Process"),
        ("walk --rel-se -1", "--rel-se must be above 0"),
        ("walk --device abacus", "--device 'abacus' is not available"),
        ("walk --out missing/walk.nc", "--out 'missing/walk.nc' cannot be written"),
        ("walk --out walk.png --plot walk.png", "would replace a result"),
        ("show missing.nc", "'missing.nc' does not exist"),
        ("pac --n 1", "--n must be between 2"),
        ("fly", "No such command"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(arguments, message, capsys):
    status, out, err = run(capsys, *arguments.split())
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


@given(st.integers(0, 2**64))
def test_integers_keep_every_digit(number):
    assert values.integer("key", f"{number:_}") == number


def test_every_option_of_the_mean(capsys):
    arguments = (
        "mean --alpha 0.8 --weighting ema:0.2 --noise Student:9 --schedule ramp:4 --d 2 --mu 3 "
        "--covariance 1,4 --n 5 --origins fixed --with-bias --with-covariance --epsilon 0.1 "
        "--rounds 8 --record 8 --seeds 999 --format json"
    )
    rows = json.loads(run(capsys, *arguments.split())[1])
    assert len(rows) == 2 * (1 + 2 + 4 + 1)
    multiple = jc.exact.variance("ema:0.2", 0.8, 8, schedule="ramp:4", n=5, origins="fixed")
    assert [row["exact"] for row in rows[:2]] == pytest.approx([2 * multiple, 8 * multiple])


def test_storing_merging_and_showing(capsys, tmp_path, monkeypatch):
    def command(text):
        return run(capsys, *text.split())

    monkeypatch.chdir(tmp_path)
    mean = "mean --alpha 0:1:11 --rounds 10"
    for part, seeds in ("a.nc", "0:1000"), ("b.nc", "1000:2000"):
        assert command(f"{mean} --seeds {seeds} --out {part}")[0] == 0
    merged = command("merge b.nc a.nc --out all.nc --format json")[1]
    assert command("show all.nc --format json --plot all.pdf") == (0, merged, "")
    assert json.loads(merged)[0]["seeds"] == 2000 and (tmp_path / "all.pdf").exists()
    for text, message in [
        ("merge a.nc b.nc --out all.nc", "--out 'all.nc' exists"),
        ("merge a.nc all.nc", "'a.nc' and 'all.nc' overlap in the seeds 0:1000"),
        (f"{mean} --key 1 --out a.nc", "its key is 0, not 1"),
        ("show all.pdf", "not a jaxcollapse result"),
    ]:
        status, _, err = command(text)
        assert status == 2 and message in err and len(err.splitlines()) == 1
    arguments = "--key 1 --seeds 1000 --abs-se 1e-9 --out a.nc --overwrite"
    assert "Did not reach abs_se=1e-09." in command(f"{mean} {arguments}")[1]


OWN = '''
import jaxcollapse as jc
from neighbour import START

class Drift(jc.Process):
    """A constant drift.

    Attributes:
        rate: How far a step goes.
    """
    rate: float = 1.0
    metric: str = "Plain"
    steps: int = 1
    backwards: bool = False

    def start(self, rng):
        return START

    def step(self, state, t, rng):
        return state + self.rate * self.steps * (-1 if self.backwards else 1)

    def observe(self, state, t):
        return {"Place": {"Plain": state}[self.metric]}

fast = Drift(rate=10)
'''


def test_running_your_own_process(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "neighbour.py").write_text("START = 1.0")
    (tmp_path / "drift.py").write_text(OWN)
    status, out, _ = run(capsys, "run", "drift.py:fast", "--help")
    assert status == 0 and re.search(r"--rate LIST +How far a step goes. \[default: 10.0\]", out)
    arguments = "run drift.py:Drift --rate log:0.5:2:3 --steps 3 --backwards --rounds 5 --record 5"
    status, out, _ = run(capsys, *arguments.split(), "--format", "json", "--metric", "place")
    assert [row["estimate"] for row in json.loads(out)] == [-5, -11, -23]
    for text, message in [
        ("drift.py:Drift --field-metric Other", "drift.py, line 23: KeyError: 'Other'"),
        ("drift.py:Drift --steps 1.5", "--steps must be a whole number"),
        ("drift.py:Drif", "has no Drif. It has: Drift."),
    ]:
        status, _, err = run(capsys, "run", *text.split())
        assert status == 2 and message in err


def test_distributions_and_targets(capsys):
    arguments = "mean --alpha 0,0.9 --weighting uniform --rounds 100 --seeds 1000 --format json"
    arguments += " --quantiles 0.5 --histogram 0,1,inf --target mse --rel-se 0.5"
    rows = json.loads(run(capsys, *arguments.split())[1])
    first = {(r["metric"], r["mse_bin_left"]): r for r in rows if (r["alpha"], r["t"]) == (0, 1)}
    median, share = first["mse_quantile", None], first["mse_histogram", 0]["estimate"]
    assert median["low"] < chi2(1).median() < median["high"] and median["level"] == 0.5
    assert abs(share - chi2(1).cdf(1)) < 4 * (share * (1 - share) / 1000) ** 0.5


MODEL = """
import jaxcollapse as jc

class Mean(jc.Model):
    def truth(self):
        return 0.0
    def sample(self, params, n, rng):
        return params + rng.normal(n)
    def fit(self, examples, weights, previous, rng):
        return weights @ examples
    def observe(self, params):
        return {"mse": params**2}
"""


def test_your_own_model_resumes_only_if_you_vouch_for_a_change(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    command = "run own_mean.py:Mean --workflow replace --n 4 --rounds 8 --out a.nc --format json"
    (tmp_path / "own_mean.py").write_text(MODEL)
    last = json.loads(run(capsys, *command.split(), "--seeds", "1000")[1])[-1]
    assert abs(last["estimate"] - 8 / 4) < 4 * last["se"]
    (tmp_path / "own_mean.py").write_text(MODEL.replace("params**2", "params * params"))
    status, _, err = run(capsys, *command.split(), "--seeds", "2000")
    assert status == 2 and "--same-code" in err
    out = run(capsys, *command.split(), "--seeds", "2000", "--same-code")[1]
    assert json.loads(out)[-1]["seeds"] == 2000


def test_retrain_names_its_parts(capsys):
    arguments = "retrain --model Gaussian:1:unbiased --distort none,scale-covariance:0.5 --n 10"
    arguments += " --workflow replace --rounds 3 --record 3 --seeds 1000 --format json"
    rows = json.loads(run(capsys, *arguments.split())[1])
    variances = {row["distort"]: row for row in rows if row["metric"] == "fitted_variance"}
    for name, expected in {"none": 1, "scale-covariance:0.5": 0.25}.items():
        assert abs(variances[name]["estimate"] - expected) < 4 * variances[name]["se"]
