"""Whether limits, reservations and weights hold. Writes its figures as JSON to the given file."""

import functools
import json
import pathlib
import statistics
import sys
from collections.abc import Callable
from typing import Any

from bench import qos_rig
from bench.qos_rig import IN_LAB, Load, Outcome, Rig

MIB = 1 << 20
LIMIT_SECONDS, SECONDS = 10, 4
# The lab's clock counts instructions, so its figures repeat.
ROUNDS = 1 if IN_LAB else 5
SMALL, DEEP = Load("randread", "4k", 32), Load("randread", "4k", 128)
LARGE = Load("write", "1m", 8)
FLOODS = {"deep queue": DEEP, "large writes": LARGE,
          "discards": Load("randtrim", "1m", 32)}
LIMITS = [*[("iops", limit, "4k") for limit in (50, 500, 5000, 20000)], ("iops", 500, "64k"),
          ("iops", 50, "1m"), ("bytes_per_second", 2 * MIB, "4k"),
          ("bytes_per_second", 20 * MIB, "64k"), ("bytes_per_second", 20 * MIB, "1m"),
          ("bytes_per_second", 500 * MIB, "1m")]

Figures = dict[str, float]
misses: list[str] = []


def judge(name: str, ratio: float, least: float, most: float) -> float:
    met = least <= ratio <= most
    print(f"{name:<64}{ratio:8.3f}{'' if met else '  MISSED'}", flush=True)
    misses.extend([] if met else [name])
    return ratio


def measure_limits(rig: Rig, path: Figures) -> Figures:
    """The RNBD client sends 1 MiB as eight requests, each of which counts."""
    ratios = {}
    for meter, limit, size in LIMITS:
        if limit > 0.8 * path[meter] or (IN_LAB and (meter, size) == ("iops", "1m")):
            continue
        rig.configure(None, {meter: {"limit": limit}})
        [outcome] = rig.run([Load("randread", size, 2 if limit < 100 or size == "1m" else 8)],
                            LIMIT_SECONDS)
        name = f"{limit:,} IOPS, {size}" if meter == "iops" else f"{limit // MIB} MiB/s, {size}"
        ratios[name] = judge(f"rate / limit of {name}", getattr(outcome, meter) / limit, 0.97, 1.03)
    return ratios


def measure_weights(rig: Rig, capacity: dict[str, int]) -> Figures:
    """A share can be had only with enough IO waiting to last while its client waits for a CPU."""
    rig.configure(capacity, {"weight": 1}, {"weight": 2}, {"weight": 4})
    outcomes = rig.run([DEEP] * 3, LIMIT_SECONDS)
    total = sum(outcome.iops for outcome in outcomes)
    ratios = {f"weight {weight}": judge(f"share / due share at weight {weight}",
                                        outcome.iops / total * 7 / weight, 0.95, 1.05)
              for weight, outcome in zip((1, 2, 4), outcomes)}
    for name, load, meter in ("4k", SMALL, "iops"), ("1m", LARGE, "bytes_per_second"):
        rate = getattr(rig.run([load], LIMIT_SECONDS)[0], meter)
        ratios[f"alone, {name}"] = judge(f"rate / capacity, alone at {name}",
                                         rate / capacity[meter], 0.95, 1.03)
    return ratios


def measure_isolation(run: Callable[[list[Load]], list[Outcome]],
                      reserved: int) -> dict[str, Figures]:
    """The latency is that of a tenant which stays within its reservation."""
    paced = Load("randread", "4k", 1, reserved * 4 // 5)
    rounds: dict[str, list[tuple[float, float]]] = {name: [] for name in ("alone", *FLOODS)}
    for _ in range(ROUNDS):
        rounds["alone"].append((0, run([paced])[0].p99_us))
        for name, flood in FLOODS.items():
            rounds[name].append((run([Load("randread", "4k", 8), flood])[0].iops,
                                 run([paced, flood])[0].p99_us))
    iops, p99 = ({name: statistics.median(each[column] for each in runs)
                  for name, runs in rounds.items()} for column in (0, 1))
    print("p99 in microseconds:", {name: round(value) for name, value in p99.items()})
    return {"rate": {name: iops[name] / reserved for name in FLOODS},
            "p99": {name: p99[name] / p99["alone"] for name in FLOODS}}


def large_write_ratio(run: Callable[[list[Load]], list[Outcome]], reserved: int,
                      flood: Load) -> float:
    paced = Load("randread", "4k", 1, reserved * 4 // 5)
    return run([paced, flood])[0].p99_us / run([paced])[0].p99_us


def compare_large_writes(figures: dict[str, Any],
                         run: Callable[[list[Load]], list[Outcome]]) -> None:
    """Sets the kernel's server against Berth where the guest's scheduler treats both alike."""
    reserved, slowed = figures["reserved"], LARGE._replace(rate=figures["flood_mib_per_second"])
    print("p99 / p99 alone on the kernel's server, beside large writes at Berth's rate:",
          f"{large_write_ratio(run, reserved, slowed):.2f}")
    with qos_rig.short_time_slices():
        peer = large_write_ratio(run, reserved, LARGE)
    print(f"The same at full rate, with short time slices: {peer:.2f}")
    judge("p99 / p99 alone beside large writes, with short time slices",
          figures["short_slices"], 0, min(peer, 3))


def measure_berth(rig: Rig) -> dict[str, Any]:
    """The capacity is half of what the path can do, since the clients share its CPUs."""
    rig.configure(None)
    path = {"iops": rig.run([SMALL], 2)[0].iops,
            "bytes_per_second": rig.run([LARGE], 2)[0].bytes_per_second}
    capacity = {meter: int(rate / 2) for meter, rate in path.items()}
    reserved = capacity["iops"] // 10
    print(f"capacity {capacity}, of which {reserved} IOPS are reserved")
    figures = {"limits": measure_limits(rig, path), "shares": measure_weights(rig, capacity)}

    # The flood has all the weight, so the reservation is all that the other tenant gets.
    rig.configure(capacity, {"iops": {"reservation": reserved}}, {"weight": 10000})
    isolation = measure_isolation(lambda loads: rig.run(loads, SECONDS), reserved)
    for name in FLOODS:
        judge(f"rate / reservation beside {name}", isolation["rate"][name], 0.95, float("inf"))
        judge(f"p99 / p99 alone beside {name}", isolation["p99"][name], 0, 2)
    results = {**figures, "reserved": reserved, "isolation": {"Berth": isolation},
               "flood_mib_per_second": capacity["bytes_per_second"] * 9 // 10 // MIB}
    if IN_LAB:
        with qos_rig.short_time_slices():
            results["short_slices"] = large_write_ratio(
                lambda loads: rig.run(loads, SECONDS), reserved, LARGE)
    return results


def main(output: str) -> int:
    with qos_rig.berth() as rig:
        figures = measure_berth(rig)
    if IN_LAB:
        with qos_rig.kernel_rnbd() as targets:
            run = functools.partial(qos_rig.run_loads, targets, seconds=SECONDS)
            peer = measure_isolation(run, figures["reserved"])
            compare_large_writes(figures, run)
        figures["isolation"]["Kernel RNBD"] = peer
        print("The kernel's server, with the same loads:", peer)
    pathlib.Path(output).write_text(json.dumps(figures))
    print(f"{len(misses)} targets are MISSED." if misses else "All targets are met.")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
