"""Draws each server's median and range on each load. Usage: rounds_plot.py FIGURES.json PLOT.svg"""

import json
import pathlib
import statistics
import sys

from bench.plots import new_figure, save


def main(source: str, target: str) -> None:
    figures = json.loads(pathlib.Path(source).read_text())
    loads, results = figures["loads"], figures["results"]
    figure = new_figure(11, 1 + 0.3 * len(results))
    for index, axes in enumerate(figure.subplots(1, len(loads), sharey=True)):
        for name, rounds in results.items():
            runs = [each[index] / 1000 for each in rounds]
            median = statistics.median(runs)
            axes.barh(name, median, xerr=[[median - min(runs)], [max(runs) - median]],
                      color="C0" if name.startswith("Berth") else "0.7")
        axes.set_title(loads[index])
    figure.axes[0].invert_yaxis()
    figure.supxlabel(f"thousands of {figures['unit']}: the median, and the range")
    save(figure, target)


if __name__ == "__main__":
    main(*sys.argv[1:])
