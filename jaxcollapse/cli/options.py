"""The options, each with its help and the way its value is read."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from . import values


def option(read: Callable[[str, str], Any], metavar: str, help: str) -> Any:
    def callback(parameter: typer.CallbackParam, text: str | None) -> Any:
        return None if text is None else read(str(parameter.name), text)

    return typer.Option(callback=callback, metavar=metavar, help=help)


Text = str | None

Alpha = Annotated[Text, option(values.numbers, "LIST", "Synthetic fractions: 0.2,0.8 or 0:1:11.")]
Rounds = Annotated[Text, option(values.integer, "N", "The last round.")]
Seeds = Annotated[Text, option(values.seeds, "N|A:B", "How many runs, or a range without its end.")]
Key = Annotated[Text, option(values.integer, "N", "Selects the randomness; 64 bits.")]
Record = Annotated[
    Text, option(values.record, "LIST|all", "Rounds to report. By default, about 50 log-spaced.")
]
Device = Annotated[Text, option(values.word, "NAME", "cpu, gpu or tpu. By default, the best.")]
Dtype = Annotated[Text, option(values.word, "NAME", "float32 or float64.")]
Exact = Annotated[bool, typer.Option(help="Compute the exact values.")]
Format = Annotated[Text, option(values.word, "NAME", "table, csv or json, on standard output.")]
Plot = Annotated[Text, typer.Option(metavar="FILE", help="Save a figure: .png, .pdf or .svg.")]
Metric = Annotated[Text, option(values.word, "NAME", "Which to plot. By default, the main one.")]
Epsilon = Annotated[Text, option(values.number_list, "LIST", "Also give P(main metric > epsilon).")]
RelSe = Annotated[
    Text, option(values.number, "X", "Stop at this relative standard error; --seeds is the cap.")
]
AbsSe = Annotated[Text, option(values.number, "X", "Stop at this absolute standard error.")]
Out = Annotated[
    Text, typer.Option(metavar="FILE", help="Store finished seeds in a NetCDF file, or resume it.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Start afresh, and replace --out.")]

Weighting = Annotated[
    Text,
    option(
        values.names,
        "LIST",
        "uniform, anchored, optimal, optimal:ASSUMED_ALPHA, first, last, window:WIDTH, ema:GAIN.",
    ),
]
AssumedAlpha = Annotated[Text, option(values.numbers, "LIST", "What `optimal` takes alpha to be.")]
Schedule = Annotated[
    Text, option(values.names, "LIST", "How alpha comes in: constant, ramp:DURATION, onset:ROUND.")
]
Noise = Annotated[
    Text,
    option(
        values.names, "LIST", "gaussian, uniform, laplace, rademacher, exponential, student:DF."
    ),
]
Dimension = Annotated[Text, option(values.integers, "LIST", "The dimension.")]
Mu = Annotated[Text, option(values.scalars, "LIST", "The true mean of each coordinate.")]
Covariance = Annotated[Text, option(values.scalars, "LIST", "The variance of each coordinate.")]
Origins = Annotated[Text, option(values.names, "LIST", "In a pool of --n: bernoulli or fixed.")]
WithBias = Annotated[bool, typer.Option("--with-bias", help="Also estimate the bias.")]
WithCovariance = Annotated[
    bool, typer.Option("--with-covariance", help="Also estimate the covariance matrix.")
]

Examples = Annotated[Text, option(values.integers, "LIST", "Examples a round.")]
