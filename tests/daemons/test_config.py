"""The daemons' config files, and what describes them."""

import os
import pathlib
import re
import signal
import subprocess

import pytest

from harness import certificates
from harness.daemons import PATIENCE_SECONDS, Api, Blockd, program, wait_until
from harness.kernel import run

ROOT = pathlib.Path(__file__).parents[2]
TOKEN = "berth_" + "5" * 64
MINIMAL = {
    "blockd": "state_dir = node\ncontrol = node.sock\npool = default=/srv/pool\n",
    "api": "state_dir = api\nnode = node.sock\n",
    "agent": "api = unix:/run/api.sock\ntoken_file = token\n",
    "csi": "endpoint = unix:///a.sock\napi = unix:/a\ntoken_file = token\ntenant = acme\n",
}
DOCS = {"blockd": "storage-node.md", "api": "api.md", "agent": "agent.md", "csi": "csi.md"}
ACTIONS = {"config", "check-config", "check-devices", "help", "manual", "version", "restore",
           "restore-node", "move-catalog"}


def check(folder, name, text, *arguments, status=0, **variables):
    (folder / "token").write_text(TOKEN)
    (folder / "a.conf").write_bytes(text if isinstance(text, bytes) else text.encode())
    result = subprocess.run(
        [program(f"berth-{name}"), "--config", folder / "a.conf", "--check-config", *arguments],
        capture_output=True, text=True, timeout=PATIENCE_SECONDS, env=os.environ | variables)
    assert result.returncode == status, result.stderr
    [line] = (result.stdout + result.stderr).splitlines()
    return line.replace(f"{folder}/", "")


@pytest.mark.parametrize("name", MINIMAL)
def test_a_check_changes_nothing(folder, name):
    assert check(folder, name, MINIMAL[name]) == "a.conf is valid"
    assert sorted(path.name for path in folder.iterdir()) == ["a.conf", "token"]


@pytest.mark.parametrize("name, line, words", [
    ("blockd", "wokers = 2", ":4: unknown key 'wokers'"),
    ("blockd", "queue-depth = 2", ":4: unknown key 'queue-depth'"),
    ("blockd", "restore = file", ":4: unknown key 'restore'"),
    ("blockd", "workers", ":4: expected KEY = VALUE"),
    ("blockd", "workers =", ":4: workers needs a value"),
    ("blockd", "workers = 0", ":4: workers: '0' is not a number from 1 to 256"),
    ("blockd", "state_dir = other", ":4: state_dir is also set on line 1"),
    ("blockd", "[pools]\npool = a=/a", ":5: this file has no sections"),
    ("blockd", "pool = fast=data", ":4: pool: the directory has to start with a /"),
    ("blockd", "rdma = 192.0.2.1\n" * 17, ":20: rdma: there can be at most 16"),
    ("blockd", "rdma = 192.0.2.1\n" * 300, "there are over 256 settings"),
    ("blockd", "socket_group = no-such", ":4: socket_group: there is no group"),
    ("agent", "traffic_class = 256", ":3: traffic_class: '256' is not a traffic class from 0 to"),
    ("csi", "traffic_class = 0x6a", ":5: traffic_class: '0x6a' is not a traffic class"),
    ("api", "listen = 192.0.2.1", ":3: listen: 192.0.2.1 would send tokens"),
    ("api", "tls_cert = token", ":3: tls_cert: it needs tls_key as well"),
    ("api", "tls_cert = token\ntls_key = token", "are not a certificate"),
    ("api", "catalog = mysql://a:secret@b/c", ":3: catalog: it takes a path"),
    ("api", "catalog = here.db", ":3: catalog: the path has to start with a /"),
    ("api", "keep_audit = 90", ":3: keep_audit: '90' is not a time"),
    ("agent", "ca_file = none", "cannot read the CA file none"),
    ("csi", "node = web 1", ":5: node: 'web 1' is not a name"),
    ("csi", "host_token_file = token", ":5: host_token_file: it needs node as well"),
    ("csi", "node = a\nhost_token_file = none", "token file none"),
    ("agent", "log_level = loud", ":3: log_level: 'loud' is not"),
])
def test_a_mistake_is_named_with_its_line(folder, name, line, words):
    message = check(folder, name, MINIMAL[name] + line, status=2)
    assert words in message and "secret" not in message


def test_what_is_missing_or_unsafe(folder):
    assert "a.conf: state_dir is required" in check(folder, "api", "node = x", status=2)
    assert ":1: api: the token would cross" in check(
        folder, "agent", "api = http://192.0.2.1\ntoken_file = token", status=2)
    assert TOKEN not in check(folder, "agent", f"api = unix:/a\ntoken_file = {TOKEN}", status=2)
    slip = check(folder, "api", MINIMAL["api"] + f"admin_token_file = {TOKEN}", status=2)
    assert ":3: admin_token_file: this is a token" in slip and TOKEN not in slip
    assert "give --tenant for a controller, --node" in check(
        folder, "csi", MINIMAL["csi"].replace("tenant = acme", ""), status=2)
    assert "is not unix://PATH" in check(folder, "csi", MINIMAL["csi"], "--endpoint=/a", status=2)
    assert "--check is not an option" in check(folder, "api", MINIMAL["api"], "--check", status=2)


def test_an_option_replaces_all_values_of_its_key(folder):
    check(folder, "blockd", MINIMAL["blockd"] + "workers = 0", "--workers=1", "--pool", "default=x")


def test_a_bare_name_is_a_credential_before_it_is_a_file_beside_the_config(folder):
    (folder / "credentials").mkdir()
    for _ in range(2):
        certificate, key = certificates.make(folder, "server")
        text = MINIMAL["api"] + f"tls_cert = {certificate.name}\ntls_key = {key.name}"
        if not (folder / "credentials" / key.name).exists():
            key.rename(folder / "credentials" / key.name)
    check(folder, "api", text)
    assert "not a certificate and its" in check(
        folder, "api", text, status=2, CREDENTIALS_DIRECTORY=str(folder / "credentials"))


def reload(daemon, config, text):
    """Returns what it has logged."""
    config.write_text(text)
    start = len(daemon.log())
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: re.search("the (old )?settings", daemon.log()[start:]), "the reload")
    return daemon.log()[start:]


def test_a_reload_takes_all_live_settings_or_none(folder):
    def longest_lifetime():
        return api.operator().refused(400, "invalid_request", "POST", "/v1/tokens",
                                      {"role": "monitor", "expires_in_seconds": 999})

    config = folder / "api.conf"
    config.write_text("token_lifetime = 1m")
    with Api(folder, "none", arguments=["--config", config]) as api:
        assert "at most 60," in longest_lifetime()
        assert f"keeping the old settings: {config}:2: request_rate" in reload(
            api, config, "token_lifetime = 2m\nrequest_rate = fast")
        assert "at most 60," in longest_lifetime()
        assert "restart" not in reload(api, config, "token_lifetime = 2m")
        assert "at most 120," in longest_lifetime()


def test_a_reload_says_what_takes_a_restart(folder):
    config = folder / "blockd.conf"
    config.write_text("nbd = unix:{}/nbd.sock,tls=required\nworkers = 1\n".format(folder))
    with Blockd(folder, arguments=["--config", config]) as node:
        logged = reload(node, config, config.read_text().replace("= 1", "= 2\ncredential_ttl = 5"))
    assert re.findall(r"the change of (\w+) takes a restart", logged) == ["workers"]


@pytest.mark.parametrize("name", MINIMAL)
def test_the_template_the_manuals_and_the_help_agree(name):
    page = program(f"berth-{name}").parents[1] / f"share/man/man8/berth-{name}.8"
    assert run("mandoc", "-Tlint", page) == ""
    usage = run(program(f"berth-{name}"), "--help")
    options = set(re.findall(r"^  --([a-z-]+)", usage, re.MULTILINE))
    keys = {option.replace("-", "_") for option in options - ACTIONS}
    assert set(re.findall(r"Key in the config file: (\w+)", page.read_text())) == keys
    guide = (ROOT / "docs" / DOCS[name]).read_text()
    assert options - ACTIONS <= set(re.findall(r"--([a-z-]+)", guide))

    template = (ROOT / f"deploy/config/{name}.conf").read_text()
    assert set(re.findall(r"^#?(\w+) =", template, re.MULTILINE)) == keys
    defaults = re.findall(r"^  --([a-z-]+) .*\(default (\d\w*|info|auto)\)$", usage, re.MULTILINE)
    assert ({(option.replace("-", "_"), value) for option, value in defaults}
            == set(re.findall(r"^#(\w+) = (.+)", template, re.MULTILINE)))
    assert (set(re.findall(r"\[live\]\n#?(\w+) =", template))
            == set(re.findall(r"(\w+), which a reload", page.read_text())) - {"tls_key"})
