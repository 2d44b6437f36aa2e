"""The mean's recursion, for one round and for many. All values are centred at the true mean."""

from collections.abc import Sequence
from typing import Any

from jax import Array


def innovation(error: Array, natural: Array, noise: Array) -> Array:
    """``X_t - Y_{t-1} = U_t - b Y_{t-1}``. It takes ``b = 1 - alpha``, which float32 keeps."""
    return noise - natural * error


def block_weights(gains: Any, natural: Sequence[Any] | Array) -> tuple[list[Array], Array]:
    """``w`` and ``loss`` such that rounds of ``y += g_k innovation`` add ``w . U - loss y`` in all.

    Rounds lie along the first axis. Going backwards, ``1 - loss`` is the product of the later
    rounds' ``1 - b_k g_k``.
    """
    loss: Any = 0.0
    weights = []
    for k in reversed(range(len(gains))):
        loss, weight = earlier_round(loss, (gains[k], natural[k]))
        weights.append(weight)
    return weights[::-1], loss


def earlier_round(loss: Any, gain_and_natural: tuple[Any, Any]) -> tuple[Array, Array]:
    """A step of ``block_weights``: the loss with one more round before, and its weight."""
    gain, natural = gain_and_natural
    weight = gain - gain * loss
    return loss + weight * natural, weight
