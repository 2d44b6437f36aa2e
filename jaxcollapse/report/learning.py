"""Section 3 of the paper, the note on finite classes, and the second open question."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxcollapse import exact
from jaxcollapse.analysis.plots import plot
from jaxcollapse.analysis.slopes import fit_slope

from .checks import Finding, agrees, at_least, at_most, beats, claim, exceeds
from .experiments import EPOCH_TARGETS, PROOF_EPOCHS


def _with_guide(result: xr.Dataset, metric: str, label: str, values: Any) -> xr.Dataset:
    return result.assign(guide=values.assign_attrs(guide_for=metric, long_name=label))


@claim("Lemma 2", "For α > 1/2, the walk stays positive for ever with some chance c* > 0.", "walk")
def lemma_2(ax: Axes, walk: xr.Dataset) -> Finding:
    """That chance is 2α − 1."""
    plot(walk, ax)
    late = walk.sel(alpha=slice(0.51, 1)).isel(t=-1)
    return Finding(
        [
            agrees("Survival equals the ballot formula", walk, "survival", walk["survival_exact"]),
            agrees("After 100,000 steps it is 2α − 1", late, "survival", 2 * late["alpha"] - 1),
            exceeds("It is positive", late, "survival", 0),
        ]
    )


@claim(
    "Theorem 5", "On three points, repeated ERM keeps an error of c*/(8n) or more.", "three-point"
)
def theorem_5(ax: Axes, erm: xr.Dataset) -> Finding:
    """It holds in every round, but only if a threshold θ labels x positive when x > θ strictly, and
    lies midway between seen points. Here n = 20.
    """
    plot(erm, ax)
    return Finding(
        [
            agrees("The error equals its exact value", erm, "error", erm["error_exact"]),
            exceeds(
                "It is above the floor", erm.sel(alpha=[0.6, 0.8]), "error", erm["error_floor"]
            ),
        ]
    )


@claim(
    "Corollary 1",
    "For any n and VC dimension from 2, there is a class on which ERM stalls for α > 1/2.",
    "separators",
)
def corollary_1(ax: Axes, erm: xr.Dataset) -> Finding:
    """Here n = 5, and the class is linear separators in nine dimensions, of VC dimension 10."""
    plot(erm.drop_vars("error_at_least"), ax)
    above, last = erm.sel(alpha=[0.6, 0.8]), erm.isel(t=-1)
    return Finding(
        [
            exceeds("The error stays above c*/(8n)", above, "error", erm["error_floor"]),
            beats("At α = 0.3 it vanishes", last.sel(alpha=0.3), last.sel(alpha=0.6), "error", 0.1),
        ]
    )


@claim(
    "Theorem 6",
    "Deploying a random classifier now and then gives an error of about t^(−1/4) or less.",
    "explore",
)
def theorem_6(ax: Axes, explore: xr.Dataset) -> Finding:
    """The bound has unspecified constants, so the run checks its rate, on thresholds with n = 10.
    There the slope tends to −1/2. The random classifier alone costs 1/(2√(n(t + 1))).
    """
    coin = 0.5 / np.sqrt(explore["n"] * (explore["t"] + 1))
    plot(_with_guide(explore, "error", "cost of exploring", coin), ax)
    slopes = " and ".join(f"{slope:.2f}" for slope in fit_slope(explore).values)
    late, early = explore.sel(t=100_000), explore.sel(t=1000)
    return Finding(
        [
            beats(
                f"It falls faster than t^(−1/4): slopes {slopes}", late, early, "error", 100**-0.25
            ),
            at_least("The rounds that explore are counted", explore, "error", coin),
        ]
    )


@claim(
    "Lemma 3",
    "From m = O((d log(1/ε) + log(1/δ))/ε) positive and unlabelled examples, a learner errs by "
    "more than ε with a chance of at most δ.",
    "positive-unlabelled",
)
def lemma_3(ax: Axes, learned: xr.Dataset) -> Finding:
    """On intervals (d = 2), where the unlabelled sample decides the choice. The hidden constant is
    taken as 1, and each round adds one example of each kind.
    """
    epsilon = learned["epsilon"]
    delta = np.exp(-epsilon * learned["t"]) / epsilon**2
    plot(_with_guide(learned, "tail", "δ", delta.clip(max=1)), ax, metric="tail")
    ax.set(xscale="linear", xlabel="examples of each kind, m", xlim=(0, None))
    return Finding([at_most("The chance is at most δ, for every m", learned, "tail", delta)])


@claim(
    "Lemma 4",
    "An epoch of the stated length ends with an error above ε with a chance of at most δ.",
    "disagreement",
)
def lemma_4(ax: Axes, disagreement: xr.Dataset) -> Finding:
    """Here ε = δ = 2^(−k) in epoch k, with the proof's constants; triangles mark each epoch's end
    and ε. The last display of appendix B.2 should divide by 1 − α, and an epoch must leave out the
    batch that the previous model labelled.
    """
    proof = disagreement.sel(constants="proof")
    targets = xr.DataArray(EPOCH_TARGETS, dims="epoch")
    ends = proof.sel(t=xr.DataArray(PROOF_EPOCHS, dims="epoch"), epsilon=targets)
    plot(proof, ax)
    ax.plot(PROOF_EPOCHS, EPOCH_TARGETS, "kv")
    ax.set_ylim(top=0.8)
    first = proof.sel(t=0, epsilon=EPOCH_TARGETS[-1])
    return Finding(
        [
            at_most("Each of four epochs meets its target", ends, "tail", targets),
            exceeds("Round 0's model misses the last", first, "tail", EPOCH_TARGETS[-1]),
        ]
    )


@claim(
    "Theorem 7",
    "Learning the model's disagreements gives an error of about √(d/((1 − α) n t)) or less.",
    "disagreement",
)
def theorem_7(ax: Axes, disagreement: xr.Dataset) -> Finding:
    """On thresholds, with n = 10 and α = 0.8, and the hidden constant taken as 1. In the discussion
    that follows the theorem, two constant rounds draw (1 − α) n disagreements, and not αn.
    """
    later = disagreement.sel(t=slice(1, None))
    bound = 1 / np.sqrt((1 - later["alpha"]) * later["n"] * later["t"])
    plot(_with_guide(later, "error", "bound", bound), ax)
    slopes = " and ".join(f"{slope:.2f}" for slope in fit_slope(later).values)
    return Finding([at_most(f"It is under the bound: slopes {slopes}", later, "error", bound)])


@claim(
    "The finite-class bound",
    "On m natural examples, ERM errs by more than ε with a chance of at most |H| exp(−εm).",
    "finite-class",
)
def finite_class(ax: Axes, erm: xr.Dataset) -> Finding:
    """The class makes the bound nearly tight: seven hypotheses are each wrong on a mass of 0.11,
    and win ties against the truth. ε is 0.1, and round t has m = t + 1 examples.
    """
    erm = erm.squeeze("epsilon").drop_vars("tail_bound_if_natural")
    erm["tail_exact"] = "t", exact.singleton_failure(7, 0.11, erm["t"].values + 1)
    plot(erm, ax, metric="tail")
    ax.set(xscale="linear", xlim=(0, erm["t"].max()))
    m = exact.sample_size(8, 0.1, 0.05)
    return Finding(
        [
            at_most("The chance is under the bound", erm, "tail", erm["tail_bound"]),
            agrees("It equals inclusion-exclusion", erm, "tail", erm["tail_exact"]),
            at_most(f"The sample size for δ = 0.05, {m}, suffices", erm.sel(t=m - 1), "tail", 0.05),
        ]
    )


@claim(
    "Open question: 1/t in every round",
    "ERM among the hypotheses that agree with all labels known to be natural has an error of at "
    "most (1 + log|H|)/Nₜ in every round, for Nₜ = n(1 + (1 − √α) t).",
    "singletons",
    "certified",
)
def every_round(ax: Axes, singletons: xr.Dataset, thresholds: xr.Dataset) -> Finding:
    """It needs no α. The bound is proved for finite classes, and shown here on 255 singletons with
    n = 10 and α = 0.8. On thresholds the same rate is only measured; other VC classes stay open.
    """
    plot(singletons, ax)
    certified, erm = (singletons.sel(learner=name) for name in ("certified", "erm"))
    late, early = thresholds.sel(t=100_000), thresholds.sel(t=100)
    slope = f"On thresholds it falls faster than t^(−0.9): slope {fit_slope(thresholds).item():.2f}"
    return Finding(
        [
            at_most("The error is under the bound", certified, "error", certified["error_bound"]),
            at_most("P(L > ε) is under |H| exp(−εNₜ)", certified, "tail", certified["tail_bound"]),
            exceeds(
                "Plain ERM ends above it", erm.isel(t=-1), "error", certified["error_bound"][-1]
            ),
            beats(slope, late, early, "error", 1000**-0.9),
        ]
    )


CLAIMS = (
    *(lemma_2, theorem_5, corollary_1, theorem_6, lemma_3, lemma_4, theorem_7),
    *(finite_class, every_round),
)
