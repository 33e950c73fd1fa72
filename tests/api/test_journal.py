"""The daemons' logs, in a real systemd-journald that has namespaces of its own."""

import json
import pathlib
import re
import subprocess

import nbd
import pytest

from api import contract
from api.cloud import SESSIONS, TENANT, VOLUMES, Cloud, path_of
from api.test_real_node import Relay
from harness.daemons import Api, Blockd, wait_until
from harness.service import Service

# It sees none of this machine's journals, and leaves the kernel's log and auditing alone.
JOURNALD = r"""
mount -t tmpfs none /run
mount -t tmpfs none /var/log
mkdir -p /run/systemd/journald.conf.d
printf '%s\n' '[Journal]' Storage=volatile ReadKMsg=no Audit= ForwardToWall=no \
    ForwardToSyslog=no RateLimitBurst=0 >/run/systemd/journald.conf.d/zz-test.conf
if ! test -s /etc/machine-id; then
    systemd-id128 new >/run/machine-id
    mount --bind /run/machine-id /etc/machine-id
fi
touch /run/private
exec /lib/systemd/systemd-journald
"""
# What systemd does for a service, and systemd-cat leaves out.
ANNOUNCE = 'export JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2); exec "$@"'


class Journal:
    def __init__(self, process):
        root = pathlib.Path(f"/proc/{process.pid}/root")

        def listens():
            assert process.poll() is None, "systemd-journald has exited"
            return ((root / "run/private").exists()
                    and any(root.glob("run/log/journal/*/system.journal")))

        wait_until(listens, "systemd-journald")
        self.inside = ["nsenter", f"--target={process.pid}", "--user", "--mount",
                       "--preserve-credentials"]

    def as_service(self, command):
        return [*self.inside, "systemd-cat", "sh", "-c", ANNOUNCE, "sh", *command]

    def entries(self, **fields):
        matches = [f"{name}={value}" for name, value in fields.items()]
        lines = subprocess.check_output(
            [*self.inside, "journalctl", "--quiet", "--all", "--output=json", *matches])
        return [json.loads(line) for line in lines.splitlines()]

    def await_entries(self, **fields):
        return wait_until(lambda: self.entries(**fields), f"an entry with {fields}")


@pytest.fixture
def journal():
    with subprocess.Popen(["unshare", "--map-root-user", "--mount", "--net",
                           "sh", "-ec", JOURNALD]) as process:
        try:
            yield Journal(process)
        finally:
            process.kill()


def make_service(folder):
    service = Service(folder, folder / "pool", (), ["--nbd", f"unix:{folder}/nbd.sock"],
                      observer=contract.check)
    for daemon in (service.api, service.blockd):
        daemon.command += ["--log-level", "debug"]
    return service


@pytest.fixture
def service(folder, journal):
    service = make_service(folder)
    for daemon in (service.api, service.blockd):
        daemon.command = journal.as_service(daemon.command)
    with service:
        yield service


def own_fields(entry):
    return {name.removeprefix("BERTH_"): value for name, value in entry.items()
            if name.startswith("BERTH_")}


def test_a_requests_id_finds_its_entries_of_both_daemons(service, journal):
    tenant = service.operator.create("/v1/tenants", name="acme")
    token = service.operator.create(f"{TENANT}/tokens")
    response = service.operator.with_token(token["token"]).request(
        "POST", VOLUMES, {"name": "disk", "size_bytes": 4096})
    request_id, volume_id = response.headers["X-Request-Id"], response.body["id"]

    entry, = journal.await_entries(BERTH_REQUEST_ID=request_id, BERTH_STATUS=201)
    assert (entry["SYSLOG_IDENTIFIER"], entry["PRIORITY"]) == ("berth-api", "6")
    assert own_fields(entry) == {
        "REQUEST_ID": request_id, "ACTION": "POST /v1/tenants/{tenant}/volumes", "STATUS": "201",
        "TOKEN_ID": token["id"], "TENANT_ID": tenant["id"], "VOLUME_ID": volume_id,
        "OBJECT_ID": volume_id}
    assert volume_id in entry["MESSAGE"]
    stored = journal.await_entries(BERTH_REQUEST_ID=request_id, SYSLOG_IDENTIFIER="berth-blockd")
    assert f"stored {volume_id}" in [each["MESSAGE"] for each in stored]
    assert request_id in [event["request_id"] for event in service.operator.items("/v1/audit")]
    assert service.api.log() == service.blockd.log() == ""


def test_refusals_have_their_code_and_levels_their_priority(service, journal):
    chosen = "req_" + "0" * 24
    response = service.operator.request("GET", TENANT, headers={"X-Request-Id": chosen})
    assert response.headers["X-Request-Id"] != chosen
    entry, = journal.await_entries(BERTH_REQUEST_ID=response.headers["X-Request-Id"])
    assert (entry["BERTH_STATUS"], entry["BERTH_CODE"]) == ("404", "not_found")

    service.blockd.stop()
    service.operator.request("GET", "/readyz")
    warnings = journal.await_entries(SYSLOG_IDENTIFIER="berth-api", PRIORITY=4)
    assert any("waiting for berth-blockd" in each["MESSAGE"] for each in warnings)
    assert journal.await_entries(BERTH_ACTION="GET /readyz", PRIORITY=7)


def test_no_token_or_credential_reaches_the_journal(service, journal):
    export = service.volume().export()
    handle = export.connect()
    handle.pread(512, 0)
    handle.shutdown()
    admin = service.tenant("acme")
    monitor = service.operator.create("/v1/tokens", role="monitor")["token"]
    admin.with_token(monitor).get("/metrics")

    # Where people paste a token by mistake.
    admin.with_token(admin.token + "x").expect(401, "GET", TENANT)
    admin.expect(404, "GET", f"{VOLUMES}/{admin.token}")
    admin.expect(400, "GET", f"{VOLUMES}?token={admin.token}")
    admin.expect(400, "POST", VOLUMES, {"token": admin.token})
    admin.request("DELETE", f"{TENANT}/tokens/{admin.token}")
    export.detach()
    with pytest.raises(nbd.Error):
        export.connect()

    last = service.operator.request("DELETE", f"{VOLUMES}/disk").headers["X-Request-Id"]
    for name in ("berth-api", "berth-blockd"):
        journal.await_entries(BERTH_REQUEST_ID=last, SYSLOG_IDENTIFIER=name)
    text = json.dumps(journal.entries())
    assert export.id in text
    for secret in (service.operator.token, admin.token, monitor, export.name, export.tls["key"]):
        assert secret[-16:] not in text


def test_no_rnbd_credential_reaches_the_journal(folder, journal):
    node = Blockd(folder)
    relay = Relay(folder, node)
    api = Api(folder, relay.socket)
    for daemon in (api, node):
        daemon.command = journal.as_service([*daemon.command, "--log-level", "debug"])
    with node, relay, api:
        cloud = Cloud(api, node)
        cloud.add_volume()
        first = cloud.attach()
        session_id = first["session_id"]
        cloud.admin.expect(200, "POST", f"{SESSIONS}/{session_id}/credentials", {"replaces": 1})
        second = cloud.admin.get(path_of(first))
        cloud.admin.delete(path_of(first))

    journal.await_entries(MESSAGE=f"removed {session_id}")
    journal.await_entries(BERTH_STATUS=204, BERTH_OBJECT_ID=first["id"])
    text = json.dumps(journal.entries())
    for attachment in (first, second):
        assert re.search(r"sessname=(\S+)", attachment["rnbd"]["map_device"])[1][-16:] not in text


def test_redirected_output_gets_lines_with_the_id(folder, journal):
    service = make_service(folder)
    for daemon in (service.api, service.blockd):
        redirect = ["sh", "-c", 'exec "$@" 2>>"$0"', str(daemon.log_path)]
        daemon.command = journal.as_service([*redirect, *daemon.command])
    with service:
        response = service.tenant("acme").request(
            "POST", VOLUMES, {"name": "disk", "size_bytes": 4096})
    ending = re.escape(f" [{response.headers['X-Request-Id']}]")
    for daemon in (service.api, service.blockd):
        assert re.search(f"^{daemon.name}: info: .*{response.body['id']}.*{ending}$", daemon.log(),
                         re.MULTILINE)
        assert journal.entries(SYSLOG_IDENTIFIER=daemon.name) == []
