"""Nothing that a user's code reads may be served from an older kernel."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import Drift

import jaxcollapse as jc
from jaxcollapse.engine.metric_set import MetricSet
from jaxcollapse.engine.structure import split
from jaxcollapse.engine.trace import trace

pytestmark = pytest.mark.unoptimised

TABLE = np.ones(50, np.float32)


def read(x):
    return jnp.asarray(TABLE)[x.astype(int) % 50]


jitted = jax.jit(read)


jitted_constant = jax.jit(lambda: TABLE[-1])


def loop_body(i, x):
    return read(x)


def on_host(x):
    return TABLE[0] + 0 * x


READERS = {
    "jit": jitted,
    "fresh jit": lambda x: jax.jit(lambda x: read(x))(x),
    "loop": lambda x: jax.lax.fori_loop(0, 2, loop_body, x),
    "vmap": lambda x: jax.vmap(jitted)(x[None])[0],
    "grad": lambda x: jax.grad(lambda x: x * jax.lax.fori_loop(0, 2, loop_body, x))(x),
    "closure": lambda x: jax.lax.fori_loop(0, 2, lambda _, x: read(x), x),
    "constant": lambda x: x * jitted_constant(),
    "branch": lambda x: jax.lax.cond(x > 0, read, jitted, x),
    "callback": lambda x: jax.pure_callback(on_host, x, x, vmap_method="expand_dims"),
}


class Jump(jc.Shortcut):
    def states(self, carry, t, tile):
        return read(carry.states)


class Helped(Drift):
    def only_for_a_shortcut(self, x):
        return read(x)


class Asks(jc.Shortcut):
    def states(self, carry, t, tile):
        return tile.process.only_for_a_shortcut(carry.states)


def fingerprint(reader=jnp.sin, shortcut=jc.Shortcut):
    cell = split([Helped(), shortcut(), MetricSet.parse(None, {"read": reader})])
    return trace(cell, "float32").fingerprint


@pytest.mark.parametrize(
    "code", [*({"reader": x} for x in READERS.values()), {"shortcut": Jump}, {"shortcut": Asks}]
)
def test_the_fingerprint_follows_a_global(code, monkeypatch):
    before = fingerprint(**code)
    assert fingerprint(**code) == before
    monkeypatch.setitem(globals(), "TABLE", np.r_[TABLE[:-1], np.float32(2)])
    assert fingerprint(**code) != before


@pytest.mark.slow
def test_a_global_inside_a_users_jit_reaches_the_kernel(monkeypatch):
    for value in (3, 4):
        monkeypatch.setitem(globals(), "TABLE", np.full(50, value, np.float32))
        arguments = {"rounds": 2, "metrics": {"read": jitted}}
        assert (jc.sweep(Drift(), seeds=2, **arguments)["read"] == value).all()
        assert (jc.rollout(Drift(), **arguments)["read"] == value).all()


def test_the_fingerprint_is_the_same_in_another_process():
    code = f"""
import runpy
names = runpy.run_path({__file__!r})
print(*(names["fingerprint"](x, names["Jump"]).hex() for x in names["READERS"].values()))
"""
    paths = f"import sys; sys.path[:0] = {sys.path!r}"
    output = subprocess.run([sys.executable, "-c", paths + code], capture_output=True, text=True)
    assert output.stdout.split() == [fingerprint(x, Jump).hex() for x in READERS.values()], output
