import jax
import numpy as np
import pytest

import jaxcollapse as jc


@pytest.fixture
def with_rng():
    """Runs ``function(rng)`` once, compiled, on seeded random numbers."""

    def run(function):
        draws, generator = [], np.random.default_rng(0)

        def dry_run():
            function(rng := jc.Rng(1))
            draws.extend(rng.draws)

        jax.eval_shape(dry_run)
        values = [
            generator.integers(2**32, size=draw.shape, dtype=np.uint32)
            if draw.kind == "bits"
            else generator.normal(size=draw.shape)
            for draw in draws
        ]
        return jax.device_get(jax.jit(lambda values: function(jc.Rng(1, values)))(values))

    return run
