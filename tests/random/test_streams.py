import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import LIMIT

import jaxcollapse as jc
from jaxcollapse.experiments.mean import modes
from jaxcollapse.random import transforms
from jaxcollapse.random.philox import philox


@pytest.mark.parametrize(
    "counter, key, expected",
    [  # Random123's known answers for philox4x32 with 10 rounds.
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([2**32 - 1] * 4, [2**32 - 1] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_gives_the_known_answers(counter, key, expected):
    assert np.array(philox(np.uint32(counter), np.uint32(key))).tolist() == expected


def test_transforms_are_accurate_to_float32_on_all_words():
    words = jnp.uint32(
        [0, 1, 2**31, 2**32 - 1, *np.random.default_rng(0).integers(2**32, size=9999)]
    )
    u = np.asarray(transforms.uniform(words), float)
    assert u.min() > 0 and u.max() < 1
    turns = np.asarray(words) / 2**32
    np.testing.assert_allclose(u, turns + 2**-33, rtol=2e-7)
    np.testing.assert_allclose(transforms.exponential(words), -np.log(u), rtol=4e-7)
    np.testing.assert_allclose(transforms.cosine(words), np.cos(2 * np.pi * turns), atol=4e-7)


class Draws(jc.Process):
    def start(self, rng):
        other = jax.random.uniform(rng.key())
        return jnp.array([rng.normal(), *rng.normal(2), rng.uniform(), rng.exponential(), other])

    def step(self, state, t, rng):
        return self.start(rng)

    def observe(self, state, t):
        return {"draws": state}


@pytest.fixture(scope="module")
def draws():
    """Over rounds, kinds of draw and seeds."""
    return jc.trajectories(Draws(), rounds=40, seeds=20_000)["draws"].values


@pytest.mark.parametrize(
    "index, law", list(enumerate(["norm"] * 3 + ["uniform", "expon", "uniform"]))
)
@pytest.mark.slow
def test_draws_follow_their_laws(draws, index, law):
    assert stats.kstest(draws[:, index].ravel(), law).pvalue > 1e-4
    assert stats.kstest(draws[0, index], law).pvalue > 1e-4
    assert stats.kstest(1.02 * draws[:, index].ravel(), law).pvalue < 1e-6


@pytest.mark.parametrize("power", [1, 2])
def test_draws_are_uncorrelated_across_rounds_calls_and_seeds(draws, power):
    columns = draws.reshape(-1, draws.shape[-1]) ** power
    columns = stats.rankdata(np.concatenate([columns[:, 1:], columns[:6, :-1]]), axis=1)
    z = (np.corrcoef(columns) - np.eye(len(columns))) * np.sqrt(columns.shape[1])
    assert np.abs(z).max() < LIMIT + 1  # 30,000 pairs.
    leaky = np.corrcoef(columns[0], columns[1] + 0.1 * columns[0])[0, 1]
    assert leaky * np.sqrt(columns.shape[1]) > LIMIT + 1


def test_normals_with_modes_are_still_independent_and_standard():
    class Latest(jc.Process):
        def start(self, rng):
            return rng.normal(mix=modes.with_modes)

        def step(self, x, t, rng):
            return rng.normal(mix=modes.with_modes)

        def observe(self, x, t):
            return {"x": x}

    seeds, record = 20_000, range(modes.FIRST - 7, modes.FIRST + 41)
    x = jc.trajectories(Latest(), rounds=record[-1], seeds=seeds, record=record)["x"].values

    def worst(x):
        identity = np.eye(len(x))
        return (abs(x @ x.T / seeds - identity) / np.sqrt((1 + identity) / seeds)).max()

    block = x[8 : 8 + modes.SPAN]
    assert max(worst(x), worst(modes.BASIS @ block)) < LIMIT
    assert worst(block - modes.BASIS.T @ modes.BASIS @ block) > LIMIT
