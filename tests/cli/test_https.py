"""berthctl against a real API that serves HTTPS."""

import pytest

from cli.runner import UNREACHABLE, Berthctl, address_of
from harness.daemons import Api, reserve_port
from harness.kernel import run


def certify(folder, name, template, authority=None):
    key, certificate, settings = (folder / f"{name}.{kind}" for kind in ("key", "pem", "template"))
    settings.write_text(f"cn = {name}\nexpiration_days = 2\n{template}")
    run("certtool", "--generate-privkey", "--key-type=ed25519", "--outfile", key)
    signing = ["--generate-self-signed"] if not authority else [
        "--generate-certificate", "--load-ca-certificate", folder / f"{authority}.pem",
        "--load-ca-privkey", folder / f"{authority}.key"]
    run("certtool", *signing, "--load-privkey", key, "--template", settings,
        "--outfile", certificate)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for authority in ("ca", "other"):
        certify(folder, authority, "ca\ncert_signing_key\n")
    certify(folder, "api", "ip_address = 127.0.0.1\ntls_www_server\nsigning_key\n", "ca")
    return folder


@pytest.fixture
def ctl(folder, keys):
    tls = ["--tls-cert", keys / "api.pem", "--tls-key", keys / "api.key"]
    with reserve_port() as port, Api(folder, folder / "no-node", address_of(port), tls) as api:
        yield Berthctl(f"https://{api.address}", BERTH_TOKEN_FILE=api.token_file)


def test_the_authority_comes_from_the_option_the_variable_or_the_file(ctl, keys):
    config = keys / "berthctl.conf"
    config.write_text("ca_file = ca.pem\n")
    ctl("host", "add", "web1", "--ca-file", keys / "ca.pem")
    assert ctl.using(BERTH_CA_FILE=keys / "ca.pem").names("host", "list") == ["web1"]
    assert ctl.names("host", "list", "--config", config) == ["web1"]


def test_a_server_that_cannot_be_verified_is_sent_nothing(ctl, keys):
    for options in ([], ["--ca-file", keys / "other.pem"], ["--ca-file", keys / "ca.template"],
                    ["--ca-file", keys / "ca.pem", "--api",
                     ctl.api.replace("127.0.0.1", "localhost")]):
        assert "certificate" in ctl.fails(UNREACHABLE, "host", "add", "web1", *options)
    assert ctl.names("host", "list", "--ca-file", keys / "ca.pem") == []
