"""Where workers and buffers go on a machine with two NUMA nodes. The suite lab-numa gives the guest
the CPUs 0-1 on node 0, and the CPUs 2-3 on node 1."""

import collections
import contextlib
import os
import pathlib
import re

import pytest

from harness import kernel
from harness.service import ADDRESSES, MIB, NVME, RNBD, Service
from harness.workers import cpus_of_threads, workers_of

CARDS = pathlib.Path("/sys/class/infiniband")
PATH_PAGES = 128 * 132 // 4


@pytest.fixture
def start(folder):
    """Starts a service whose cards are on the given nodes. Soft-RoCE has no PCI device, so sysfs is
    covered with a copy that has one."""
    if not os.environ.get("IN_LAB"):
        pytest.skip("needs its own guest: use tests/run lab-numa")

    def start_service(nodes, taskset="0-3", **options):
        for index, node in enumerate(nodes):
            card = folder / "cards" / f"rxe{index}"
            (card / "device").mkdir(parents=True)
            (card / "device/numa_node").write_text(f"{node}\n")
            for entry in (CARDS / card.name).resolve().iterdir():
                if entry.name != "device":
                    (card / entry.name).symlink_to(entry)
        kernel.run("mount", "--bind", folder / "cards", CARDS)
        stack.callback(kernel.run, "umount", CARDS)
        service = Service(folder, folder / "pool", ADDRESSES[:len(nodes)], **options)
        service.blockd.command[:0] = ["taskset", "--cpu-list", taskset]
        return stack.enter_context(service)

    with contextlib.ExitStack() as stack:
        yield start_service


def cpus_of_workers(service):
    return [worker["cpus"] for worker in workers_of(service)]


def pages_by_wish(service):
    """Counts pages by the node that was asked for and the node that they are on."""
    counts = collections.Counter()
    for line in pathlib.Path(f"/proc/{service.blockd.process.pid}/numa_maps").open():
        if wish := re.search(r" prefer:(\d)", line):
            for node, pages in re.findall(r" N(\d)=(\d+)", line):
                counts[int(wish[1]), int(node)] += int(pages)
    return counts


def use_a_volume(service):
    kernel.verify(service.volume().attach().map().node, "--bs=32k", "--size=1M")


@pytest.mark.parametrize("protocol", [RNBD, NVME])
def test_workers_and_buffers_are_on_the_node_of_the_card(start, protocol):
    service = start([1], protocol=protocol)
    assert cpus_of_workers(service) == ["2-3", "2-3"]
    assert cpus_of_threads(service, "rtrs-server") == [{2, 3}]
    assert os.sched_getaffinity(service.blockd.process.pid) == {0, 1, 2, 3}
    assert "the workers run on CPUs 2-3" in service.blockd.log()
    use_a_volume(service)
    assert set(pages_by_wish(service)) == {(1, 1)}
    assert all(cpus == {2, 3} for cpus in cpus_of_threads(service, "iou-wrk"))


def test_with_cards_on_two_nodes_each_path_has_its_buffers_by_its_card(start):
    service = start([0, 1])
    assert cpus_of_workers(service) == ["0-3"] * 4
    use_a_volume(service)
    pages = pages_by_wish(service)
    assert set(pages) == {(0, 0), (1, 1)} and min(pages.values()) >= PATH_PAGES


def test_the_helpers_of_a_pinned_worker_have_the_other_cpus_near_the_card(start):
    service = start([0], arguments=["--worker-cpus", 0])
    use_a_volume(service)
    helpers = cpus_of_threads(service, "iou-wrk")
    assert helpers and all(cpus == {1} for cpus in helpers)


def test_a_cpu_that_is_offline_is_named(start):
    online = pathlib.Path("/sys/devices/system/cpu/cpu3/online")
    online.write_text("0")
    try:
        with pytest.raises(AssertionError, match="cannot pin a worker to CPU 3: it is offline"):
            start([1], "0-2", arguments=["--worker-cpus", "2-3"])
    finally:
        online.write_text("1")


def test_a_full_node_fails_no_path(start):
    service = start([1], arguments=["--queue-depth", 512, "--max-io-size", "508KiB"])
    attachment = service.volume().attach()
    huge = pathlib.Path("/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages")
    try:
        # Takes all that is free there, and gives 128 MiB back.
        huge.write_text("1024")
        huge.write_text(str(int(huge.read_text()) - 64))
        kernel.verify(attachment.map().node, "--bs=32k", "--size=1M")
    finally:
        huge.write_text("0")
    pages = pages_by_wish(service)
    assert pages[1, 0] and pages[1, 1] and pages.total() * 4096 >= 256 * MIB


@pytest.mark.parametrize("nodes, taskset, arguments, expected", [
    ([-1], "0-3", [], ["0-3"] * 4),
    ([1, -1], "0-3", [], ["0-3"] * 4),
    ([1], "0-2", [], ["2"]),
    ([1], "0-1", [], ["0-1"] * 2),
    ([1], "0-3", ["--workers", 2], ["2-3"] * 2),
    ([1], "0-3", ["--workers", 3], ["0-3"] * 3),
    ([1], "0-3", ["--worker-cpus", "0,3"], ["0", "3"]),
])
def test_the_cards_never_overrule_the_operator(start, nodes, taskset, arguments, expected):
    assert cpus_of_workers(start(nodes, taskset, arguments=arguments)) == expected
