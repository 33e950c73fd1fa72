"""Measures servers in turns, and judges Berth against the fastest of its peers."""

import contextlib
import json
import os
import pathlib
import statistics
from collections.abc import Callable, Iterable
from typing import Any

from harness import kernel

ROUNDS = 5
TARGET = 0.95
BERTH = "Berth"

# Serves the file for the length of a `with` block, and yields what the client opens.
Server = Callable[[], contextlib.AbstractContextManager[str]]
# For each server, the IOPS of every round on every load.
Results = dict[str, list[list[float]]]


def mount_ram_disk(folder: pathlib.Path) -> None:
    kernel.run("modprobe", "-a", "xfs", "loop")
    kernel.run("modprobe", "brd", "rd_nr=1", "rd_size=1048576")
    kernel.run("mkfs.xfs", "-qf", "/dev/ram0")
    kernel.run("mount", "--mkdir", "-o", "noatime", "/dev/ram0", folder)


def fio_jobs(command: list[str]) -> Any:
    output = kernel.run(*command, "--output-format=json")
    return json.loads(output[output.index("{"):])["jobs"]


def fio_iops(command: list[str]) -> float:
    [job] = fio_jobs(command)
    return float(job["read"]["iops"] + job["write"]["iops"])


def take_turns(servers: dict[str, Server], measure: Callable[[str], list[float]]) -> Results:
    results: Results = {name: [] for name in servers}
    for turn in range(1, ROUNDS + 1):
        print(f"round {turn} of {ROUNDS} on Linux {os.uname().release}", flush=True)
        for name, server in servers.items():
            with server() as target:
                results[name].append(measure(target))
    return results


def print_row(title: str, cells: Iterable[str]) -> None:
    print(f"{title:<36}" + "".join(f"{cell:>17}" for cell in cells))


def report(results: Results, loads: list[str], peers: list[str],
           standard: Callable[[Iterable[float]], float]) -> bool:
    """`standard` turns a peer's rounds into the figure to reach. Returns whether that is met."""
    print_row(f"median IOPS of {ROUNDS} (range)", loads)
    for name, rounds in results.items():
        print_row(name, (
            f"{statistics.median(runs):,.0f} ({(max(runs) - min(runs)) / max(runs):.1%})"
            for runs in zip(*rounds)))
    theirs = zip(*(map(standard, zip(*results[peer])) for peer in peers))
    ratios = [statistics.median(ours) / max(figures)
              for ours, figures in zip(zip(*results[BERTH]), theirs)]
    print_row(f"Berth's median / peer's {standard.__name__}", (f"{each:.3f}" for each in ratios))
    met = all(ratio >= TARGET for ratio in ratios)
    print(f"The target of {TARGET} against {' and '.join(peers)} is {'met' if met else 'MISSED'}.")
    return met
