"""A cluster over RDMA: what applications see when their volume in Ceph changes its node."""

import pytest

from harness import kernel, nvme, soak
from harness.agent import Agent
from harness.ceph import Ceph
from harness.daemons import wait_until
from harness.fleet import Fleet
from harness.keyring import tls_keys
from harness.service import ADDRESSES, MIB, NVME, NVME_TCP, RNBD

pytestmark = [pytest.mark.host, pytest.mark.one_kernel]

# An emulated Ceph manages some 40 IOs a second, and a full load leaves little CPU for a failover.
PACE = {} if soak.FACTOR > 1 else {"iops": 4, "backlog": 8}


@pytest.fixture
def fleet(folder, cleanup):
    return cleanup.enter_context(Fleet(folder))


def add_nodes(fleet, **options):
    return [fleet.add_node(rdma=[f"{ADDRESSES[0]}:{1234 + n}"],
                           arguments=["--nvme-rdma", f"{ADDRESSES[0]}:{4420 + n}"], **options)
            for n in range(2)]


@pytest.mark.seeded
def test_a_load_outlasts_a_node_that_is_killed_frozen_cut_off_or_drained(folder, cleanup):
    pool = cleanup.enter_context(Ceph(has_manager=False)).new_pool()
    fleet = cleanup.enter_context(Fleet(folder, timeout="10s"))
    first, second = add_nodes(fleet, pool=pool)
    agent = cleanup.enter_context(Agent(fleet))
    disk = fleet.volume_on(first, "disk", 16 * MIB)
    device = agent.attach(disk)[1]
    namespace, *others = [
        agent.attach(fleet.volume_on(first, name, 16 * MIB), protocol=name)[1]
        for name in (NVME, RNBD, "nbd")]

    def expect_on(node):
        wait_until(lambda: fleet.node_of(disk) is node, f"the volume to reach {node.label}")
        await_progress()
        await_namespace()
        for other in others:
            other.write(node.label.encode() * 2048)
            assert other.read(4096) == node.label.encode() * 2048

    def await_tidy():
        wait_until(lambda: (len(kernel.devices()), len(nvme.controllers())) == (2, 1),
                   "the old devices to go")
        fleet.await_reconciler()

    with kernel.verified_load(device, **PACE) as await_progress, \
            kernel.verified_load(namespace, **PACE) as await_namespace:
        first.kill()
        expect_on(second)
        first.start()
        await_tidy()

        with second.frozen():
            expect_on(first)
        await_progress()
        await_tidy()

        # The host still reaches this one, which has not heard that it has been replaced.
        relay = first.add_relay()
        relay.cut()
        expect_on(second)
        relay.mend()
        await_tidy()

        second.set_state("draining")
        expect_on(first)
        await_tidy()
    assert "does not queue" not in agent.log()


def test_a_volume_over_tls_follows_a_drain_and_leaves_no_key_behind(folder, cleanup):
    cleanup.enter_context(nvme.tlshd())
    pool = cleanup.enter_context(Ceph(has_manager=False)).new_pool()
    fleet = cleanup.enter_context(Fleet(folder))
    first, second = (fleet.add_node(arguments=[f"--nvme-tcp={ADDRESSES[0]}:{port}"], pool=pool)
                     for port in (4420, 4421))
    agent = cleanup.enter_context(Agent(fleet))
    disk = fleet.volume_on(first, "disk", 16 * MIB)
    route, device = agent.attach(disk, protocol=NVME_TCP)
    old = disk.client.get(route)["nvme"]
    with kernel.verified_load(device, **PACE) as await_progress:
        first.set_state("draining")
        wait_until(lambda: [each.attribute("subsysnqn") == old["subsystem_nqn"]
                            for each in nvme.controllers()] == [False], "the new controller alone")
        await_progress()
    assert fleet.node_of(disk) is second
    assert tls_keys(old) == [] and len(tls_keys(disk.client.get(route)["nvme"])) == 1


def test_queue_pairs_are_counted_over_all_nodes(fleet):
    nodes = add_nodes(fleet)
    one, two, three = (fleet.volume_on(node, name)
                       for node, name in zip([*nodes, nodes[1]], ("one", "two", "three")))
    one.attach().map()
    each = fleet.operator.get("/v1/tenants/acme/usage")["granted"]["queue_pairs"]
    fleet.operator.expect(200, "PATCH", "/v1/tenants/acme", {"quota": {"queue_pairs": 2 * each}})
    two.attach().map()
    fleet.operator.expect(200, "PATCH", "/v1/hosts/h2", {"cpus": each - 1})
    fleet.operator.refused(409, "quota_exceeded", "POST", f"{three.route}/attachments",
                           {"host": "h2"})
    with pytest.raises(OSError, match="quota"):
        three.attach("h3").map()
    assert fleet.operator.get("/v1/tenants/acme/usage")["queue_pairs"] == 2 * each
