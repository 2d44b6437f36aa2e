"""Section 2 of the paper, and its first open question."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxcollapse import exact
from jaxcollapse.analysis.derived import derive
from jaxcollapse.analysis.slopes import fit_slope

from .checks import Finding, agrees, at_least, at_most, beats, claim, exceeds, fact
from .figures import divided, draw

SHOWN = [0, 0.3, 0.5, 0.6, 0.8, 1]


def _theory(function: Callable, result: xr.Dataset, outputs: int = 1) -> xr.DataArray:
    """``function(alpha, t)`` on a result's grid."""
    return xr.apply_ufunc(function, result["alpha"], result["t"], output_core_dims=[[]] * outputs)


@claim(
    "Remark 1",
    r"Weights in the simplex are unbiased: $\mathrm{E}\,Y_t = \mu$ at every $\alpha$.",
    "mean",
)
def remark_1(ax: Axes, mean: xr.Dataset) -> Finding:
    """All cells share their noise, so they stray from zero together."""
    shown = mean.sel(alpha=0.8, weighting=["uniform", "anchored", "optimal"])
    draw(ax, shown, "alpha", hue="weighting", metric="bias")
    return Finding([agrees("The bias of six weightings is zero", mean, "bias", 0)])


@claim(
    "Theorem 1",
    r"Under uniform weights, $V_t = \dfrac{1}{t^2} + "
    r"\left[\dfrac{\Gamma(t + \alpha)}{\Gamma(t + 1)}\right]^2\; \sum_{k=1}^{t-1} "
    r"\left[\dfrac{\Gamma(k + 1)}{k\,\Gamma(k + \alpha)}\right]^2$.",
    "mean",
)
def theorem_1(ax: Axes, mean: xr.Dataset) -> Finding:
    """The first round's noise is $U_1$, where the paper prints $U_t$."""
    uniform = mean.sel(weighting="uniform")
    draw(ax, uniform.sel(alpha=SHOWN), "weighting")
    formula = _theory(exact.uniform_variance, uniform)
    return Finding([agrees("The variance equals the formula", uniform, "mse", formula)])


@claim(
    "Remark 2",
    r"Under uniform weights, $V_t = 1/t$ at $\alpha = 0$, and $V_t \to \pi^2/6$ at $\alpha = 1$.",
    "mean",
)
def remark_2(ax: Axes, mean: xr.Dataset) -> Finding:
    uniform, t = mean.sel(weighting="uniform"), mean["t"].values
    draw(ax, uniform.sel(alpha=[0, 1]), "weighting", guides={"π²/6": np.pi**2 / 6})
    squares = np.cumsum(1 / np.arange(1, t[-1] + 1) ** 2)[t - 1]
    natural, synthetic = uniform.sel(alpha=0), uniform.sel(alpha=1)
    return Finding(
        [
            agrees(r"At $\alpha = 0$ it is $1/t$", natural, "mse", 1 / t),
            agrees(
                r"At $\alpha = 1$ it is $1 + 1/2^2 + \cdots + 1/t^2$", synthetic, "mse", squares
            ),
        ]
    )


@claim(
    "Theorem 2",
    r"Under uniform weights and for $t \geq 3$, $b_t/2 \leq V_t \leq 4\,b_t$, where "
    r"$b_t = t^{-1} + t^{-2} + t^{2\alpha - 2}$.",
    "mean",
)
def theorem_2(ax: Axes, mean: xr.Dataset) -> Finding:
    r"""The upper bound is false for large $t$ when $3/8 < \alpha < 0.6626$, first at $t = 987$: its
    proof loses a factor $1/(1 - 2\alpha)$. The corrected statement is
    $B_t \leq V_t \leq B_t/\Gamma(1 + \alpha)^2$, where
    $B_t = t^{2\alpha - 2}\,(1 + 2^{-2\alpha} + \cdots + t^{-2\alpha})$.
    """
    uniform = mean.sel(weighting="uniform", t=slice(3, None))
    lower, upper = _theory(exact.theorem2_bounds, uniform, 2)
    least, most = _theory(exact.uniform_sandwich, uniform, 2)
    ratio = divided(uniform, "mse", upper / 4, "variance over the bracket, Vₜ/bₜ")
    bounds = {"printed upper bound": 4, "printed lower bound": 0.5}
    draw(ax, ratio.sel(alpha=[0.3, 0.45, 0.5, 0.6, 0.8]), "weighting", guides=bounds)
    ax.set_ylim(0, 7.5)
    late = uniform.sel(alpha=[0.45, 0.5, 0.55], t=10_000)
    refutation = r"Near $\alpha = 1/2$, $V_t > 4\,b_t$ at $t = 10^4$"
    return Finding(
        [
            at_least(r"The printed $V_t \geq b_t/2$", uniform, "mse", lower),
            at_least(r"$V_t \geq B_t$", uniform, "mse", least),
            at_most(r"$V_t \leq B_t/\Gamma(1 + \alpha)^2$", uniform, "mse", most),
        ],
        (exceeds(refutation, late, "mse", upper.sel(t=10_000)),),
    )


@claim(
    "The phase change",
    r"Under uniform weights, $V_t$ falls with the exponent $\max(-1,\,2\alpha - 2)$.",
    "mean",
)
def phase_change(ax: Axes, mean: xr.Dataset) -> Finding:
    r"""The slopes are fitted from round 100 to round 10,000, where the corner is still rounded. At
    $\alpha = 1/2$ the rate is $\log(t)/t$, and not the $1/t$ of the paper's text.
    """
    uniform = mean.sel(weighting="uniform")
    slope, limit = fit_slope(uniform), np.maximum(-1, 2 * mean["alpha"] - 2)
    theory = fit_slope(uniform, metric="mse_exact").reset_coords(drop=True)
    guides = {"max(−1, 2α − 2)": limit}
    draw(ax, slope.assign_coords(exact=theory), "weighting", hue=None, guides=guides)
    fitted = slope.reset_coords().rename(low="slope_low", high="slope_high")
    far = fitted.where(abs(fitted["alpha"] - 0.5) >= 0.25, drop=True)
    half = uniform.sel(alpha=0.5, t=slice(1000, None))
    logarithmic = (np.log(half["t"]) + 1.0173) / half["t"]
    return Finding(
        [
            agrees("Each slope is that of Theorem 1's formula", fitted, "slope", theory),
            at_least("None is below the limit", fitted, "slope", limit),
            at_most(r"For $|\alpha - 1/2| \geq 1/4$ it is within 0.02", far, "slope", limit + 0.02),
            agrees(
                r"At $\alpha = 1/2$, $t\,V_t \approx \log(t) + 1.0173$", half, "mse", logarithmic
            ),
        ]
    )


@claim("Theorem 3", r"No weighting has $V_t = o(1/t)$, at any $\alpha$.", "mean")
def theorem_3(ax: Axes, mean: xr.Dataset) -> Finding:
    """A run can only try some weightings. The first open question below gives the exact floor."""
    draw(ax, mean.sel(alpha=0.3), "alpha", hue="weighting", guides={"1/t": 1 / mean["t"]})
    return Finding([at_least(r"Six weightings have $V_t \geq 1/t$", mean, "mse", 1 / mean["t"])])


@claim("Remark 3", r"At $\alpha = 1$, keeping only the first round beats uniform weights.", "mean")
def remark_3(ax: Axes, mean: xr.Dataset) -> Finding:
    """It holds from $t = 2$."""
    both = mean.sel(alpha=1, weighting=["uniform", "first"])
    draw(ax, both, "alpha", hue="weighting")
    ax.set_yscale("linear")
    first, uniform = (both.sel(weighting=w, t=slice(2, None)) for w in ("first", "uniform"))
    return Finding(
        [
            agrees("The first round's variance is 1", first, "mse", 1),
            beats("It is below that of uniform weights", first, uniform, "mse"),
        ]
    )


@claim(
    "Theorem 4",
    r"Above some $\alpha^* < 1$, the weights "
    r"$\hat{w} \propto (1,\,1 - \alpha,\,\ldots,\,1 - \alpha)$ "
    "give a smaller variance than uniform weights.",
    "mean",
)
def theorem_4(ax: Axes, mean: xr.Dataset) -> Finding:
    r"""$\alpha^*$ rises with $t$ towards 0.8335, and crosses mark it. Below it $\hat{w}$ is worse,
    and it never has a better exponent. The figures call these weights "anchored".
    """

    def relative(variance: xr.DataArray) -> xr.DataArray:
        return variance.sel(weighting="anchored") / variance.sel(weighting="uniform")

    shown = mean.sel(t=[10, 100, 10_000], alpha=slice(0, 0.9))
    ratio = derive(shown, lambda estimates: relative(estimates["mse"]))
    ratio, theory = (
        ratio.rename("variance under ŵ, relative to uniform"),
        relative(shown["mse_exact"]),
    )
    draw(ax, ratio.assign_coords(exact=theory), x="alpha", hue="t", guides={"equal": 1})
    ax.plot([exact.alpha_star(t) for t in shown["t"].values], [1, 1, 1], "rx")
    anchored, uniform = (mean.sel(weighting=w, t=10_000) for w in ("anchored", "uniform"))
    above, below = {"alpha": [0.9, 0.95, 1]}, {"alpha": [0.65, 0.7]}
    better, worse = r"From $\alpha = 0.9$, $\hat{w}$ is better", "At 0.65 and 0.7 it is worse"
    return Finding(
        [
            beats(better, anchored.sel(above), uniform.sel(above), "mse"),
            beats(worse, uniform.sel(below), anchored.sel(below), "mse"),
        ]
    )


@claim(
    "Proposition 1",
    r"The weights $\hat{w}^{t} = (1,\,1 - \alpha,\,\ldots,\,1 - \alpha)/\gamma_{t-1}$ give "
    r"$V_t = C_{t-1}^2 + \sum_{k=2}^{t} \left[\dfrac{(1 - \alpha)\,C_{t-1}}{\gamma_k\,C_{k-1}}"
    r"\right]^2$, where $\gamma_k = 1 + (k - 1)(1 - \alpha)$ and "
    r"$C_k = \prod_{i=1}^{k} \dfrac{\gamma_i + \alpha(1 - \alpha)}{\gamma_{i+1}}$.",
    "mean",
)
def proposition_1(ax: Axes, mean: xr.Dataset) -> Finding:
    r"""The printed weights are not in the simplex. The formula, the paper's equation 6, is right
    once they are divided by $\gamma_t$ in place of $\gamma_{t-1}$, as they are here.
    """
    anchored = mean.sel(weighting="anchored")
    draw(ax, anchored.sel(alpha=SHOWN), "weighting")
    formula, natural, s = _theory(exact.anchored_variance, anchored), 0.5, np.arange(1, 100)
    total = (1 + s * natural) / (1 + (s - 1) * natural)
    return Finding(
        [agrees("The variance equals the formula", anchored, "mse", formula)],
        (fact(rf"At $\alpha = 1/2$ the weights sum to {total[0]:g} in round 2", total > 1),),
    )


@claim(
    "Proposition 2",
    r"For every $t \geq 1$, $\hat{w}$ beats uniform weights above some $\alpha^* < 1$.",
    "mean",
)
def proposition_2(ax: Axes, mean: xr.Dataset) -> Finding:
    """It holds from $t = 2$. In round 1 both estimators are $X_1$."""
    both = mean.sel(alpha=0.95, weighting=["uniform", "anchored"])
    draw(ax, both, "alpha", hue="weighting")
    ax.set_yscale("linear")
    anchored, uniform = (both.sel(weighting=w, t=slice(2, None)) for w in ("anchored", "uniform"))
    first = mean["mse"].sel(t=1)
    same = np.isclose(first.sel(weighting="anchored"), first.sel(weighting="uniform"))
    return Finding(
        [beats(r"At $\alpha = 0.95$, $\hat{w}$ is better from round 2", anchored, uniform, "mse")],
        (fact(r"In round 1 the two are equal, at every $\alpha$", same),),
    )


@claim(
    "Open question: the best estimator",
    r"With $\alpha$ known, $Y_t = Y_{t-1} + (1 - \alpha)(X_t - Y_{t-1})/I_t$ has $V_t = 1/I_t$, "
    r"where $I_t = 1 + (t - 1)(1 - \alpha)^2$. No linear unbiased estimator does better, and for "
    "Gaussian noise no unbiased one.",
    "mean",
)
def best_estimator(ax: Axes, mean: xr.Dataset) -> Finding:
    r"""$X_t - \alpha Y_{t-1}$ does not depend on what was deployed, so this is least squares on
    independent data, and $I_t$ is the Gaussian Fisher information. The rate is then $1/t$ for every
    $\alpha < 1$: the phase change at 1/2 belongs to uniform weights. Optimality is proved, and the
    run illustrates it.
    """
    shown = mean.sel(alpha=0.8, weighting=["uniform", "anchored", "optimal"])
    draw(ax, shown, "alpha", hue="weighting")
    floor = _theory(exact.optimal_variance, mean)
    optimal, uniform = (mean.sel(weighting=w) for w in ("optimal", "uniform"))
    late, gain = (
        {"alpha": slice(0.25, 1), "t": 10_000},
        r"From $\alpha = 1/4$ it beats uniform weights",
    )
    return Finding(
        [
            agrees("Its variance is $1/I_t$", optimal, "mse", floor),
            at_least("No other weighting is below it", mean, "mse", floor),
            beats(gain, optimal.sel(late), uniform.sel(late), "mse"),
        ],
        still_open=r"non-linear estimators under other noise, and an unknown $\alpha$.",
    )


CLAIMS = (
    *(remark_1, theorem_1, remark_2, theorem_2, phase_change, theorem_3, remark_3),
    *(theorem_4, proposition_1, proposition_2, best_estimator),
)
