"""Measures servers in turns, and judges Berth against its peers."""

import contextlib
import json
import os
import pathlib
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from harness import kernel

ROUNDS = int(os.environ.get("BERTH_ROUNDS") or 5)
BERTH = "Berth"
# High enough never to bind, so that only its cost is measured.
GENEROUS_QOS = {"iops": {"limit": 10_000_000}}
GENEROUS_QUOTA = {"sessions": 1000, "queue_pairs": 100_000, "pinned_bytes": 1 << 40}

# Serves for the length of a `with` block, and yields what the client opens.
Server = Callable[[], contextlib.AbstractContextManager[Any]]
# For each server, the figure of every round on every load.
Results = dict[str, list[list[float]]]


class Goal(NamedTuple):
    """The median of `ours`, over the best of the peers. A load whose target is 0 has none."""
    title: str
    ours: str
    peers: Sequence[str]
    targets: Sequence[float]


def fio_over_nbd(uri: str) -> list[str]:
    return ["fio", "--name=job", "--ioengine=nbd", f"--uri={uri}"]


def fio_jobs(command: list[str]) -> Any:
    output = kernel.run(*command, "--output-format=json")
    return json.loads(output[output.index("{"):])["jobs"]


def fio_iops(command: list[str]) -> float:
    [job] = fio_jobs(command)
    return float(job["read"]["iops"] + job["write"]["iops"])


def take_turns(servers: dict[str, Server], measure: Callable[[Any], list[float]],
               count: int = ROUNDS) -> Results:
    results: Results = {name: [] for name in servers}
    for turn in range(1, count + 1):
        print(f"round {turn} of {count} on Linux {os.uname().release}", flush=True)
        for name, server in servers.items():
            with server() as target:
                results[name].append(measure(target))
    return results


def print_row(title: str, cells: Iterable[str]) -> None:
    print(f"{title:<46}" + "".join(f"{cell:>17}" for cell in cells))


def judge(results: Results, goal: Goal, standard: Callable[[Iterable[float]], float]) -> bool:
    theirs = zip(*(map(standard, zip(*results[peer])) for peer in goal.peers))
    ratios = [statistics.median(ours) / max(figures)
              for ours, figures in zip(zip(*results[goal.ours]), theirs)]
    print_row(goal.title, (
        f"{ratio:.3f}" + (f" {'≥' if ratio >= target else '<'} {target:.2f}" if target else "")
        for ratio, target in zip(ratios, goal.targets)))
    return all(ratio >= target for ratio, target in zip(ratios, goal.targets))


def report(results: Results, loads: list[str], goals: list[Goal],
           standard: Callable[[Iterable[float]], float]) -> bool:
    """`standard` turns a peer's rounds into the figure to reach. Returns whether all is met."""
    print_row(f"median of {len(results[goals[0].ours])} (range)", loads)
    for name, rounds in results.items():
        print_row(name, (
            f"{statistics.median(runs):,.0f} ({(max(runs) - min(runs)) / max(runs):.1%})"
            for runs in zip(*rounds)))
    return conclude(all([judge(results, goal, standard) for goal in goals]))


def conclude(met: bool) -> bool:
    print("The targets are met." if met else "A target is MISSED.")
    return met


def save_for_plot(path: str, unit: str, loads: list[str], results: Results) -> None:
    pathlib.Path(path).write_text(json.dumps({"unit": unit, "loads": loads, "results": results}))
