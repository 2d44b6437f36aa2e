"""What is timed: the main workloads of each process, and shapes that nothing was tuned to."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import baselines as b
import baselines_cuda as cuda
import baselines_mean as m
import baselines_pac as pac
import baselines_refit as refit
import numpy as np
import own_processes
from kernels import Blend

import jaxcollapse as jc

Baseline = Callable[[np.ndarray, np.ndarray, int], b.Estimate]


# Each of ``own_processes``: what it is, and its seeds.
OWN = {
    "Mixture": ("Two components by EM, n = 100", 1000),
    "Logistic": ("Newton's method with `jnp.linalg.solve`, d = 5, n = 200", 400),
    "Symbols": ("`rng.multinomial(2000, p)` over 600 symbols", 200),
    "Network": ("A 64-32-10 network, 20 steps, n = 128", 12),
    "KMeans": ("k-means, 4 centres in the plane, n = 200", 400),
    "Laplace": ("Quartiles by `jnp.quantile`, n = 200", 1000),
    "Principal": ("PCA by `jnp.linalg.eigh`, d = 6, n = 100", 400),
    "Autoregression": ("AR(2), drawn by `lax.scan`, n = 200", 1000),
    "Histogram": ("`jnp.histogram` of `jax.random.choice`, n = 300", 400),
}

PROCESSES = {
    "mean": jc.MeanEstimation,
    "walk": jc.RandomWalk,
    "pac": jc.RecursiveLearning,
    "refit gaussian": jc.GaussianRefit,
    "refit categorical": jc.CategoricalRefit,
    "refit regression": jc.RegressionRefit,
    "retrain": jc.Retraining,
    "own": Blend,
    **{name: getattr(own_processes, name) for name in OWN},
}


class Workload(NamedTuple):
    """``alphas`` is one value, or a count of them spread evenly over [0, 1].

    Attributes:
        record: ``"even"`` for 32 evenly spaced rounds, ``"last"``, or else as for ``jc.sweep``.
        words, flops: What a plain loop needs: random words for a seed's round, and operations for
            an update. They give the shares of a device's ceilings.
        trial: How many seeds a baseline runs. By default, as many as take it half a second.
        spelled: Strings for the command line, for fields that are objects.
    """

    name: str
    command: str
    fields: dict[str, Any]
    alphas: int | float
    seeds: int
    rounds: int
    baselines: Mapping[str, Baseline] = {}
    record: str | None = "even"
    words: float | None = None
    flops: float | None = None
    trial: int | None = None
    spelled: Mapping[str, str] = {}

    @property
    def values(self) -> np.ndarray:
        many = isinstance(self.alphas, int)
        return np.linspace(0, 1, int(self.alphas)) if many else np.array([self.alphas])

    def arguments(self) -> dict[str, Any]:
        even = np.unique(np.linspace(0, self.rounds, 33)[1:].round().clip(1).astype(int))
        sizes = {"seeds": self.seeds, "rounds": self.rounds, "alpha": self.values}
        return sizes | {"record": {"even": even, "last": even[-1:]}.get(self.record, self.record)}

    def command_line(self) -> list[str] | None:
        fields = {**self.fields, **self.spelled}
        if self.command in ("own", *OWN) or not all(
            isinstance(v, str | int) for v in fields.values()
        ):
            return None
        given = {
            name: value for name, value in (fields | self.arguments()).items() if value is not None
        }
        options = (f"--{name}={','.join(map(str, np.ravel(v)))}" for name, v in given.items())
        return [*self.command.split(), *options]


def _bind(baseline: Callable[..., b.Estimate], *rest: Any) -> Baseline:
    return lambda alphas, record, seeds: baseline(alphas, record, seeds, *rest)


def _mean(name: str, *shape: Any, baselines: Any = None, **fields: Any) -> Workload:
    alphas, seeds, rounds, *record = shape
    tuned = {"Numba": b.mean_numba, "NumPy": b.mean_numpy, "CUDA": cuda.mean_cuda}
    baselines = {} if fields and not baselines else baselines or tuned
    work = Workload(
        name, "mean", {"weighting": "uniform"} | fields, alphas, seeds, rounds, baselines
    )
    return work._replace(
        record=(*record, "even")[0], **({} if fields else {"words": 1, "flops": 2})
    )


def _walk(*shape: Any) -> Workload:
    tuned = {"Numba": b.walk_numba, "NumPy": b.walk_numpy, "CUDA": cuda.walk_cuda}
    return Workload("Walk", "walk", {}, *shape[:3], tuned, *shape[3:], words=1, flops=3)


def _three_point(*shape: Any) -> Workload:
    tuned = {"Numba": _bind(b.three_point_numba, 20), "NumPy": _bind(b.three_point_numpy, 20)}
    return Workload(
        "Three-point ERM", "pac", {"n": 20}, *shape[:3], tuned, *shape[3:], words=2, flops=3
    )


def _own(*shape: Any) -> Workload:
    tuned = {"Numba": refit.golden_numba, "CUDA": cuda.blend_cuda}
    return Workload("Your own process", "own", {}, *shape[:3], tuned, *shape[3:], words=2, flops=4)


def _learning(problem: str, learner: str, *shape: Any, **fields: Any) -> Workload:
    fields = {"problem": problem, "learner": learner, "n": 10} | fields
    notes = "".join(
        f", {k} = {v}" for k, v in fields.items() if k == "ties" or (k == "n" and v != 10)
    )
    return Workload(f"`{learner}` on `{problem}`{notes}", "pac", fields, *shape, record=None)


def _finite(learner: str, alphas: int | float, seeds: int, shared: bool) -> Workload:
    work = _learning("singletons:255", learner, alphas, seeds, 1024)
    name = "Numba, shared counts" if shared else "Numba, counts"
    process = jc.RecursiveLearning(**work.fields)
    return work._replace(baselines={name: _bind(pac.finite_numba, process, shared)}, record="even")


def _refit(model: str, workflow: str, alphas: int | float, seeds: int, **fields: Any) -> Workload:
    n, accumulate, baselines = fields["n"], workflow == "accumulate", {}
    if model == "gaussian":
        baselines["Numba"] = _bind(refit.gaussian_numba, n, fields["d"], accumulate)
    elif model == "categorical":
        zipf = 1 / np.arange(1, 1001)
        rest = n, zipf / zipf.sum(), accumulate
        baselines["Numba"] = _bind(refit.categorical_numba, *rest)
    elif alphas == 1:
        baselines["published"] = _bind(
            refit.regression_published, n, fields["d"], accumulate, False
        )
    if alphas == 1 and model == "gaussian":
        baselines["NumPy"] = _bind(refit.gaussian_numpy, n, fields["d"], accumulate)
    elif model == "categorical":
        baselines["NumPy"] = _bind(refit.categorical_numpy, *rest)

    name = ", ".join([model.title(), f"`{workflow}`", *(f"{k} = {v}" for k, v in fields.items())])
    fields |= {"workflow": workflow} | ({"probabilities": "zipf"} if model == "categorical" else {})
    baselines = baselines if workflow in ("replace", "accumulate") else {}
    return Workload(name, f"refit {model}", fields, alphas, seeds, 128, baselines)


def main() -> Iterator[Workload]:
    yield _mean("Mean", 32, 2**19, 1024)
    yield _mean("Mean", 0.7, 2**20, 1024)
    yield _mean(
        "Mean, against textbook JAX", 32, 2**19, 1024, baselines={"textbook JAX": b.mean_textbook}
    )
    yield _walk(32, 2**17, 4096)
    yield _three_point(32, 2**18, 1024)
    yield _learning("threshold", "erm", 8, 10_000, 1000, n=100)
    for learner in ("erm", "certified"):
        yield _finite(learner, 0.8, 2**14, shared=False)
    for workflow in ("replace", "accumulate"):
        yield _refit("gaussian", workflow, 1.0, 2**20, n=100, d=1)
        yield _refit("gaussian", workflow, 1.0, 2**14, n=100, d=10)
        yield _refit("categorical", workflow, 1.0, 2**11, n=1000)
        yield _refit("regression", workflow, 1.0, 2**14, n=100, d=10)
    yield _own(32, 2**17, 1024)


def shapes() -> Iterator[Workload]:
    for alphas, seeds, rounds, record in [
        (0.7, 10**7, 10, None),
        (0.7, 10**6, 1000, None),
        (7, 5 * 10**6, 100, None),
        (7, 1000, 10**6, None),
        (7, 10**5, 3000, "all"),
        (100, 2 * 10**6, 100, "all"),
        (100, 10**5, 3000, None),
        (1000, 10**6, 10, None),
        (1000, 10**4, 10**4, None),
        (1000, 100, 10**5, None),
    ]:
        yield _mean("Mean", alphas, seeds, rounds, record)
        yield _walk(alphas, seeds, rounds, record)
        yield _three_point(alphas, seeds, rounds, record)
    yield _own(126, 10**6, 20, "all")
    yield _own(126, 10**6, 20, "last")


def losses() -> Iterator[Workload]:
    """The shapes and variants on which tuned Numba does best."""
    for shape in (
        (100, 5 * 10**5, 100, "all"),
        (1000, 5 * 10**5, 10, None),
        (1000, 100, 10**5, None),
    ):
        yield _mean("Mean", *shape)
        yield _three_point(*shape)
    yield _mean("Mean", 600, 10**4, 2500, None)
    yield _own(126, 10**6, 20, "all")
    window = {"Numba": _bind(m.window_numba, 16)}
    yield _mean("Mean, `window:16`", 32, 2**17, 1024, baselines=window, weighting="window:16")
    yield _finite("certified", 7, 4000, shared=True)


def variants() -> Iterator[Workload]:
    size = 7, 10**5, 1000, None
    for weighting in ("anchored", "optimal", "first", "last", "ema:0.1", "window:100"):
        yield _mean(f"Mean, `{weighting}`", *size, weighting=weighting)
    for noise in ("uniform", "laplace", "rademacher", "exponential"):
        yield _mean(f"Mean, `{noise}` noise", *size, noise=noise)
    diagonal, root = np.arange(1.0, 101), np.random.default_rng(0).normal(size=(100, 100))
    for alphas in (0.7, 32):
        for name, seeds, baseline, argument, fields in [
            ("`student:5` noise", 2**18, b.mean_numba, 5.0, {"noise": "student:5"}),
            ("`window:16`", 2**18, m.window_numba, 16, {"weighting": "window:16"}),
            ("pool of 100", 2**18, m.pool_numba, 100, {"n": 100}),
            ("d = 100, diagonal", 2**12, m.diagonal_numba, diagonal, {"covariance": diagonal}),
            ("d = 100, full", 2**12, m.full_numpy, root @ root.T, {"covariance": root @ root.T}),
        ]:
            rival = {"NumPy" if baseline is m.full_numpy else "Numba": _bind(baseline, argument)}
            yield _mean(f"Mean, {name}", alphas, seeds, 1024, baselines=rival, **fields)

    for problem in ("three-point", "threshold", "singletons:255"):
        for learner in ("erm", "explore", "disagreement", "final-round", "certified"):
            yield _learning(problem, learner, 7, 2000, 1000)
    for learner in ("erm", "certified"):
        yield _finite(learner, 7, 4000, shared=False)
        yield _finite(learner, 7, 4000, shared=True)

    for workflow in ("accumulate", "subsample"):
        yield _refit("gaussian", workflow, 7, 10**4, n=10, d=1)
        yield _refit("categorical", workflow, 7, 300, n=100)
        yield _refit("regression", workflow, 7, 100, n=100, d=10)


def small() -> Iterator[Workload]:
    """A notebook's first try, and how the cost grows with the horizon."""
    yield _mean("Mean", 11, 1000, 100, None)._replace(baselines={})
    yield _walk(11, 1000, 100, None)._replace(baselines={})
    yield _three_point(11, 1000, 100, None)._replace(baselines={})
    for rounds in (10**4, 10**6):
        yield _walk(7, 10**5, rounds, None)._replace(baselines={})


def models() -> Iterator[Workload]:
    from workloads_models import cases  # It needs scikit-learn.

    for name, spelling, fields, (seeds, trial), rivals in cases():
        baselines = {rival: _bind(*call) for rival, call in rivals.items()}
        fields, spelled = fields | {"workflow": "replace"}, {"model": spelling}
        work = Workload(name, "retrain", fields, 4, seeds, 50, baselines, "all")
        yield work._replace(trial=trial, spelled=spelled)


def own() -> Iterator[Workload]:
    import baselines_own  # It needs threadpoolctl.

    for name, (title, seeds) in OWN.items():
        rival = {"NumPy, per core": getattr(baselines_own, name.lower())}
        yield Workload(title, name, {}, 4, seeds, 20, rival, "all", trial=seeds)


SUITES = {suite.__name__: suite for suite in (main, losses, shapes, variants, small, models, own)}
