"""The cost of a scheduling decision among 10,000 active volumes, against that among 100."""

import sys

from harness import kernel
from harness.daemons import program

TARGET = 2
# The best counts, since whatever else uses the machine's caches only adds.
ROUNDS = 15
# Tenants, and the volumes of each.
SHAPES = [((1, 100), (1, 10000)), ((10, 10), (100, 100)), ((10, 10), (1000, 10)),
          ((100, 1), (10000, 1))]


def main() -> int:
    ratios = []
    for pair in SHAPES:
        runs = [[float(kernel.run(program("../tests/qos-decisions"), *shape)) for shape in pair]
                for _ in range(ROUNDS)]
        few, many = (min(run[side] for run in runs) for side in (0, 1))
        ratios.append(many / few)
        print(f"{pair[0]}: {few:.0f} ns, {pair[1]}: {many:.0f} ns, ratio {many / few:.2f}")
    met = max(ratios) <= TARGET
    print(f"The target of at most {TARGET} is {'met' if met else 'MISSED'}.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
