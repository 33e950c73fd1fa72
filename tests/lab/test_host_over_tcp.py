"""What berthctl, the agent and the CSI node do only for NVMe over TCP, and for "auto"."""

import contextlib
import json
import os
import subprocess

import pytest

from harness import csi, kernel, nvme
from harness.agent import Agent
from harness.cluster import Cluster
from harness.daemons import wait_until
from harness.keyring import KEYUTILS, SESSION_KEYRING, tls_keys
from harness.service import ADDRESSES, MIB, NVME_TCP, TCP_TLS
from harness.threads import in_background

pytestmark = pytest.mark.host

DATA = b"d" * 4096
HAS_SECURITY = nvme.kernel_authenticates()  # the lab's kernels have both that and TLS, or neither
OVER_TLS = pytest.mark.parametrize("protocol", [TCP_TLS])


@pytest.fixture
def protocol():
    return NVME_TCP


@pytest.fixture
def no_rdma(folder):
    """Returns a block during which the host's programs see no RDMA device."""
    (folder / "empty").mkdir()
    return kernel.mounted(folder / "empty", "/sys/class/infiniband", "--bind")


def attempt(service, *words):
    return subprocess.run(service.berthctl(*words), capture_output=True, text=True)


def uses_tls(path):
    return (path.folder / "tls_key").exists()


def await_abilities(service, **expected):
    def matches():
        return expected.items() <= (service.operator.get("/v1/hosts/h1")["abilities"] or {}).items()
    wait_until(matches, f"the host to report {expected}")


@OVER_TLS
def test_a_session_has_its_key_from_the_first_map_to_the_last_unmap(start):
    service = start(rdma=ADDRESSES)
    attachment, _ = service.volume("first").attach(), service.volume("second")
    first, second = (service.map_with_berthctl(name) for name in ("first", "second"))
    assert [uses_tls(path) for path in first.paths()] == [True, True]
    first.write(DATA)
    assert attachment.volume.stored(4096) == DATA

    assert attempt(service, "volume", "unmap", "first").returncode == 0
    assert tls_keys(attachment.nvme) == [attachment.nvme["tls_identity"]]
    service.restart()
    second.reconnect()
    assert attempt(service, "volume", "unmap", "second").returncode == 0
    assert tls_keys(attachment.nvme) == nvme.controllers() == []


@OVER_TLS
@pytest.mark.parametrize("by_address", [False, True])
def test_a_tls_key_is_replaced_under_load_and_reconnects_use_the_new_one(start, by_address):
    service = start(rdma=ADDRESSES)
    service.tenant("acme")
    if by_address:
        service.operator.expect(204, "PUT", "/v1/hosts/h1/tenants/acme",
                                {"nvme_access": {"addresses": ADDRESSES}})
    attachment = service.volume().attach()
    device, old = service.map_with_berthctl("disk"), attachment.nvme
    with kernel.verified_load(device) as await_progress:
        attachment.replace_credential(force=False)
        service.map_with_berthctl("disk")
        assert tls_keys(old) == [attachment.nvme["tls_identity"]] != [old["tls_identity"]]
        wait_until(lambda: attachment.refresh()["spent"], "the node to see the new secret")
        await_progress()
        service.restart()
        await_progress()
        device.reconnect()
    assert len(device.paths()) == 2


@OVER_TLS
@pytest.mark.parametrize("force", [False, True])
def test_the_agent_replaces_a_tls_key_and_removes_it_after_a_detach(service, cleanup, force):
    agent = cleanup.enter_context(Agent(service))
    attachment = service.volume().attach()
    device, old = agent.await_device(attachment.volume), attachment.nvme
    attachment.replace_credential(force)
    device.write(DATA)
    wait_until(lambda: tls_keys(old) == [attachment.nvme["tls_identity"]], "the new key alone")
    service.restart()
    device.write(DATA)

    attachment.detach()
    agent.await_log("is unmapped")
    assert tls_keys(old) == nvme.controllers() == []
    logs = agent.log() + kernel.run("dmesg")
    assert not any(each[name] in logs for each in (old, attachment.nvme)
                   for name in ("tls_psk", "tls_key", "host_secret"))


@pytest.mark.nvme_secrets
def test_tlshd_may_have_started_before_the_keyring_and_may_be_down_in_a_rotation(start):
    def start_tlshd_without_keyring(stack):
        """In a thread of its own, which shares a new session keyring with tlshd."""
        assert KEYUTILS.keyctl_join_session_keyring(None) > 0
        stack.enter_context(nvme.tlshd())
        assert KEYUTILS.keyctl_clear(SESSION_KEYRING) == 0

    service = start(rdma=(), arguments=[f"--nvme-tcp={address}" for address in ADDRESSES])
    attachment, words = service.volume().attach(), ("volume", "map", "disk", "--protocol", NVME_TCP)
    with contextlib.ExitStack() as stack:
        in_background(start_tlshd_without_keyring, stack).result()
        device = service.map_with_berthctl("disk")
    attachment.replace_credential(force=False)
    result = attempt(service, *words)
    assert result.returncode == 0 and "check that tlshd is running" in result.stderr
    assert [path.is_connected() for path in device.paths()] == [True, True]
    device.write(DATA)
    with nvme.tlshd():
        service.restart()
        device.reconnect()


def test_a_host_without_tls_is_told_both_ways_out_and_keeps_no_key(start):
    service = start(rdma=(), arguments=[f"--nvme-tcp={ADDRESSES[0]}"])
    attachment = service.volume().attach()
    result = attempt(service, "volume", "map", "disk", "--protocol", NVME_TCP)
    cause = "tlshd is not running" if HAS_SECURITY else "this kernel cannot use TLS"
    assert result.returncode
    assert all(words in result.stderr for words in (cause, "ktls-utils", ",tls=optional"))
    assert tls_keys(attachment.nvme) == nvme.controllers() == []


@pytest.mark.parametrize("has_tlshd", [False, pytest.param(True, marks=pytest.mark.nvme_secrets)])
def test_where_tls_is_optional_a_host_uses_it_if_it_can_and_doctor_tells(
        service, folder, no_rdma, has_tlshd):
    service.volume()
    with no_rdma, nvme.tlshd() if has_tlshd else contextlib.nullcontext():
        device = service.map_with_berthctl("disk")
        output = attempt(service, "doctor", "host", "--json", "--config-dir", folder).stdout
    assert uses_tls(device.paths()[0]) == has_tlshd
    device.write(DATA)
    is_ok = {each["check"]: each["result"] == "ok" for each in json.loads(output)["findings"]}
    assert is_ok["rdma"]
    assert (is_ok["nvme-auth"], is_ok["nvme-tls"]) == (HAS_SECURITY, has_tlshd)


def test_only_a_kernel_that_it_could_crash_is_refused_a_node_on_its_own_machine(service, folder):
    service.volume()
    (folder / "cmdline").write_text("quiet\n")
    with kernel.mounted(folder / "cmdline", "/proc/cmdline", "--bind"):
        result = attempt(service, "volume", "map", "disk", "--protocol", NVME_TCP)
    is_refused = "hardened_usercopy=off" in result.stderr
    assert is_refused == bool(result.returncode) == (not nvme.controllers())
    assert is_refused == os.uname().release.startswith("6.1.")


@OVER_TLS
def test_the_line_that_attach_prints_suits_xargs_and_a_shell(service):
    attachment = service.volume().attach()
    line = attempt(service, "volume", "attach", "disk", "--protocol", NVME_TCP).stdout
    for script in ("xargs -L 1 printf '%s\\n'", f"printf '%s\\n' {line}"):
        words = subprocess.check_output(script, shell=True, input=line, text=True)
        assert words.splitlines() == attachment.nvme["connect_args"]


def test_the_agent_reports_each_change_and_auto_follows_it(service, cleanup, no_rdma):
    with no_rdma:
        agent = cleanup.enter_context(Agent(service))
        await_abilities(service, protocols=["nvme-tcp", "nbd"], nvme_authentication=HAS_SECURITY,
                        nvme_tls=False, fused_reads=False)
        volume = service.volume(size=MIB)
        route, device = agent.attach(volume, protocol="auto")
        assert volume.client.get(route)["protocol"] == NVME_TCP
        volume.client.expect(200, "PATCH", volume.route, {"size_bytes": 2 * MIB})
        wait_until(lambda: device.attribute("size") == "4096", "the growth")
        device.write(DATA, MIB)
    assert "warning" not in agent.log() and "cannot" not in agent.log()

    await_abilities(service, protocols=["rnbd", "nvme-rdma", "nvme-tcp", "nbd"],
                    fused_reads=HAS_SECURITY)
    volume = service.volume("second")
    assert volume.client.get(agent.attach(volume, protocol="auto")[0])["protocol"] == "rnbd"
    if HAS_SECURITY:
        with nvme.tlshd():
            await_abilities(service, nvme_tls=True)
        await_abilities(service, nvme_tls=False)


@pytest.mark.parametrize("protocol", [NVME_TCP, TCP_TLS])
def test_a_csi_node_without_rdma_gets_its_volumes_over_tcp(service, cleanup, no_rdma, protocol):
    cluster = cleanup.enter_context(Cluster(service))
    with no_rdma:
        node = cluster.node()
        await_abilities(service, protocols=["nvme-tcp", "nbd"], nvme_tls=protocol.tls)
        volume = cluster.claim("data", csi.block(), MIB, parameters={"protocol": "auto"})
        volume.use_on(node)
        [controller] = nvme.controllers()
        assert (controller.attribute("transport"), uses_tls(controller)) == ("tcp", protocol.tls)
        session = {"subsystem_nqn": controller.attribute("subsysnqn")}
        volume.device().write(DATA)
        volume.leave()
    assert service.blockd.stored(volume.id, 4096) == DATA
    assert tls_keys(session) == nvme.controllers() == [] and "cannot" not in node.log()
