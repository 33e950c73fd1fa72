"""Figures as SVG files that change only when their data does."""

from typing import Any

import matplotlib  # type: ignore[import]
from matplotlib.figure import Figure  # type: ignore[import]


def new_figure(width: float, height: float) -> Any:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "berth", "font.size": 9})
    return Figure(figsize=(width, height), layout="constrained")


def save(figure: Any, path: str) -> None:
    figure.savefig(path, metadata={"Date": None})
