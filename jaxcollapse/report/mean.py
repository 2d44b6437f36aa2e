"""Section 2 of the paper, and its first open question."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxcollapse import exact
from jaxcollapse.analysis.plots import plot

from .checks import Finding, agrees, at_least, at_most, beats, claim, exceeds, fact

SHOWN = [0, 0.25, 0.5, 0.75, 0.9, 1]


def _theory(function: Callable, result: xr.Dataset, outputs: int = 1) -> xr.DataArray:
    """``function(alpha, t)`` on a result's grid."""
    return xr.apply_ufunc(function, result["alpha"], result["t"], output_core_dims=[[]] * outputs)


@claim("Remark 1", "Weights in the simplex give unbiased estimates, at every α.", "mean")
def remark_1(ax: Axes, mean: xr.Dataset) -> Finding:
    """The figure has α = 0.75. Cells share their noise, so they stray from zero together."""
    plot(mean.sel(alpha=0.75, weighting=["uniform", "optimal"]).squeeze(), ax, metric="bias")
    return Finding([agrees("The bias of six weightings is zero", mean, "bias", 0)])


@claim("Theorem 1", "Under uniform weights, the variance is a given sum of Gamma ratios.", "mean")
def theorem_1(ax: Axes, mean: xr.Dataset) -> Finding:
    """The first round's noise is U₁, where the paper prints Uₜ."""
    uniform = mean.sel(weighting="uniform")
    plot(uniform.sel(alpha=SHOWN), ax)
    formula = _theory(exact.uniform_variance, uniform)
    return Finding([agrees("The variance equals the formula", uniform, "mse", formula)])


@claim("Remark 2", "That variance is 1/t at α = 0, and rises to π²/6 at α = 1.", "mean")
def remark_2(ax: Axes, mean: xr.Dataset) -> Finding:
    uniform, t = mean.sel(weighting="uniform"), mean["t"].values
    plot(uniform.sel(alpha=[0, 1]), ax)
    squares = np.cumsum(1 / np.arange(1, t[-1] + 1) ** 2)[t - 1]
    return Finding(
        [
            agrees("At α = 0 it is 1/t", uniform.sel(alpha=0), "mse", 1 / t),
            agrees("At α = 1 it is the sum of 1/k² up to t", uniform.sel(alpha=1), "mse", squares),
        ]
    )


@claim(
    "Theorem 2",
    "From t = 3, that variance is between 1/2 and 4 times [1/t + 1/t² + t^(2α − 2)].",
    "mean",
)
def theorem_2(ax: Axes, mean: xr.Dataset) -> Finding:
    """The upper bound is false for large t when 3/8 < α < 0.6626, first at t = 987: its proof loses
    a factor 1/(1 − 2α). At α = 1/2 the rate is log(t)/t, and not the 1/t of the text. With
    Bₜ = t^(2α − 2) Σ k^(−2α), the variance lies between Bₜ and Bₜ/Γ(1 + α)².
    """
    uniform = mean.sel(weighting="uniform", t=slice(3, None))
    lower, upper = _theory(exact.theorem2_bounds, uniform, 2)
    least, most = _theory(exact.uniform_sandwich, uniform, 2)
    for alpha in 0.25, 0.45, 0.5, 0.6, 0.75:
        ratio = (uniform["mse"] / upper).sel(alpha=alpha)
        ax.semilogx(ratio["t"], 4 * ratio, ".-", label=f"α = {alpha}")
    ax.hlines([0.5, 4], 3, uniform["t"].max(), "k", "--", label="printed bounds")
    ax.set(xlabel="round t", ylabel="variance / the bracket")
    ax.legend(frameon=False, fontsize=8, ncols=2)
    late = uniform.sel(alpha=[0.45, 0.5, 0.55], t=10_000)
    return Finding(
        [
            at_least("The printed lower bound holds", uniform, "mse", lower),
            at_least("The variance is at least Bₜ", uniform, "mse", least),
            at_most("It is at most Bₜ/Γ(1 + α)²", uniform, "mse", most),
        ],
        (
            exceeds(
                "Near α = 1/2 it exceeds the printed upper bound", late, "mse", upper.sel(t=10_000)
            ),
        ),
    )


@claim("Theorem 3", "No weighting has a variance that falls faster than 1/t, at any α.", "mean")
def theorem_3(ax: Axes, mean: xr.Dataset) -> Finding:
    """The figure has α = 1/4 and a dashed 1/t. A run can only try some weightings.
    The first open question below gives the exact floor."""
    plot(mean.sel(alpha=0.25), ax)
    ax.plot(mean["t"], 1 / mean["t"], "k--", linewidth=1)
    return Finding([at_least("Six weightings stay at or above 1/t", mean, "mse", 1 / mean["t"])])


@claim("Remark 3", "At α = 1, keeping only the first round beats uniform weights.", "mean")
def remark_3(ax: Axes, mean: xr.Dataset) -> Finding:
    """It holds from t = 2."""
    both = mean.sel(alpha=1, weighting=["first", "uniform"])
    plot(both, ax)
    first, uniform = (both.sel(weighting=w, t=slice(2, None)) for w in ("first", "uniform"))
    return Finding(
        [
            agrees("The first round's variance is 1", first, "mse", 1),
            beats("It is below that of uniform weights", first, uniform, "mse"),
        ]
    )


@claim("Theorem 4", "Above some α* < 1, the weights ŵ beat uniform weights.", "mean")
def theorem_4(ax: Axes, mean: xr.Dataset) -> Finding:
    """α* rises with t towards 0.8335. Below it ŵ is worse, and it never has a better exponent."""
    last = mean.sel(t=10_000)
    for t, colour in (10, "C0"), (100, "C1"), (10_000, "C2"):
        pair = mean[["mse", "mse_exact"]].sel(t=t, alpha=slice(0, 0.9))
        ratio = pair.sel(weighting="anchored") / pair.sel(weighting="uniform")
        ax.plot(ratio["alpha"], ratio["mse"], ".", color=colour, label=f"t = {t:,}")
        ax.plot(ratio["alpha"], ratio["mse_exact"], color=colour, linewidth=1)
        ax.plot(exact.alpha_star(t), 1, "kx", label="α*" if t == 10_000 else None)
    ax.axhline(1, color="k", linewidth=0.5)
    ax.set(xlabel="α", ylabel="variance under ŵ / under uniform weights")
    ax.legend(frameon=False, fontsize=8)
    anchored, uniform = (last.sel(weighting=w) for w in ("anchored", "uniform"))
    above, below = {"alpha": [0.9, 0.95, 1]}, {"alpha": [0.65, 0.7]}
    return Finding(
        [
            beats("From α = 0.9, ŵ is better", anchored.sel(above), uniform.sel(above), "mse"),
            beats("At 0.65 and 0.7 it is worse", uniform.sel(below), anchored.sel(below), "mse"),
        ]
    )


@claim("Proposition 1", "The variance under ŵ is given by equation 6.", "mean")
def proposition_1(ax: Axes, mean: xr.Dataset) -> Finding:
    """The printed weights are not in the simplex. Equation 6 is right for the weights
    (1, 1 − α, …, 1 − α) divided by their sum, which are the ones simulated here.
    """
    anchored = mean.sel(weighting="anchored")
    plot(anchored.sel(alpha=SHOWN), ax)
    formula, natural, s = _theory(exact.anchored_variance, anchored), 0.5, np.arange(1, 100)
    total = (1 + s * natural) / (1 + (s - 1) * natural)
    return Finding(
        [agrees("The variance equals the formula", anchored, "mse", formula)],
        (fact(f"At α = 1/2 the printed weights sum to {total[0]:g} in round 2", total > 1),),
    )


@claim("Proposition 2", "For every t ≥ 1, ŵ beats uniform weights above some α* < 1.", "mean")
def proposition_2(ax: Axes, mean: xr.Dataset) -> Finding:
    """It holds from t = 2. In round 1 both estimators are X₁."""
    both = mean.sel(alpha=0.95, weighting=["uniform", "anchored"])
    plot(both, ax)
    anchored, uniform = (both.sel(weighting=w, t=slice(2, None)) for w in ("anchored", "uniform"))
    first = mean["mse"].sel(t=1)
    same = np.isclose(first.sel(weighting="anchored"), first.sel(weighting="uniform"))
    return Finding(
        [beats("At α = 0.95, ŵ is better in each round from 2", anchored, uniform, "mse")],
        (fact("In round 1 the two are equal, at every α", same),),
    )


@claim(
    "Open question: the best estimator",
    "With α known, the gains (1 − α)/Iₜ give the variance 1/Iₜ, for Iₜ = 1 + (t − 1)(1 − α)². "
    "No linear unbiased estimator does better, and for Gaussian noise no unbiased one.",
    "mean",
)
def best_estimator(ax: Axes, mean: xr.Dataset) -> Finding:
    """Xₜ − αYₜ₋₁ does not depend on what was deployed, so this is least squares on independent
    data, and Iₜ is the Gaussian Fisher information. The rate is then 1/t for every α < 1: the phase
    change at 1/2 belongs to uniform weights. Optimality is proved, and the run illustrates it.
    Non-linear estimators under other noise, and an unknown α, stay open.
    """
    plot(mean.sel(alpha=0.75, weighting=["uniform", "anchored", "optimal"]), ax)
    ax.set_title("α = 0.75", fontsize=10)
    floor = _theory(exact.optimal_variance, mean)
    optimal, uniform = (mean.sel(weighting=w) for w in ("optimal", "uniform"))
    late = {"alpha": slice(0.25, 1), "t": 10_000}
    return Finding(
        [
            agrees("These gains give 1/Iₜ", optimal, "mse", floor),
            at_least("No other weighting is below it", mean, "mse", floor),
            beats(
                "From α = 1/4 they beat uniform weights",
                optimal.sel(late),
                uniform.sel(late),
                "mse",
            ),
        ]
    )


CLAIMS = (
    *(remark_1, theorem_1, remark_2, theorem_2, theorem_3, remark_3, theorem_4),
    *(proposition_1, proposition_2, best_estimator),
)
