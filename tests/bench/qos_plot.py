"""Draws the figures of qos.py. Usage: qos_plot.py FIGURES.json PLOT.svg"""

import json
import pathlib
import sys
from typing import Any

from bench.plots import new_figure, save


def draw_errors(axes: Any, title: str, ratios: dict[str, float], allowed_percent: int) -> None:
    axes.axvspan(-allowed_percent, allowed_percent, color="0.92")
    axes.axvline(0, color="0.6", linewidth=0.8)
    axes.plot([100 * (ratio - 1) for ratio in ratios.values()], list(ratios), "o")
    axes.set(title=title, xlabel="% off; the target is shaded")
    axes.invert_yaxis()


def draw_servers(axes: Any, title: str, servers: dict[str, dict[str, float]],
                 target: float) -> None:
    height = 0.8 / len(servers)
    for index, (name, ratios) in enumerate(servers.items()):
        places = [row + (index + 0.5) * height - 0.4 for row in range(len(ratios))]
        bars = axes.barh(places, ratios.values(), height, label=name)
        axes.bar_label(bars, fmt="%.2f", padding=2)
        axes.set_yticks(range(len(ratios)), ratios)
    axes.axvline(target, color="0.3", linestyle="--", linewidth=0.8)
    axes.set(title=title, xlabel="ratio; the target is dashed")
    axes.margins(x=0.2)
    axes.invert_yaxis()
    if len(servers) > 1:
        axes.legend()


def main(source: str, target: str) -> None:
    figures = json.loads(pathlib.Path(source).read_text())
    figure = new_figure(10, 6)
    (limits, shares), (rates, latencies) = figure.subplots(2, 2)
    draw_errors(limits, "Limits", figures["limits"], 3)
    draw_errors(shares, "Weights, and one tenant's use of the capacity", figures["shares"], 5)
    for axes, title, key, goal in [(rates, "Rate / reservation, beside a flood", "rate", 0.95),
                                   (latencies, "p99 beside a flood / p99 alone", "p99", 2)]:
        draw_servers(axes, title, {name: each[key] for name, each in figures["isolation"].items()},
                     goal)
    save(figure, target)


if __name__ == "__main__":
    main(*sys.argv[1:])
