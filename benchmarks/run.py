"""Time jaxcollapse on every kind of device here. Prints Markdown, and writes JSON and a plot."""

import argparse
import json
import os
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Commands share the GPU.
os.environ["JAXCOLLAPSE_CACHE_MB"] = "0"  # Compiling is timed too.

import ceilings
import jax
from matplotlib.figure import Figure
from measure import measure
from workloads import SUITES

COLUMNS = {
    "Workload": lambda row: row["name"],
    "Alphas x seeds x rounds": lambda row: (
        " x ".join(f"{n:,}" for n in row["shape"])
        + f", {row['record']}" * (row["record"] in ("all", "last"))
    ),
    "Warm (s)": lambda row: rounded(row["warm_s"]),
    "Updates/s": lambda row: f"{row['updates_per_s']:.1e}",
    "Compile (s)": lambda row: f"{row['compile_s']:.1f}",
    "Command (s)": lambda row: f"{row['command_s']:.1f}",
    "Peak (MB)": lambda row: f"{row['peak_mb']:.0f}",
    "Baseline (s)": lambda row: f"{row['baseline']} {rounded(row['baseline_s'])}",
    "Ratio": lambda row: f"{rounded(row['ratio'])}x",
    "Against scikit-learn": lambda row: f"{rounded(row['scikit_learn_ratio'])}x",
    "Of ceilings": lambda row: f"{row['share_of_words']:.0%}, {row['share_of_flops']:.0%}",
}


def rounded(x: float) -> str:
    return f"{float(f'{x:.2g}'):,g}"


def markdown(row: dict) -> str:
    def cell(column: str) -> str:
        try:
            return COLUMNS[column](row)
        except KeyError:
            return ""

    return f"| {' | '.join(map(cell, COLUMNS))} |"


def plot(devices: dict[str, dict], path: Path) -> None:
    """Each workload's rate, with a tick at its best baseline's."""
    height = max(len(device["rows"]) for device in devices.values())
    figure = Figure(figsize=(10 * len(devices), 1.2 + 0.24 * height), layout="constrained")
    for ax, (name, device) in zip(
        figure.subplots(1, len(devices), squeeze=False)[0], devices.items()
    ):
        rows = device["rows"]
        labels = [f"{row['name']} ({COLUMNS['Alphas x seeds x rounds'](row)})" for row in rows]
        ax.barh(range(len(rows)), [row["updates_per_s"] for row in rows], log=True, color="#9cc3e4")
        for i, row in enumerate(rows):
            if "ratio" in row:
                ax.plot(row["updates_per_s"] / row["ratio"], i, "k|", markersize=10)
                right = row["updates_per_s"] / min(row["ratio"], 1)
                ax.text(right, i, f" {rounded(row['ratio'])}x", va="center", size=8)
        ax.set_yticks(range(len(rows)), [label.replace("`", "") for label in labels], size=8)
        ax.margins(x=0.08)
        ax.set(title=name, xlabel="updates a second (| is the best baseline)", ylim=(len(rows), -1))
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["main"], help=", ".join(SUITES))
    parser.add_argument("--device", help="cpu, gpu or tpu. By default, all that JAX finds.")
    parser.add_argument("--match", default="", help="Only workloads whose names hold this.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--commands", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"))
    options = parser.parse_args()
    chosen = [work for suite in options.suites for work in SUITES[suite]()]
    chosen = [work for work in chosen if options.match.lower() in work.name.lower()]
    options.out.parent.mkdir(parents=True, exist_ok=True)

    devices = {}
    for platform in [options.device] if options.device else {jax.default_backend(): 0, "cpu": 0}:
        name = f"{jax.local_devices(backend=platform)[0].device_kind}, JAX {jax.__version__}"
        limits = ceilings.measure(platform)
        devices[name] = {"ceilings": limits, "rows": (rows := [])}
        print(
            f"\n{name}: {limits['words']:.2g} random words and {limits['flops']:.2g} flops a second"
        )
        print(f"\n| {' | '.join(COLUMNS)} |\n{'| --- ' * len(COLUMNS)}|")
        for work in chosen:
            rows.append(measure(work, platform, limits, options.repeats, options.commands))
            print(markdown(rows[-1]), flush=True)
            options.out.with_suffix(".json").write_text(json.dumps(devices, indent=1))
    plot(devices, options.out.with_suffix(".png"))


if __name__ == "__main__":
    main()
