"""Section 3 of the paper, the note on finite classes, and the second open question."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxcollapse import exact
from jaxcollapse.analysis.slopes import fit_slope

from .checks import Finding, agrees, at_least, at_most, beats, claim, exceeds
from .experiments import EPOCH_ROUNDS, EPOCHS
from .figures import draw


def _slopes(result: xr.Dataset) -> str:
    slopes = fit_slope(result)
    pairs = zip(slopes.values.ravel(), slopes["se"].values.ravel())
    return " and ".join(rf"${slope:.3f} \pm {se:.3f}$" for slope, se in pairs)


@claim(
    "Lemma 2",
    r"A walk that steps up with probability $\alpha > 1/2$ has "
    r"$c^* = \mathrm{P}(W_t \geq 1\ \mathrm{for\ all}\ t) > 0$.",
    "walk",
)
def lemma_2(ax: Axes, walk: xr.Dataset) -> Finding:
    r"""In fact $c^* = 2\alpha - 1$."""
    draw(ax, walk)
    late = walk.sel(alpha=slice(0.51, 1)).isel(t=-1)
    limit = 2 * late["alpha"] - 1
    return Finding(
        [
            agrees("Survival equals the ballot formula", walk, "survival", walk["survival_exact"]),
            agrees(r"After 100,000 steps it is $2\alpha - 1$", late, "survival", limit),
            exceeds("It is positive", late, "survival", 0),
        ]
    )


@claim(
    "Theorem 5",
    r"On three points, repeated ERM has $\mathrm{lim\,inf}\ \mathrm{E}\,L(f_t) \geq c^*/(8n)$.",
    "three-point",
)
def theorem_5(ax: Axes, erm: xr.Dataset) -> Finding:
    r"""It holds in every round, but only if a threshold $\theta$ labels $x$ positive when
    $x > \theta$ strictly, and lies midway between seen points.
    """
    draw(ax, erm, "n")
    above = erm.sel(alpha=[0.6, 0.8])
    return Finding(
        [
            agrees("The error equals its exact value", erm, "error", erm["error_exact"]),
            exceeds("It is above $c^*/(8n)$", above, "error", erm["error_floor"]),
        ]
    )


@claim(
    "Corollary 1",
    r"For any $n \geq 2$ and $d \geq 2$, there is a class on which ERM stalls for $\alpha > 1/2$.",
    "separators",
)
def corollary_1(ax: Axes, erm: xr.Dataset) -> Finding:
    """Here the class is linear separators in nine dimensions, so $d = 10$."""
    draw(ax, erm.drop_vars("error_at_least"), "n")
    above, last = erm.sel(alpha=[0.6, 0.8]), erm.isel(t=-1)
    low, high = last.sel(alpha=0.3), last.sel(alpha=0.6)
    return Finding(
        [
            exceeds("The error stays above $c^*/(8n)$", above, "error", erm["error_floor"]),
            beats(
                r"At $\alpha = 0.3$ it ends under a tenth of that at 0.6", low, high, "error", 0.1
            ),
        ]
    )


@claim(
    "Theorem 6",
    r"Deploying a random classifier now and then gives "
    r"$\mathrm{E}\,L(f_t) = \tilde{O}\left(\dfrac{\sqrt{d}}{(1 - \alpha)(nt)^{1/4}}\right)$.",
    "explore",
)
def theorem_6(ax: Axes, explore: xr.Dataset) -> Finding:
    r"""The bound has unspecified constants, so the run checks its rate, on thresholds, from round
    1,000 to round 100,000. The slope tends to $-1/2$ there. The random classifier alone costs
    $1/(2\sqrt{n(t + 1)})$.
    """
    t, early, late = explore["t"], explore.sel(t=1000), explore.sel(t=100_000)
    coin = 0.5 / np.sqrt(explore["n"] * (t + 1))
    rate = early["error"].drop_vars("t") * (t.where(t >= 1000) / 1000) ** -0.25
    draw(ax, explore, "n", guides={"rate under test, t^(−1/4)": rate, "cost of exploring": coin})
    faster = f"It falls faster than $t^{{-1/4}}$: slopes {_slopes(explore)}"
    return Finding(
        [
            beats(faster, late, early, "error", 100**-0.25),
            at_least("The rounds that explore are counted", explore, "error", coin),
        ]
    )


@claim(
    "Lemma 3",
    r"From $m = O((d\,\log(1/\varepsilon) + \log(1/\delta))/\varepsilon)$ positive and unlabelled "
    r"examples, a learner has $\mathrm{P}(L > \varepsilon) \leq \delta$.",
    "positive-unlabelled",
)
def lemma_3(ax: Axes, learned: xr.Dataset) -> Finding:
    """On intervals, so $d = 2$, where the unlabelled sample decides the choice. The hidden constant
    is taken as 1, and each round adds one example of each kind.
    """
    epsilon = learned["epsilon"]
    delta = np.exp(-epsilon * learned["t"]) / epsilon**2
    draw(ax, learned, hue="epsilon", metric="tail", guides={"bound δ": delta.clip(max=1)})
    ax.set(xscale="linear", xlabel="examples of each kind, $m$", xlim=(0, learned["t"].max()))
    return Finding(
        [at_most(r"The chance is at most $\delta$, for every $m$", learned, "tail", delta)]
    )


@claim(
    "Lemma 4",
    r"Whatever its model $g_k$, an epoch of Algorithm 2 with "
    r"$\tilde{O}(d/((1 - \alpha)\,\varepsilon^2))$ examples ends with "
    r"$\mathrm{P}(L(g_{k+1}) > \varepsilon) \leq \delta$.",
    "epochs",
)
def lemma_4(ax: Axes, epochs: xr.Dataset) -> Finding:
    r"""On thresholds, with the proof's constants and $\varepsilon = \delta = 2^{-k}$ in epoch $k$.
    Each epoch is run from a model with an error of $1.5\,\varepsilon$, so a learner that does not
    improve fails all four. The last display of appendix B.2 should divide by $1 - \alpha$, and an
    epoch must leave out the batch that the previous model labelled.
    """
    target, length = (xr.DataArray(x, {"epoch": EPOCHS}) for x in (0.5**EPOCHS, EPOCH_ROUNDS))
    own = epochs.sel(epsilon=target)
    shown = own[["error", "error_low", "error_high"]].where(own["t"] <= length)
    draw(
        ax, shown, "alpha", "n", hue="epoch", guides={"target ε": target.where(own["t"] <= length)}
    )
    ax.plot(
        own["t"], shown["error"].transpose("t", ...), "-", color="0.7", lw=0.6, zorder=0, marker=""
    )
    ax.set_xlabel("rounds into the epoch")
    before, after = own.sel(t=length - 1), own.sel(t=length)
    return Finding(
        [
            exceeds("Until its last round, each epoch misses its target", before, "tail", target),
            at_most("Each of the four then meets it", after, "tail", target),
        ]
    )


@claim(
    "Theorem 7",
    r"Learning the model's disagreements gives "
    r"$\mathrm{E}\,L(f_t) = \tilde{O}\left(\sqrt{d/((1 - \alpha)\,nt)}\right)$.",
    "disagreement",
)
def theorem_7(ax: Axes, disagreement: xr.Dataset) -> Finding:
    r"""On thresholds, with the hidden constant taken as 1. In the discussion that follows the
    theorem, two constant rounds draw $(1 - \alpha)\,n$ disagreements, and not $\alpha n$.
    """
    later = disagreement.sel(t=slice(1, None))
    bound = 1 / np.sqrt((1 - later["alpha"]) * later["n"] * later["t"])
    draw(ax, later, "alpha", "n", hue="constants", guides={"bound": bound})
    return Finding(
        [at_most(f"It is under the bound: slopes {_slopes(later)}", later, "error", bound)]
    )


@claim(
    "The finite-class bound",
    r"On $m$ natural examples, ERM has $\mathrm{P}(L > \varepsilon) \leq |H|\,e^{-\varepsilon m}$.",
    "finite-class",
)
def finite_class(ax: Axes, erm: xr.Dataset) -> Finding:
    """The class makes the bound nearly tight: seven hypotheses are each wrong on a mass of 0.11,
    and win ties against the truth.
    """
    erm = erm.squeeze("epsilon").drop_vars("tail_bound_if_natural")
    erm = erm.assign_coords(t=erm["t"] + 1)  # Round t has seen t + 1 examples.
    erm["tail_exact"] = "t", exact.singleton_failure(7, 0.11, erm["t"].values)
    draw(ax, erm, "epsilon", metric="tail")
    ax.set(xscale="linear", xlabel="examples, $m$", xlim=(0, erm["t"].max()))
    m = exact.sample_size(8, 0.1, 0.05)
    return Finding(
        [
            at_most("The chance is under the bound", erm, "tail", erm["tail_bound"]),
            agrees("It equals inclusion-exclusion", erm, "tail", erm["tail_exact"]),
            at_most(rf"For $\delta = 0.05$, $m = {m}$ suffices", erm.sel(t=m), "tail", 0.05),
        ]
    )


@claim(
    "Open question: 1/t in every round",
    r"ERM among the hypotheses that agree with all labels known to be natural has "
    r"$\mathrm{E}\,L(f_t) \leq (1 + \log|H|)/N_t$ in every round, where "
    r"$N_t = n\,(1 + (1 - \sqrt{\alpha})\,t)$.",
    "singletons",
    "certified",
)
def every_round(ax: Axes, singletons: xr.Dataset, thresholds: xr.Dataset) -> Finding:
    r"""This learner, "certified", needs no $\alpha$. The bound is proved for finite classes, and
    shown here on 255 singletons.
    """
    draw(ax, singletons, "alpha", "n", hue="learner")
    certified, erm = (singletons.sel(learner=name) for name in ("certified", "erm"))
    bound, tail = (
        certified["error_bound"],
        r"$\mathrm{P}(L > \varepsilon) \leq |H|\,e^{-\varepsilon N_t}$",
    )
    late, early = thresholds.sel(t=100_000), thresholds.sel(t=100)
    faster = f"On thresholds it falls faster than $t^{{-0.9}}$: slope {_slopes(thresholds)}"
    return Finding(
        [
            at_most("The error is under the bound", certified, "error", bound),
            at_most(tail, certified, "tail", certified["tail_bound"]),
            exceeds("Plain ERM ends above the bound", erm.isel(t=-1), "error", bound[-1]),
            beats(faster, late, early, "error", 1000**-0.9),
        ],
        still_open="infinite classes. On thresholds the rate is measured here, and not proved.",
    )


CLAIMS = (
    *(lemma_2, theorem_5, corollary_1, theorem_6, lemma_3, lemma_4, theorem_7),
    *(finite_class, every_round),
)
