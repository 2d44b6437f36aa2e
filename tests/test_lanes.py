import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxcollapse.lanes import _first_true

first_true = jax.jit(_first_true, static_argnums=1)


@given(seed=st.integers(0, 999), density=st.floats(0, 1))
def test_a_batch_holds_distinct_pending_seeds_and_then_copies(seed, density):
    mask = np.random.default_rng(seed).random(256) < density
    mask[seed % 256] = True
    places, count = map(np.asarray, first_true(mask, 16))
    assert count == mask.sum() and mask[places].all()
    assert len(set(places)) == min(count, 16)
