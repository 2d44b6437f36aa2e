"""The loop's fields in combination, against a NumPy loop that keeps every example in a list."""

import numpy as np
import pytest
from support import LIMIT, Mean

import jaxcollapse as jc

ROUNDS, SEEDS = 6, 20_000
LATE_AND_FIXED = {"schedule": lambda t, alpha: alpha * (t > 2), "origins": "fixed"}


class RunningMean(Mean):
    def statistics(self, examples, weights):
        return weights @ examples


def shift(params):
    """Makes each earlier fit differ in its mean, so that wrong weights and sources show."""
    return params + 1


def positive(examples, synthetic, params, rng):
    return (examples > params) | ~synthetic & (examples > 0)


def graded(examples, synthetic, params, rng):
    return (examples > 1) * (1 + synthetic * examples**2)


def growing(t):
    return 2 + t % 3 + t // 2


def reference(alpha, n, workflow, origins="bernoulli", keep_first=False, source="latest", **more):
    """The fits over (round, seed), as docs/retraining.md defines them."""
    rng, rows = np.random.default_rng(0), np.arange(SEEDS)[:, None]
    size = n if callable(n) else lambda t: n
    batches, weights = [rng.normal(size=(SEEDS, size(1)))], [np.ones((SEEDS, size(1)))]
    fits, shares = [batches[0].mean(1)], [weights[0] / size(1)]
    for t in range(2, ROUNDS + 1):
        shape, a = (SEEDS, size(t)), more.get("schedule", lambda t, a: a)(t, alpha)
        synthetic = rng.random(shape) < a
        if origins == "fixed":
            synthetic[:] = np.arange(size(t)) < np.floor(a * size(t) + 0.5001)
        kind, _, k = source.partition(":")
        made_by = rng.integers(max(0, t - 1 - int(k or t)), t - 1, shape)
        if kind in ("latest", "lag"):
            made_by[:] = max(0, t - 1 - int(k or 1))
        x = synthetic * shift(np.transpose(fits)[rows, made_by]) + rng.normal(size=shape)
        w = np.where(synthetic, more.get("synthetic_weight", 1.0), 1.0)
        w *= more.get("filter", lambda *_: 1)(x, synthetic, fits[-1][:, None], None)
        batches.append(x), weights.append(w)

        kind, _, k = workflow.partition(":")
        if kind in ("ema", "uniform"):
            gain, total = float(k or 1 / t), w.sum(1, keepdims=True)
            given = gain * (total > 0)
            shares = [*(s * (1 - given) for s in shares), given * w / np.maximum(total, 1e-30)]
            shares[0] = np.maximum(shares[0], keep_first * gain / size(t))
            used = shares
        else:
            width = {"replace": 1, "window": int(k or 0)}.get(kind, t)
            used = [w * (i >= t - width or (keep_first and i == 0)) for i, w in enumerate(weights)]
        used = np.hstack(used)
        if kind == "subsample":
            pool = used[:, keep_first * size(1) :]
            ranks = np.where(pool > 0, rng.random(pool.shape), 2).argsort(1).argsort(1)
            pool *= ranks < size(t)
        total = used.sum(1)
        fit = (used * np.hstack(batches)).sum(1) / np.maximum(total, 1e-30)
        fits.append(np.where(total > 0, fit, fits[-1]))
    return np.array(fits)


def distance(ours, theirs):
    """The largest difference in standard errors, over rounds, in two moments and a quantile."""
    level = np.median(theirs, 1, keepdims=True)
    pairs = (ours, theirs), (ours**2, theirs**2), (ours > level, theirs > level)
    return max(
        (abs(a.mean(1) - b.mean(1)) / np.sqrt((a.var(1) + b.var(1)) / SEEDS)).max()
        for a, b in pairs
    )


def case(workflow, wrong, alpha=0.6, n=3, **fields):
    fields |= {"alpha": alpha, "n": n, "workflow": workflow}
    return pytest.param(fields, wrong, id="-".join([workflow, *list(fields)[:-3]]))


@pytest.mark.parametrize(
    "fields, wrong",
    [
        case("accumulate", {"workflow": "uniform"}, n=growing, filter=positive),
        case("uniform", {"source": "latest"}, n=growing, source="all", **LATE_AND_FIXED),
        case("replace", {"source": "lag:2"}, 1, source="lag:3", filter=positive),
        case("replace", {"keep_first": False}, n=growing, keep_first=True, synthetic_weight=0.3),
        case("window:2", {"source": "all"}, keep_first=True, source="recent:2", filter=graded),
        case("ema:0.6", {"keep_first": False}, n=growing, keep_first=True, filter=graded),
        case("subsample", {"workflow": "accumulate"}, keep_first=True),
        case("subsample", {"n": 5}, n=growing, filter=graded),
    ],
)
@pytest.mark.slow
def test_the_loop_is_the_one_that_the_manual_defines(fields, wrong):
    def fits(model):
        loop = jc.Retraining(model, distort=shift, **fields)
        return jc.trajectories(loop, rounds=ROUNDS, seeds=SEEDS)["mean"].values

    stored = fits(Mean())
    assert distance(stored, reference(**fields)) < LIMIT
    assert distance(stored, reference(**fields | wrong)) > LIMIT
    if fields["workflow"] in ("accumulate", "window:2", "ema:0.6"):  # Each way to merge them.
        np.testing.assert_allclose(fits(RunningMean()), stored, 1e-4, 1e-5)
