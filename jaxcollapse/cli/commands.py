"""The commands for the mean and the walk: each hands its options to ``jc.sweep`` by name."""

from typing import Any

import jaxcollapse as jc

from . import options as o
from .app import sweep_command


@sweep_command
def mean(
    alpha: o.Alpha = "0,0.25,0.5,0.75,0.9,1",
    weighting: o.Weighting = "uniform,optimal",
    rounds: o.Rounds = "1000",
    seeds: o.Seeds = "1e5",
    assumed_alpha: o.AssumedAlpha = None,
    schedule: o.Schedule = None,
    noise: o.Noise = None,
    d: o.Dimension = None,
    mu: o.Mu = None,
    covariance: o.Covariance = None,
    n: o.Examples = None,
    origins: o.Origins = None,
    with_bias: o.WithBias = False,
    with_covariance: o.WithCovariance = False,
) -> Any:
    """The variance of an estimated mean (section 2 of the paper)."""
    return jc.MeanEstimation()


@sweep_command
def walk(
    alpha: o.Alpha = "0.4,0.48,0.5,0.52,0.6,0.8",
    rounds: o.Rounds = "1e4",
    seeds: o.Seeds = "5e5",
) -> Any:
    """The chance that a biased walk stays positive (Lemma 2)."""
    return jc.RandomWalk()
