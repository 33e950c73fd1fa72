"""A volume in Ceph through Berth, in turns with fio's rbd engine on an image of the same pool."""

import os
import pathlib
import statistics
import sys
import tempfile

from bench.rounds import fio_jobs, print_row
from harness.ceph import Ceph
from harness.service import MIB, Service

ROUNDS, SECONDS, SIZE, TARGET = 5, 4, 256 * MIB, 0.9
LOADS = [("randread", "4k", 32), ("randwrite", "4k", 32), ("randread", "4k", 1),
         ("randwrite", "4k", 1)]


def iops(target: list[str], pattern: str, size: str, depth: int) -> float:
    [job] = fio_jobs(["fio", "--name=job", *target, f"--rw={pattern}", f"--bs={size}",
                      f"--iodepth={depth}", "--time_based", "--ramp_time=1",
                      f"--runtime={SECONDS}"])
    return float(job[pattern.removeprefix("rand")]["iops"])


def main() -> int:
    with tempfile.TemporaryDirectory() as name, Ceph(store="bluestore") as ceph:
        folder, pool = pathlib.Path(name), ceph.new_pool()
        with ceph.conf.open("a") as conf:
            conf.write("rbd_cache = false\n")
        pool.rbd("create", "--size", SIZE // MIB, "peer")
        with Service(folder, pool, (), ["--nbd", f"unix:{folder}/nbd.sock"]) as service:
            targets = [["--ioengine=nbd", f"--uri={service.volume(size=SIZE).export().uri}"],
                       ["--ioengine=rbd", f"--pool={pool.name}", "--rbdname=peer"]]
            os.environ["CEPH_CONF"] = str(ceph.conf)
            for target in targets:
                fio_jobs(["fio", "--name=fill", *target, "--rw=write", "--bs=1M", "--iodepth=4"])
            rounds = {load: [[iops(target, *load) for target in targets] for _ in range(ROUNDS)]
                      for load in LOADS}

    print_row(f"median IOPS of {ROUNDS}", ["Berth", "fio rbd", "ratio", "lowest", "highest"])
    medians = []
    for (pattern, size, depth), pairs in rounds.items():
        ratios = [ours / theirs for ours, theirs in pairs]
        medians.append(statistics.median(ratios))
        print_row(f"{pattern} {size}, depth {depth}", [
            *(f"{statistics.median(side):,.0f}" for side in zip(*pairs)),
            *(f"{each:.2f}" for each in (medians[-1], min(ratios), max(ratios)))])
    print(f"The target of {TARGET} is {'met' if min(medians) >= TARGET else 'MISSED'}.")
    return int(min(medians) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
