"""A tenant's limit over three nodes, second by second, while its load shifts between them."""

import collections
import pathlib
import sys
import tempfile

from bench.rounds import fio_jobs, print_row
from harness.fleet import Fleet

LIMIT, PHASE_SECONDS, SETTLE_SECONDS, TOLERANCE = 3000, 15, 5, 0.1
# For each node, the rate that it is asked for: 0 is all that it gives, and None nothing.
PHASES = [(0, None, None), (None, 0, None), (0, 0, 0), (None, None, 0), (500, 0, None),
          (0, 0, None)]


def run_phases(uris: list[str], folder: pathlib.Path) -> dict[int, float]:
    """Returns the IO in each second."""
    command = ["fio", "--thread", "--ioengine=nbd", "--rw=randread", "--bs=4k", "--iodepth=16",
               "--time_based", f"--runtime={PHASE_SECONDS}", "--log_unix_epoch=1",
               f"--write_iops_log={folder}/load"]
    for phase, rates in enumerate(PHASES):
        for uri, rate in zip(uris, rates):
            if rate is not None:
                command += ["--name=job", f"--uri={uri}", f"--rate_iops={rate}",
                            f"--startdelay={phase * PHASE_SECONDS}"]
    fio_jobs(command)
    times = [int(line.split(",")[0]) for log in folder.glob("load_iops.*")
             for line in log.read_text().splitlines()]
    first = min(times)
    return dict(collections.Counter((ms - first) // 1000 for ms in times))


def main() -> int:
    with tempfile.TemporaryDirectory() as name, Fleet(pathlib.Path(name)) as fleet:
        fleet.tenant("acme")
        fleet.operator.expect(200, "PATCH", "/v1/tenants/acme", {"qos": {"iops": {"limit": LIMIT}}})
        uris = [fleet.volume_on(node, node.label).export().uri for node in fleet.add_nodes(3)]
        counts = run_phases(uris, fleet.folder)

    print_row("of the limit", ["lowest", "highest", "off until, s"])
    latest = 0
    for phase, rates in enumerate(PHASES):
        start = phase * PHASE_SECONDS
        parts = [counts.get(start + at, 0) / LIMIT for at in range(PHASE_SECONDS - 1)]
        until = max([0] + [at + 1 for at, part in enumerate(parts) if abs(part - 1) > TOLERANCE])
        latest, settled = max(latest, until), parts[SETTLE_SECONDS:]
        print_row(", ".join("idle" if rate is None else str(rate or "full") for rate in rates),
                  [f"{min(settled):.1%}", f"{max(settled):.1%}", str(until)])
    met = latest <= SETTLE_SECONDS
    print(f"Within {TOLERANCE:.0%} from {SETTLE_SECONDS} s on: {'met' if met else 'MISSED'}.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
