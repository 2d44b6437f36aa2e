"""The most random words and arithmetic that XLA gets from a device, with nothing else to do."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxcollapse.random.philox import philox
from jaxcollapse.xla import compiler, hardware

_CHAINS, _LINKS = 8, 16  # Enough independent work to hide the latency of each operation.


def _words(i: Array, x: Array) -> Array:
    a, b, c, d = philox((jnp.uint32(i), x, 0, 0), (np.uint32(1), np.uint32(2)))
    return a ^ b ^ c ^ d


def _arithmetic(i: Array, x: Array) -> Array:
    chains = [x + k for k in range(_CHAINS)]
    for _ in range(_LINKS):
        chains = [y * x + 0.25 for y in chains]
    return sum(chains) * 2.0**-5


def _rate(step: Callable[[Array, Array], Array], dtype: Any, platform: str) -> float:
    """Elements stepped a second, by all workers together."""
    workers, (_, scale, _) = hardware.describe(jax.local_devices(backend=platform))
    options = compiler.OPTIONS[platform]
    run = jax.jit(lambda x: lax.fori_loop(0, 2000, step, x), compiler_options=options)
    inputs = [jax.device_put(np.zeros(2**14 * scale, dtype), device) for device in workers]
    times = []
    with ThreadPoolExecutor(len(workers)) as pool:
        for _ in range(9):
            started = time.perf_counter()
            list(pool.map(lambda x: run(x).block_until_ready(), inputs))
            times.append(time.perf_counter() - started)
    return 2000 * sum(x.size for x in inputs) / min(times)


def measure(platform: str) -> dict[str, float]:
    """Words of Philox4x32-10, and float32 operations (two to a multiply-add), a second."""
    return {
        "words": 4 * _rate(_words, np.uint32, platform),
        "flops": 2 * _CHAINS * (_LINKS + 1) * _rate(_arithmetic, np.float32, platform),
    }
