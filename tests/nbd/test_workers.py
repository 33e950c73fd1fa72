"""Pinning workers, their load, and which of them gets a new session."""

import json
import os
import subprocess

import pytest

from api.monitoring import Scrape
from harness import kernel
from harness.daemons import PATIENCE_SECONDS, Blockd, wait_until
from harness.workers import cpus_of_threads, node_of, workers_of

ALLOWED = os.sched_getaffinity(0)
TWO = sorted(ALLOWED)[:2]
PINNED = ["--worker-cpus", ",".join(map(str, TWO))]


def sessions_of(service):
    return [worker["sessions"] for worker in workers_of(service)]


@pytest.mark.own_pools  # with a pool of files, the workers need helpers and no other thread does
def test_each_pinned_worker_has_one_cpu_and_its_helpers_have_the_others(start):
    service = start(arguments=PINNED)
    assert sorted(map(sorted, cpus_of_threads(service, "berth-worker"))) == [[cpu] for cpu in TWO]
    assert [worker["cpus"] for worker in workers_of(service)] == list(map(str, TWO))
    handle = service.volume().export().connect()

    def helpers():
        handle.pwrite(b"x" * 4096, 0)
        handle.trim(4096, 0)
        return cpus_of_threads(service, "iou-wrk")
    found = wait_until(helpers, "a helper thread of io_uring")
    assert found == [ALLOWED - {TWO[0]}] * len(found)


@pytest.mark.parametrize("arguments, words", [
    (["--worker-cpus", "1-0"], "'1-0' is not a list of CPUs like 2-5,8"),
    (["--worker-cpus", "0,100000"], "there is no CPU 100000; this machine has 0 to"),
    (["--worker-cpus", "0", "--workers", 2], "one CPU for each of the 2 workers, and has 1"),
])
def test_a_wrong_list_of_cpus_is_refused(folder, arguments, words):
    result = subprocess.run(Blockd(folder, arguments=arguments).command, capture_output=True,
                            text=True, timeout=PATIENCE_SECONDS)
    assert result.returncode == 2 and "worker-cpus" in result.stderr and words in result.stderr


def test_a_new_session_avoids_the_busy_worker(start):
    service = start(arguments=["--workers", 2])
    busy = service.volume("busy").export()
    assert sessions_of(service) == [1, 0]
    service.volume("idle").export()
    assert sessions_of(service) == [1, 1]

    with subprocess.Popen(
            ["fio", "--name=load", "--ioengine=nbd", f"--uri={busy.uri}", "--rw=randread",
             "--iodepth=32", "--time_based", "--runtime=600", "--thread"],
            stdout=subprocess.DEVNULL) as load:
        try:
            wait_until(lambda: workers_of(service)[0]["load_percent"] >= 10, "load to show")
            service.volume("new").export()
        finally:
            load.kill()
    first, second = workers_of(service)
    assert (first["sessions"], second["sessions"], second["load_percent"]) == (1, 2, 0)

    scrape = Scrape(service.operator)
    labels = {"node": node_of(service), "worker": "0"}
    assert scrape.value("berth_worker_busy_seconds_total", **labels) * 1e6 >= first["busy_us"] - 1
    assert scrape.value("berth_worker_info", cpus=first["cpus"], **labels) == 1
    assert [count for _, count in scrape.select("berth_worker_sessions")] == [1, 2]


def test_berthctl_lists_the_workers_and_a_tenant_may_not(start):
    service = start(arguments=PINNED[:1] + [TWO[0]])
    export = service.volume().export()
    command = service.berthctl("node", "workers", node_of(service))
    header, row = (line.split() for line in kernel.run(*command).splitlines())
    assert header == ["WORKER", "LOAD%", "SESSIONS", "CPUS"]
    assert (row[0], *row[2:]) == ("0", "1", str(TWO[0]))
    export.detach()
    wait_until(lambda: json.loads(kernel.run(*command, "--json"))[0]["sessions"] == 0, "no session")
    service.tenant("acme").refused(403, "forbidden", "GET", f"/v1/nodes/{node_of(service)}/workers")
    service.operator.refused(404, "not_found", "GET", "/v1/nodes/other/workers")
