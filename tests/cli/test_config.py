"""The config file, and what beats it. Only that file gives these tests a server and a token."""

import pytest

from cli.machine import UNSHARE, can_make_namespaces
from cli.runner import NOT_FOUND, USAGE, Berthctl
from cli.stranger import EMPTY_PAGE
from harness.daemons import program

PLAIN = "api = {api}\ntoken_file = token\ntenant = {tenant}\n"


@pytest.fixture
def ctl(folder):
    return Berthctl(None, BERTH_CONFIG=None, XDG_CONFIG_HOME=None, HOME=folder)


@pytest.fixture
def configure(folder, stranger):
    def write(tenant="filed", text=PLAIN, below=".config/berth"):
        path = folder / below / "berthctl.conf"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.format(api=stranger.ctl.api, tenant=tenant).encode())
        path.with_name("token").write_text("berth_filed\n")
        return path
    return write


@pytest.fixture
def seen(stranger):
    """The tenant and the token that a request carries."""
    def request(ctl, *options):
        stranger.answers.append((200, EMPTY_PAGE))
        ctl("volume", "list", *options)
        path, authorization = stranger.requests.pop()
        return path.split("/")[3], authorization.removeprefix("Bearer berth_")
    return request


@pytest.mark.parametrize("text", [
    PLAIN, "\ufeff" + PLAIN.replace("\n", "\r\n"), PLAIN.replace("\n", "\r"), PLAIN.strip(),
    PLAIN.replace(" = ", "="), PLAIN.replace(" = ", "\t=\t  ").replace("\n", "  \n\n   "),
    "\ufeff# mine\n; too\n" + PLAIN.replace("\n", " # why\n"),
    PLAIN.replace("= ", '= "').replace("\n", '"\n'), PLAIN.replace(" = ", ": "),
    PLAIN.replace("= token", "= ~/.config/berth/token"),
])
def test_the_file_is_read_as_people_write_it(ctl, configure, seen, text):
    configure(text=text)
    assert seen(ctl) == ("filed", "filed")


def test_an_option_beats_a_variable_which_beats_the_file(ctl, configure, seen, folder):
    configure()
    for name in ("variable", "option"):
        (folder / name).write_text(f"berth_{name}")
    assert seen(ctl.using(BERTH_TENANT="", BERTH_TOKEN="")) == ("filed", "filed")
    ctl = ctl.using(BERTH_TENANT="set", BERTH_TOKEN="berth_text")
    assert seen(ctl) == ("set", "text")
    ctl = ctl.using(BERTH_TOKEN_FILE=folder / "variable")
    assert seen(ctl) == ("set", "variable")
    assert seen(ctl, "--tenant", "given", "--token-file", folder / "option") == ("given", "option")


def test_the_server_follows_the_same_order(ctl, configure, seen, stranger, folder):
    absent = f"unix:{folder}/none"
    configure(text=PLAIN.replace("{api}", absent))
    assert seen(ctl.using(BERTH_API=stranger.ctl.api)) == ("filed", "filed")
    assert seen(ctl.using(BERTH_API=absent), "--api", stranger.ctl.api) == ("filed", "filed")


def test_only_the_first_file_is_read(ctl, configure, seen, folder):
    configure("home")
    configure("xdg", below="xdg/berth")
    ctl = ctl.using(XDG_CONFIG_HOME=folder / "xdg")
    assert seen(ctl)[0] == "xdg"
    ctl = ctl.using(BERTH_CONFIG=configure("variable", below="a"))
    assert seen(ctl)[0] == "variable"
    assert seen(ctl, "--config", configure("option", below="b"))[0] == "option"
    without_tenant = configure(text=PLAIN.replace("tenant =", "# tenant ="), below="c")
    assert "no tenant" in ctl.fails(USAGE, "volume", "list", "--config", without_tenant)


@pytest.mark.skipif(not can_make_namespaces(), reason="needs user namespaces")
def test_the_machines_file_is_the_last_resort(ctl, configure, seen, folder):
    configure("machine", below="etc/berth")
    ctl.command = [*UNSHARE, "sh", "-c", 'mount -n --bind "$0" /etc && exec "$@"', folder / "etc",
                   program("berthctl")]
    assert seen(ctl)[0] == "machine"
    configure("home")
    assert seen(ctl)[0] == "home"


@pytest.mark.parametrize("variable, host", [(None, "filed"), ("set", "set")])
def test_the_file_names_the_host(ctl, configure, stranger, variable, host):
    configure(text=PLAIN + "host = filed\n")
    stranger.answers.append((404, {"code": "not_found"}))
    ctl.using(BERTH_HOST=variable).fails(NOT_FOUND, "volume", "attach", "db")
    assert f'"host":"{host}"'.encode() in stranger.bodies[0]


@pytest.mark.parametrize("content, cause", [
    (b"\ntenant s3cret\n", ":2: expected KEY = VALUE"),
    (b"token = s3cret\n", ":1: unknown key 'token'; the keys are"),
    (b"tenant = a\r\ntenant = b\r\n", ":2: tenant is given twice"),
    (b"tenant =\n", ":1: tenant needs a value"),
    (b"[default]\ntenant = a\n", "remove [default]"),
    (b"\x1b[2J = a\n", r"unknown key '\x1b[2J'"),
    (b"tenant = " + b"a" * 5000, ":1: the line is longer than"),
    ("tenant = a\n".encode("utf-16"), "save it as UTF-8"),
])
def test_a_bad_file_is_explained_but_does_not_stop_the_help(ctl, configure, content, cause):
    path = configure()
    path.write_bytes(content)
    message = ctl.fails(USAGE, "volume", "list")
    assert cause in message and str(path) in message and "s3cret" not in message
    assert ctl("volume", "list", "--help").startswith("Usage")


def test_a_named_file_has_to_exist(ctl, configure, folder):
    configure()
    assert f"{folder}/none: No such file" in ctl.fails(USAGE, "volume", "list", "--config",
                                                       folder / "none")


def test_a_token_in_place_of_its_file_is_not_printed(ctl):
    secret = "0123abcd" * 8
    message = ctl.fails(2, "tenant", "list", "--token-file", f"berth_{secret}")
    assert "given as a token" in message and secret not in message
