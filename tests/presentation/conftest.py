import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxcollapse as jc


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="package")
def mean():
    fields = {"weighting": ["uniform", "optimal"], "alpha": np.linspace(0, 1, 11).round(1)}
    return jc.sweep(jc.MeanEstimation(), rounds=100, seeds=500, epsilon=[0.1, 1], **fields)


@pytest.fixture(scope="package")
def awkward(mean):
    """Labels that a spreadsheet, mathtext, a legend, Rich or LaTeX would take as markup."""
    labels = ["=1+1", r"$\bad{$", "_hidden", "[red]a,b", "50% & #1"]
    return mean.isel(alpha=5, weighting=[0] * len(labels)).assign_coords(weighting=labels)
