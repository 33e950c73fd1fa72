"""Lists the gate's tests for each invariant in docs/architecture.md, and fails if one has none."""

import pathlib
import re
import sys

import pytest

TESTS = pathlib.Path(__file__).resolve().parents[1]
WHOLLY_IN_THE_GATE = ("api", "crashes", "nbd", "node", "nvme", "pools")


def documented_invariants() -> list[int]:
    page = (TESTS.parent / "docs/architecture.md").read_text()
    section = page.split("\n## Invariants\n")[1].split("\n## ")[0]
    return [int(number) for number in re.findall(r"^(\d+)\. ", section, re.MULTILINE)]


class Collector:
    def __init__(self) -> None:
        self.tests: dict[int, set[str]] = {number: set() for number in documented_invariants()}

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if item.path.parent.name in WHOLLY_IN_THE_GATE or item.get_closest_marker("gate"):
            for marker in item.iter_markers("invariant"):
                self.tests[marker.args[0]].add(item.nodeid.partition("[")[0])


def main() -> None:
    collector = Collector()
    folders = [str(TESTS / name) for name in (*WHOLLY_IN_THE_GATE, "lab")]
    if pytest.main(["--collect-only", "-qqq", *folders], plugins=[collector]) != 0:
        sys.exit("The tests cannot be collected.")
    for number, tests in collector.tests.items():
        print(f"Invariant {number}:", *sorted(tests), sep="\n  ")
    untested = [number for number, tests in collector.tests.items() if not tests]
    if untested or not collector.tests:
        sys.exit(f"The gate has no test for the invariants {untested} of docs/architecture.md.")


if __name__ == "__main__":
    main()
