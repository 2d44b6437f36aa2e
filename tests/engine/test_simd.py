"""``simd.vmap`` against JAX's own, on ordinary code and on each operation that it rewrites."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.linalg import cho_factor, cho_solve, solve_triangular

from jaxcollapse.xla import compiler, simd

pytestmark = pytest.mark.unoptimised

LANES = 5
TABLE = np.arange(60.0).reshape(12, 5) ** 1.5


def arithmetic(x, a, i):
    return (
        jnp.clip(x, x[0], 1)[:, None] ** 2 + TABLE[0] * i[0],
        jax.nn.log_softmax(a, 0) + jax.nn.relu(a).T,
        jnp.concatenate([x, TABLE[1], jnp.pad(x[::-2], (1, 2), constant_values=x[3])]),
        jnp.stack([a, a.T, jnp.eye(4)], 1).reshape(6, 8, order="F"),
        jnp.split(x, [3, 10]),
        [*a],
        [jnp.cumsum(a, 1), jnp.cumsum(x), lax.cumsum(jnp.outer(i, x), 1, reverse=True)],
        jnp.convolve(x, x[:3]),
        jax.grad(lambda x: jnp.sum(jnp.tanh(x[:4] @ a) * x[i[:4] % 37]))(x),
        3.0,
    )


def reductions(x, a, i):
    gaps, long = x.at[i[0] % 37].set(jnp.nan), jnp.outer(x, x[:31]).ravel()
    return (
        [x[:n].sum() for n in (0, 1, 12, 13, 25, 37)],
        [long.sum(), long.max(), a.prod(0), a.min((0, 1)), gaps.max(), i.sum(), (x > 2).any()],
        [x.argmax(), (i % 3).argmin(), gaps.argmin(), a.argmax(0), (x > 0).argmax(), a.var(1)],
        [a @ a, x @ x, TABLE[:, :4] @ a, i @ i, jnp.einsum("ij,kj,il->ilk", a, a[1:], a[:, :2])],
        [jnp.tensordot(a, a.T, 2), np.tri(20, 37) @ x],
    )


def sorting(x, a, i):
    odd = x.at[:5].set(jnp.array([jnp.nan, -jnp.nan, jnp.inf, -jnp.inf, -0.0]))
    return (
        [jnp.sort(odd), jnp.sort(x[:1]), jnp.sort(a, 0, descending=True), jnp.sort(i > 0)],
        [jnp.argsort(odd.round()), jnp.lexsort((x[:9], i % 2)), jnp.median(x[:32])],
        lax.top_k(x, 3),
    )


def reading(x, a, i):
    return (
        [x[i], x.at[i].get(mode="fill"), x[:3][i], jnp.asarray(TABLE)[i, 1:4], a[i % 4, i // 4]],
        [jnp.take_along_axis(a, i[:8].reshape(4, 2) % 4, 1), a[:, i[0]], a[np.array([2, 0])]],
        [
            lax.dynamic_slice(a, (i[0], np.int32(1)), (2, 3)),
            jnp.searchsorted(np.linspace(-2, 2, 21), x),
            jnp.searchsorted(np.linspace(-2, 2, 99), x),
            jnp.searchsorted(jnp.sort(x.round()), x.at[0].set(np.nan).round(), side="right"),
        ],
        [x[i.astype(np.uint8)], jnp.roll(x, i[1]), jnp.diagonal(a)],
    )


def writing(x, a, i):
    return (
        [x.at[i].add(x[:9]), x.at[i].max(0.5, mode="clip"), x.at[i[0]].set(7), x.at[i].min(-1)],
        [a.at[i[0] % 5, 1:3].set(x[:2]), a.at[:, 2].set(x[:4]), a.at[np.array([1, 1])].add(1)],
        [x.at[i[0]].apply(jnp.sin), x.at[i].mul(2), lax.dynamic_update_slice(x, a[0], (i[2],))],
        [jnp.histogram(x, 6, (-1, 1))[0], jnp.bincount(i, length=40), (x > 0).at[i].set(True)],
    )


def control(x, a, i):
    def shift(carry, row):  # The third entry is batched only after two rounds.
        return (row.sum(), carry[0], carry[1], carry[3] + 1), (carry[2], carry[3])

    branches = [jnp.sin, lambda x: x * x[0], lambda x: jnp.ones(37)]
    return (
        lax.scan(shift, (0.0, 0.0, 0.0, 0), a, reverse=True),
        lax.while_loop(lambda c: c[0] < i[0], lambda c: (c[0] + 7, c[1] + x), (0, 0 * x)),
        lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] @ a), (0, jnp.ones(4))),
        lax.fori_loop(0, 4, lambda k, y: lax.switch(k, branches, y).at[k].set(y[k + 1]), x),
        lax.switch(i[0] % 3, branches, x),
        lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos),
        jax.checkpoint(jnp.sin)(x),
    )


def matrices(x, a, i):
    positive, b = a @ a.T + jnp.eye(4), x[:16].reshape(4, 4)
    return (
        [jnp.linalg.solve(a, x[:4]), jnp.linalg.inv(positive), *jnp.linalg.slogdet(a)],
        [lax.linalg.lu(a), lax.linalg.lu(a.at[:, 1].set(0)), jnp.linalg.eigvalsh(positive)],
        [jnp.linalg.cholesky(positive), jnp.linalg.cholesky(a), cho_solve(cho_factor(positive), b)],
        solve_triangular(positive, b, trans=1, unit_diagonal=True),
        lax.linalg.triangular_solve(positive, b, left_side=False, lower=True),
        jnp.linalg.solve(jnp.outer(x, x) + jnp.eye(37), x),
    )


def keys(x, a, i):
    first, second = jax.random.split(jax.random.wrap_key_data(i[:2].astype(np.uint32)))
    return (
        jax.random.normal(first, (3, 2)),
        jax.random.bits(jax.random.fold_in(second, i[3]), (5,), np.uint8),
        jax.random.permutation(second, x),
        jax.random.key_data(jax.random.split(first, 3)[i[0] % 3]),
    )


@pytest.mark.parametrize(
    "function, dtype",
    [
        (f, "f4")
        for f in (arithmetic, reductions, sorting, reading, writing, control, matrices, keys)
    ]
    + [(f, "f8") for f in (sorting, reading, control)],
)
def test_it_gives_what_vmap_gives_under_a_further_vmap(function, dtype):
    """The outer batch, like a tile's cells, shares the indices."""
    rng = np.random.default_rng(0)
    x, a = (rng.normal(size=(2, *shape, LANES)).astype(dtype) for shape in [(37,), (4, 4)])
    i = rng.integers(-45, 45, (9, LANES), np.int32)

    def run(batched):
        outer = jax.jit(jax.vmap(batched, (0, 0, None)))
        return jax.tree.leaves_with_path(compiler.build(outer.lower(x, a, i), "cpu")(x, a, i))

    with jax.default_device("cpu"), jax.enable_x64(dtype == "f8"):
        expected, found = run(jax.vmap(function, -1, -1)), run(simd.vmap(function, LANES))
    for (path, want), (_, got) in zip(expected, found, strict=True):
        assert got.dtype == want.dtype
        np.testing.assert_allclose(got, want, 2e-4, 2e-4, err_msg=str(path), strict=True)


@pytest.mark.parametrize("n", [2, 3, 6, 11, 13])
def test_the_network_sorts_every_sequence_of_zeros_and_ones(n):
    """Which shows that it sorts every sequence."""
    bits = np.arange(2**n, dtype=np.int32) >> np.arange(n, dtype=np.int32)[:, None] & 1
    np.testing.assert_array_equal(jax.jit(simd.vmap(jnp.sort, 2**n))(bits), np.sort(bits, 0))


def test_a_long_float32_sum_keeps_its_digits():
    x = np.random.default_rng(0).random((100_003, 2), np.float32)
    np.testing.assert_allclose(jax.jit(simd.vmap(jnp.sum, 2))(x), x.sum(0, float), 3e-7)
