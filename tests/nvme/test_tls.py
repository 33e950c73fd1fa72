"""TLS with a session's pre-shared key, and the rotation of all its secrets."""

import base64

import pytest

from harness.nvme_commands import DISCOVERY, FLUSH, KEEP_ALIVE, WRITE, blocks, key_of
from harness.nvme_tcp import Connection, Queue
from harness.nvme_tls import AS_LINUX, Psk, TlsError, derive_psk
from nvme.tenants import admit_by_address

DATA = b"d" * 4096
SECRETS = ("host_secret", "controller_secret", "tls_key")


@pytest.fixture
def service(start):
    return start([",tls=required", ",tls=optional"])


def is_accepted(nvme, psk=None, **options):
    with Connection(nvme["paths"][0]) as connection:
        try:
            return bool(connection.start_tls(psk or derive_psk(nvme), **options).greet())
        except TlsError:
            return False


def assert_no_secret_is_logged(service, *nvmes):
    logs = service.blockd.log() + service.api.log()
    for nvme in nvmes:
        keys = [nvme[name].split(":")[2] for name in SECRETS if name in nvme]
        for text in (*keys, key_of(nvme["tls_key"], "NVMeTLSkey-1:01:").hex(), nvme["tls_psk"],
                     nvme["tls_identity"].split()[-1], nvme["subsystem_nqn"], nvme["host_nqn"]):
            assert text not in logs


def test_the_tests_derive_keys_as_libnvme_does():
    """These are the values of its own tests."""
    nvme = {"tls_key": "NVMeTLSkey-1:01:VRLbtnN9AQb2WXW3c9+wEf/DRLz0QuLdbYvEhwtdWwNf9LrZ:",
            "host_nqn": "nqn.psk-test-host", "subsystem_nqn": "nqn.psk-test-subsys"}
    assert [derive_psk(nvme, is_old).identity.split()[-1] for is_old in (False, True)] == [
        "iSbjiStwJ/1TrTvDlt2fjFmzvsytOJelidNnA+X5lEU=",
        "66GuqV08TsAGII39teWUfwQwizjv06Jy8jOcX3NAAzM="]


def test_both_derivations_work_on_both_kinds_of_listener(attachment, connect):
    nvme = attachment.nvme
    assert [path["tls"] for path in nvme["paths"]] == ["required", "optional"]
    assert derive_psk(nvme) == (nvme["tls_identity"], bytes.fromhex(nvme["tls_psk"]))
    connect(nvme, psk=True).io.write(DATA)
    for path in (0, 1):
        for is_old in (False, True):
            assert connect(nvme, path=path, psk=derive_psk(nvme, is_old)).io.read(4096) == DATA
    assert connect(nvme, path=1).io.read(4096) == DATA


def test_a_listener_that_requires_tls_closes_a_plain_connection(service, attachment):
    with Connection(attachment.nvme["paths"][0]) as connection:
        assert connection.greet() is None
    service.await_log("closed an NVMe connection from 127.0.0.1")
    log = service.blockd.log()
    assert "TLS" in log.partition("closed an NVMe connection")[2] and "with TLS required" in log


def test_a_wrong_key_or_identity_is_refused(start):
    service = start([",tls=required"], ["--log-level", "debug"])
    nvme, theirs = (service.volume(tenant=name).attach().nvme for name in ("acme", "other"))
    identity, key = derive_psk(nvme)
    kind, host, subsystem, digest = identity.split()
    assert is_accepted(nvme)
    for wrong in (
            Psk(identity, bytes(32)), Psk(identity, derive_psk(theirs).key),
            Psk(identity, derive_psk(nvme, is_old=True).key),
            derive_psk(nvme | {"tls_key": theirs["tls_key"]}),
            derive_psk(nvme | {"host_nqn": theirs["host_nqn"]}),
            derive_psk(nvme | {"subsystem_nqn": theirs["subsystem_nqn"]}),
            Psk(f"{kind} {host} {subsystem} {base64.b64encode(bytes(32)).decode()}", key),
            Psk(f"NVMe0R01 {host} {subsystem}", key), Psk(identity.replace("R01", "R02"), key),
            Psk(f"{identity} ", key), Psk(identity[:-1], key), Psk(f"{kind}   ", key),
            Psk("x", key), Psk(f"{kind} {'h' * 300} {'s' * 300} {digest}", key)):
        assert not is_accepted(nvme, wrong), wrong.identity
    assert not is_accepted(nvme, priorities=AS_LINUX.replace("TLS1.3", "TLS1.2"))
    service.await_log("closed an NVMe connection")
    assert_no_secret_is_logged(service, nvme, theirs)


def test_a_key_opens_only_its_own_session(service, attachment):
    admit_by_address(service, "h2")
    psk = derive_psk(attachment.nvme)
    for other in (service.volume("sibling").attach(dedicated=True),
                  service.volume("by-address").attach("h2"),
                  service.volume(tenant="other").attach()):
        with Queue(other.nvme, psk=psk) as queue:
            answer = queue.connect()
            assert answer is None or answer.status
    with Queue(attachment.nvme, psk=psk) as queue:
        assert queue.connect(subsystem_nqn=DISCOVERY).status == 0


def test_an_altered_record_ends_its_queue(attachment, connect):
    queue = connect(attachment.nvme, psk=True).io
    record = bytearray(queue.tls.encrypt(queue.prepare(WRITE, 1, blocks(0, 4096), data=DATA)))
    record[200] ^= 1
    assert queue.send_raw(record).finish() is None
    assert attachment.volume.allocated() == 0


@pytest.mark.parametrize("by_address", [False, True], ids=["secrets", "by-address"])
def test_the_old_key_works_until_the_new_is_used_or_is_revoked(service, connect, by_address):
    if by_address:
        admit_by_address(service)
    attachment = service.volume().attach()
    old = attachment.nvme
    assert ("host_secret" in old) != by_address
    connect(old, psk=True)
    attachment.replace_credential(force=False)
    new = attachment.nvme
    assert all(new[name] != old[name] for name in SECRETS if name in old) and not new["spent"]
    kept = connect(old, psk=True)

    connect(new, path=1, psk=True)
    assert attachment.refresh()["spent"] and not is_accepted(old)
    assert kept.io.status(FLUSH, 1) == 0
    service.restart()
    assert is_accepted(new) and not is_accepted(old)

    newcomer = connect(new, psk=True)
    attachment.replace_credential(force=True)
    assert newcomer.io.call(WRITE, 1, blocks(0, 4096), data=DATA) is None
    assert not is_accepted(new)
    assert connect(attachment.nvme, psk=True).io.read(4096) == bytes(4096)
    assert_no_secret_is_logged(service, old, new, attachment.nvme)


def test_a_host_that_takes_only_the_new_secrets_keeps_its_key_until_it_is_revoked(service, connect):
    """As after `nvme connect`, which ties a controller to its key."""
    attachment = service.volume().attach()
    first = attachment.nvme
    key = derive_psk(first)
    connect(first, psk=key)
    for _ in range(2):
        replaced = attachment.nvme
        attachment.replace_credential(force=False)
        connect(attachment.nvme, psk=key)
        assert attachment.refresh()["spent"]
    assert not is_accepted(replaced)
    service.restart()
    host = connect(attachment.nvme, psk=key)

    attachment.volume.client.expect(200, "POST", attachment.credentials,
                                    {"replaces": first["generation"], "force": True})
    assert host.io.call(FLUSH, 1) is None and not is_accepted(first)
    connect(attachment.nvme, psk=True)


def test_a_handshake_from_before_a_revocation_leads_nowhere(service):
    admit_by_address(service)
    attachment = service.volume().attach()
    with Queue(attachment.nvme, psk=True) as queue:
        attachment.replace_credential(force=True)
        answer = queue.connect()
        assert answer is None or answer.status


@pytest.mark.long_tail
def test_a_host_cannot_keep_a_replaced_secret(service, attachment, connect):
    """Both kinds of host in one test, since they share the wait."""
    admit_by_address(service, "h2")
    by_address = service.volume("by-address").attach("h2")
    host, outdated = connect(attachment.nvme, psk=True), connect(by_address.nvme, psk=True)
    for each in (attachment, by_address):
        each.replace_credential(force=False)
    renewed = connect(by_address.nvme, path=1, psk=True)
    assert host.io.authenticate() == 0
    host.admin.nvme = attachment.nvme
    assert host.admin.authenticate() == 0
    assert host.io.authenticate() == 1
    assert host.io.status(FLUSH, 1) == outdated.io.status(FLUSH, 1) == 0

    assert host.io.finish() is outdated.io.finish() is outdated.admin.finish() is None
    service.await_log("its secret has been replaced", 2)
    assert host.admin.status(KEEP_ALIVE) == renewed.io.status(FLUSH, 1) == 0
    attachment.replace_credential(force=True)
    assert host.admin.call(KEEP_ALIVE) is None
