import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxcollapse.lanes import _first_set, _pack

first_set = jax.jit(lambda mask: _first_set(_pack(mask), 16))


@given(seed=st.integers(0, 999), density=st.floats(0, 1))
def test_a_batch_holds_distinct_pending_seeds_and_then_copies(seed, density):
    mask = np.random.default_rng(seed).random(256) < density
    mask[seed % 256] = True
    bit, word = map(np.asarray, first_set(mask))
    places = 32 * word + bit
    assert mask[places].all()
    assert len(set(places[: mask.sum()])) == min(mask.sum(), 16)
