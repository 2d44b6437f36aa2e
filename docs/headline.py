"""Draws headline.png, the README's figure."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxcollapse as jc
from jaxcollapse.report.figures import draw

alphas = np.linspace(0, 1, 21).round(2)
mean = jc.sweep(jc.MeanEstimation(), alpha=alphas, rounds=10_000, seeds=20_000)
erm = jc.sweep(jc.RecursiveLearning(n=20), alpha=[0.3, 0.5, 0.6, 0.8], rounds=1000, seeds=100_000)

figure, axes = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
draw(axes[0], mean.sel(alpha=[0, 0.5, 0.8, 1]))
paper = {"max(−1, 2α − 2)": np.maximum(-1, 2 * mean["alpha"] - 2)}
exact = jc.fit_slope(mean, metric="mse_exact").reset_coords(drop=True)
draw(axes[1], jc.fit_slope(mean).assign_coords(exact=exact), hue=None, guides=paper)
draw(axes[2], erm)
for ax, title in zip(axes, ["Mean estimation", "Its phase diagram", "Repeated ERM, $n$ = 20"]):
    ax.set_title(title)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
