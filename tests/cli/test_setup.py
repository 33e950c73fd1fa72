"""`berthctl init` and `join`, into a folder. tests/packages/ has them under systemd."""

import datetime
import re
import socket
import ssl
import stat

import pytest

from cli.packaged import as_packaged, contents
from cli.pools import blank, offline, uuid_of
from cli.runner import CONFLICT, FAILED, NOT_FOUND, REFUSED, UNREACHABLE, USAGE, Berthctl, Dev
from harness import certificates
from harness.daemons import Api, free_port
from harness.kernel import run

SECRETS = {"admin.token", "ca.key", "tls.key"}


@pytest.fixture
def init(folder):
    ctl = as_packaged(folder)

    def run_init(*arguments, status=0, pool=folder / "pool"):
        return ctl.run("init", "--config-dir", folder / "etc", "--nbd", "127.0.0.1",
                       *(["--pool-dir", pool] if pool else []), *arguments, status=status).stderr
    return run_init


@pytest.fixture
def init_disk(init):
    return lambda *arguments, status=0: init("--node-only", "--disk", *arguments, status=status,
                                             pool=None)


def pools_in(folder):
    return re.findall(r"^pool = (.*)", (folder / "etc/blockd.conf").read_text(), re.MULTILINE)


def names_in(certificate):
    text = run("certtool", "-i", "--infile", certificate)
    return set(re.findall(r"(?:DNSname|IPAddress): (\S+)", text))


def test_init_makes_what_the_api_serves_with_and_strict_clients_accept(folder, init):
    init("--server-name", "berth.example.com", "--server-name", "2001:db8::7")
    etc = folder / "etc"
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in etc.iterdir()}
    assert modes == dict.fromkeys(SECRETS, 0o600) | dict.fromkeys(
        ["api.conf", "berthctl.conf", "blockd.conf", "ca.crt", "tls.crt"], 0o644)
    assert names_in(etc / "tls.crt") >= {
        "localhost", "127.0.0.1", "berth.example.com", "2001:db8::7"}

    port = free_port()
    with Api(folder, "none", f"127.0.0.1:{port}", ["--config", etc / "api.conf"]):
        Berthctl(f"https://localhost:{port}", BERTH_CA_FILE=etc / "ca.crt",
                 BERTH_TOKEN_FILE=etc / "admin.token")("tenant", "create", "acme")
        openssl = ssl.create_default_context(cafile=etc / "ca.crt")
        openssl.verify_flags |= ssl.VERIFY_X509_STRICT
        with socket.create_connection(("127.0.0.1", port)) as plain:
            openssl.wrap_socket(plain, server_hostname="berth.example.com").close()


def test_init_can_leave_the_api_out(folder, init):
    init("--node-only")
    assert [path.name for path in folder.glob("**/*.conf")] == ["blockd.conf"]


def test_init_adds_the_fabrics_settings(folder, init):
    init("--node-only")
    assert "from 1 to 31" in init("--node-only", "--ack-timeout", "32", status=USAGE)
    init("--node-only", "--traffic-class", "106", "--ack-timeout", "14")
    assert {"traffic_class = 106", "ack_timeout = 14"} <= set(
        (folder / "etc/blockd.conf").read_text().splitlines())


def test_init_again_changes_only_what_it_is_asked_to(folder, init):
    init("--server-name", "first.example.com")
    before = contents(folder / "etc")
    assert "wrote" not in init("--server-name", "first.example.com")
    assert "--force" in init("--rdma", "192.0.2.1", status=CONFLICT)
    assert contents(folder / "etc") == before

    init("--rdma", "192.0.2.1", "--force", "--server-name", "second.example.com")
    after = contents(folder / "etc")
    assert {name for name in before if before[name] != after[name]} == {"blockd.conf", "tls.crt"}
    assert after["blockd.conf.old"] == before["blockd.conf"]
    assert {"first.example.com", "second.example.com"} <= names_in(folder / "etc/tls.crt")


def test_init_keeps_the_operators_edits_and_the_keys_that_it_is_not_given(folder, init):
    init("--rdma", "192.0.2.1", "--rdma", "192.0.2.2")
    config = folder / "etc/blockd.conf"
    edited = config.read_text().replace("rdma = ", " rdma=") + "pool = fast=/fast\r\nworkers = 3"
    config.write_text(edited)
    assert "wrote" not in init("--rdma", "192.0.2.1", "--rdma", "192.0.2.2")
    assert "another rdma" in init("--rdma", "192.0.2.1", status=CONFLICT)

    init("--force", "--rdma", "192.0.2.3")
    init("--force", pool="/elsewhere")
    assert re.findall(r"^ *(?:pool|rdma|nbd|workers) ?=.*", config.read_text(), re.MULTILINE) == [
        "pool = default=/elsewhere", "rdma = 192.0.2.3", "nbd = 127.0.0.1", "pool = fast=/fast",
        "workers = 3"]


def test_init_renews_its_own_certificate_and_no_other(folder, init):
    init()
    etc, template = folder / "etc", folder / "template"
    template.write_text("cn = old\ndns_name = kept.example.com\nexpiration_days = 80\n")
    run("certtool", "--generate-certificate", "--load-privkey", etc / "tls.key",
        "--load-ca-certificate", etc / "ca.crt", "--load-ca-privkey", etc / "ca.key",
        "--template", template, "--outfile", etc / "tls.crt")
    assert init().count("wrote") == 1
    assert "kept.example.com" in names_in(etc / "tls.crt")
    year = re.search(r"Not After: .* (\d+)", run("certtool", "-i", "--infile", etc / "tls.crt"))[1]
    assert int(year) >= datetime.date.today().year + 2

    for made, name in zip(certificates.make(folder, "foreign"), ["tls.crt", "tls.key"]):
        made.rename(etc / name)
    assert "wrote" not in init()
    assert "another authority" in init("--server-name", "new.example.com", status=CONFLICT)


@pytest.mark.parametrize("arguments, words", [
    (["--rdma", "server"], "'server' is not like"),
    (["--rdma", "192.0.2.1\nworkers = 1"], "cannot hold"),
    (["--rdma", "192.0.2.1 # x"], "cannot hold"),
    (["--server-name", "a b"], "not a DNS name"),
    (["--server-name", "192.0.2.1:7420"], "not a DNS name"),
])
def test_init_writes_no_config_that_would_mean_something_else(folder, init, arguments, words):
    assert words in init(*arguments, status=USAGE)
    assert "api.conf" not in contents(folder / "etc")
    assert not any(name.endswith(".new") for name in contents(folder / "etc"))


def test_init_takes_no_directory_that_is_in_use_and_replaces_no_damaged_key(folder, init):
    assert "holds other files" in init(pool=folder, status=CONFLICT)
    assert "full path" in init(pool="pool", status=USAGE)
    init()
    (folder / "etc/tls.crt").unlink()
    (folder / "etc/ca.key").write_text("damaged")
    assert "ca.key" in init(status=FAILED)
    assert (folder / "etc/ca.key").read_text() == "damaged"


def test_init_formats_a_disk_once_and_keeps_its_options(folder, init_disk):
    disk, config = blank(folder / "disk"), folder / "etc/blockd.conf"
    assert "formatted" in init_disk(disk)
    assert pools_in(folder) == [f"default=disk:{disk}"]
    uuid = uuid_of(offline(folder), disk)
    config.write_text(config.read_text().replace(str(disk), f"{disk},cache=writeback"))
    assert init_disk(disk) == init_disk(disk, "--force")
    assert pools_in(folder) == [f"default=disk:{disk},cache=writeback"]
    assert uuid_of(offline(folder), disk) == uuid


def test_init_adds_a_disk_and_replaces_a_pool_only_by_force(folder, init, init_disk):
    init("--node-only")
    first, second = blank(folder / "first"), blank(folder / "a=b")
    assert "--disk NAME=" in init_disk(first, status=CONFLICT)
    assert not any(first.read_bytes()[:4096])
    init_disk(f"fast={first}")
    assert pools_in(folder) == [f"default={folder}/pool", f"fast=disk:{first}"]
    assert "is the pool fast already" in init_disk(f"slow={first}", "--force", status=CONFLICT)
    init_disk(second, "--force")
    assert pools_in(folder) == [f"default=disk:{second}", f"fast=disk:{first}"]


@pytest.mark.parametrize("has_directory", [False, True])
def test_a_new_config_has_only_the_pools_that_were_asked_for(folder, init, has_directory):
    disk = blank(folder / "disk")
    init("--node-only", "--disk", f"fast={disk}", pool="/files" if has_directory else None)
    assert pools_in(folder) == ["default=/files"] * has_directory + [f"fast=disk:{disk}"]


def test_init_erases_nothing_when_it_refuses(folder, init, init_disk):
    disk = blank(folder / "disk")
    run("mkfs.ext4", "-q", disk)
    before = disk.read_bytes()
    assert "ext4" in init_disk(disk, status=CONFLICT)
    assert "is not like" in init_disk(disk, "--force", "--rdma", "server", status=USAGE)
    assert "small letters" in init_disk(f"Fast={disk}", "--force", status=USAGE)
    assert "NAME=DEVICE" in init("--disk", disk, "--force", status=USAGE)
    assert "--size" in init_disk(folder / "missing", status=NOT_FOUND)
    assert "comma" in init_disk(blank(folder / "a,b"), status=USAGE)
    assert disk.read_bytes() == before and contents(folder / "etc") == {}
    assert "erased a signature of ext4" in init_disk(disk, "--force")


def test_init_never_erases_a_pool(folder, init_disk):
    ctl, empty, used = offline(folder), folder / "empty", folder / "state/pool.disk"
    uuid = ctl.json("pool", "format", empty, "--size", "64MiB")["uuid"]
    init_disk(empty)
    assert uuid_of(ctl, empty) == uuid
    with Dev(folder / "state", folder) as dev:
        dev.wait_until_ready().ctl("tenant", "create", "acme")
        volume = dev.ctl.json("volume", "create", "data", "--size", "1MiB", "--tenant", "acme")
        assert "in use" in init_disk(f"used={used}", "--force", status=CONFLICT)
    assert "with volumes" in init_disk(f"used={used}", status=CONFLICT)
    init_disk(f"used={used}", "--force")
    assert [each["id"] for each in ctl.json("pool", "contents", used)] == [volume["id"]]


def test_join_swaps_the_operators_token_for_the_hosts(service, name, folder):
    join = ["join", "--config-dir", folder, "--host", name]
    service(*join)
    before = contents(folder)
    assert before["agent.token"] != service.variables["BERTH_TOKEN_FILE"].read_text()
    assert stat.S_IMODE((folder / "agent.token").stat().st_mode) == 0o600
    assert f"\nhost = {name}\n" in before["agent.conf"]
    service(*join)
    assert contents(folder) == before
    [token] = service.json("token", "list", "--host", name)

    service("token", "revoke", token["id"], "--host", name)
    (folder / "agent.conf").write_text(before["agent.conf"] + "queue_limit = 1h\n")
    service(*join)
    renewed = contents(folder)
    service(*join, "--force")
    assert len({each["agent.token"] for each in (before, renewed, contents(folder))}) == 3
    assert contents(folder)["agent.conf"].endswith("queue_limit = 1h\n")
    assert "--force" in service.fails(CONFLICT, *join[:-1], "other")
    assert "other" not in service.names("host", "list")


def test_join_adds_a_traffic_class_and_changes_it_only_by_force(service, name, folder):
    join = ["join", "--config-dir", folder, "--host", name, "--traffic-class"]
    assert "from 0 to 255" in service.fails(USAGE, *join, "256")
    assert contents(folder) == {}
    service(*join, "106")
    assert "\ntraffic_class = 106\n" in contents(folder)["agent.conf"]
    assert "\ntraffic_class" not in contents(folder)["berthctl.conf"]
    assert "--force" in service.fails(CONFLICT, *join, "0")
    service(*join, "0", "--force")
    service(*join[:-1])
    assert "\ntraffic_class = 0\n" in contents(folder)["agent.conf"]


def test_join_takes_only_a_token_that_works(ctl, name, folder):
    ctl("host", "add", name)
    token = ctl.json("token", "create", "--host", name)["token"]
    join = ["join", "--config-dir", folder, "--host"]
    assert "neither the operator's nor" in ctl.holding(token).fails(REFUSED, *join, "other")
    ctl.holding(ctl.json("token", "create")["token"]).fails(REFUSED, *join, name)
    ctl.fails(UNREACHABLE, "--api", f"unix:{folder}/none", *join, name)
    assert contents(folder) == {}
    ctl.holding(token)(*join, name)
    assert contents(folder)["agent.token"] == token + "\n"


def test_join_makes_no_readable_copy_of_a_private_key(service, name, folder):
    both = folder / "both.pem"
    both.write_text("".join(path.read_text() for path in certificates.make(folder, "api")))
    assert "private key" in service.fails(
        USAGE, "join", "--config-dir", folder / "etc", "--host", name, "--ca-file", both)
    assert "agent-ca.crt" not in contents(folder / "etc")
