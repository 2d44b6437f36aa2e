"""Drawing a round's examples, from the natural law and from earlier fits."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxcollapse import checks
from jaxcollapse.random.rng import Rng

from . import store
from .contamination import whole_examples
from .model import Model

if TYPE_CHECKING:
    from .retraining import Fit, Retraining

MAX_DRAWN = 500_000
"""The most numbers in one round's examples, where each is drawn."""


def check(loop: "Retraining") -> None:
    check_size(max(loop.sizes.first, loop.sizes.width), 1, "with these settings")
    if loop.model.fixed_design() and loop.sizes.vary:
        raise ValueError("n must be a number under a fixed design, whose rows never change.")


def check_size(n: int, each: int, when: str) -> None:
    if n * each > MAX_DRAWN:
        raise ValueError(
            f"n must be at most {MAX_DRAWN // each:,} {when}, where every example is drawn; "
            f"got {n:,}."
        )


def synthetic_flags(loop: "Retraining", rng: Rng) -> Array:
    """Which of a later round's examples are synthetic. Under fixed origins, the last ones."""
    width = loop.sizes.width
    if not loop.mixed:
        return jnp.ones(width, bool)
    if loop.origins == "fixed":
        return jnp.arange(width) >= natural_count(loop, rng)
    return ~rng.bernoulli(loop.contamination.natural(rng.round.astype(float)), width)


def natural_count(loop: "Retraining", rng: Rng) -> Any:
    """How many of a later round's examples are natural."""
    if not loop.mixed:
        return 0
    n, share = loop.sizes.at(rng.round), loop.contamination.natural(rng.round.astype(float))
    if loop.origins == "fixed":
        return n - whole_examples(1 - share, n)
    if loop.counts is None:
        return rng.binomial(n, share.clip(0, 1)).astype(float)
    return loop.counts.draw(share, rng)


def natural(loop: "Retraining", n: int, design: Any, rng: Rng) -> Any:
    """``n`` natural examples. A fixed ``design`` gets new labels if the model has a truth."""
    model, source = loop.model, "natural"
    given: Any = loop.natural
    if given is not None:
        found = given(n, rng) if design is None else design
    elif model.is_supervised():
        x = model.covariates(n, rng) if design is None else design[0]
        found, source = (x, model.label(_truth(model), x, rng)), _named(model, "label")
    else:
        found, source = model.sample(_truth(model), n, rng), _named(model, "sample")
    if model.is_supervised():
        if not isinstance(found, tuple | list) or len(found) != 2:
            raise TypeError(f"natural must give a pair (x, y), since {model} has a label method.")
        found = tuple(found)
    return _checked_rows(source, found, n)


def ring(loop: "Retraining", params: Any) -> Any:
    """The ring of fits that a source chooses from, full of the first."""
    if loop.depth == 1:
        return None
    params = _distorted(loop, params)
    size = sum(jnp.size(x) for x in jax.tree.leaves(params))
    store.check_fits(
        size * loop.depth, f"source {loop.source}", "Run fewer rounds, or use a shorter recent:K."
    )
    return store.repeated(params, loop.depth)


def examples(loop: "Retraining", fit: "Fit", synthetic: Array, rng: Rng) -> tuple[Any, Any, Any]:
    """A later round's examples, their natural labels if any, and the ring with the latest fit."""
    model, n, supervised = loop.model, loop.sizes.width, loop.model.is_supervised()
    real: Any = natural(loop, n, fit.design, rng) if loop.mixed or supervised else None
    x, real = real if supervised else (None, real)

    def make(params: Any, x: Any, n: int, rng: Rng) -> Any:
        made = model.label(params, x, rng) if supervised else model.sample(params, n, rng)
        return _checked_rows(_named(model, "label" if supervised else "sample"), made, n)

    params, earlier = _distorted(loop, fit.params), fit.earlier
    if earlier is None:
        made = make(params, x, n, rng)
    else:
        earlier = store.write(earlier, store.repeated(params, 1), (rng.round - 2) % loop.depth)
        slots = loop.source.slots(loop.depth, n, rng)

        def make_one(slot: Array, x: Any, rng: Rng) -> Any:
            return store.read(make(store.read(earlier, slot), store.repeated(x, 1), 1, rng), 0)

        if slots.ndim:
            made = _each(make_one, slots, x, rng)
        else:
            made = make(store.read(earlier, slots), x, n, rng)
    if real is not None and _shapes(made) != _shapes(real):
        raise TypeError(
            f"{type(model).__name__} makes {'labels' if supervised else 'examples'} of the shapes "
            f"{_shapes(made)}, but the natural ones have {_shapes(real)}. Make them agree."
        )
    made = store.where(synthetic, made, real) if loop.mixed else made
    return ((x, made), real, earlier) if supervised else (made, None, earlier)


def checked_fit(model: Model, params: Any, previous: Any) -> Any:
    """A fit as arrays, which must keep their shapes."""
    if params is None:
        raise TypeError(f"{_named(model, 'fit')} must return the parameters, got None.")
    params = jax.tree.map(jnp.asarray, params)
    if previous is not None and _shapes(params) != _shapes(previous):
        raise TypeError(
            f"{_named(model, 'fit')} must give the same shapes in every round, but gives "
            f"{_shapes(previous)} in round 1 and {_shapes(params)} later. Check that natural "
            "and synthetic examples have one shape."
        )
    return params


def _each(function: Callable[[Array, Any, Rng], Any], slots: Array, x: Any, rng: Rng) -> Any:
    """``vmap`` over examples. Each draw that the function makes is made for all of them first."""
    wanted = []

    def dry_run(slot: Array, x: Any) -> None:
        function(slot, x, counting := Rng(rng.round))
        wanted.extend(counting.draws)

    jax.eval_shape(dry_run, *store.read((slots, x), 0))
    values = [getattr(rng, draw.kind)((len(slots), *draw.shape)) for draw in wanted]
    return jax.vmap(lambda slot, x, own: function(slot, x, Rng(rng.round, own)))(slots, x, values)


def _truth(model: Model) -> Any:
    return jax.tree.map(jnp.asarray, model.truth())


def _distorted(loop: "Retraining", params: Any) -> Any:
    return params if loop.distort is None else loop.distort(params)


def _named(model: Model, method: str) -> str:
    return f"{type(model).__name__}.{method}"


def _shapes(tree: Any) -> str:
    return repr(jax.tree.map(lambda x: list(x.shape), tree))


def _checked_rows(source: str, found: Any, n: int) -> Any:
    found = jax.tree.map(jnp.asarray, found)
    if {x.shape[:1] for x in jax.tree.leaves(found)} != {(n,)}:
        raise TypeError(
            f"{source} must give arrays with a row for each of {n} examples, along the first axis; "
            f"got the shapes {checks.show(_shapes(found))}."
        )
    check_size(n, sum(x.size // n for x in jax.tree.leaves(found)), "with examples of this size")
    return found
