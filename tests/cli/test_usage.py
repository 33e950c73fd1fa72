"""What berthctl decides before it reaches any server."""

import pathlib
import re

import pytest

from cli.runner import FAILED, UNREACHABLE, USAGE, Berthctl

MANUAL = pathlib.Path(__file__).parents[2] / "docs" / "berthctl.md"


@pytest.fixture
def ctl(folder):
    return Berthctl(f"unix:{folder}/none", BERTH_TOKEN="berth_test", BERTH_TENANT="acme")


def synopses(ctl):
    groups = re.findall(r"^  (\w+)  ", ctl("--help"), re.MULTILINE)
    return [synopsis for group in groups
            for synopsis in re.findall(r"^(?:Usage:| ) berthctl (.*)", ctl(group, "--help"),
                                       re.MULTILINE)]


def test_the_manual_and_the_help_have_the_same_commands(ctl):
    manual = MANUAL.read_text()
    documented = re.findall(r"^\| `([a-z]+ [a-z]+[^`]*)` \|", manual, re.MULTILINE)
    documented += re.findall(r"^berthctl (dev --dir DIR.*)", manual, re.MULTILINE)
    assert len(documented) > 20
    assert sorted(documented) == sorted(synopses(ctl))


def test_help_needs_no_token_tenant_or_operand(ctl):
    text = ctl.using(BERTH_TOKEN=None, BERTH_TENANT=None)("volume", "create", "--help")
    assert text.startswith("Usage: berthctl volume create NAME --size SIZE")


def test_version(ctl):
    assert re.fullmatch(r"berthctl \d+\.\d+\.\d+\n", ctl("--version"))


@pytest.mark.parametrize("line, cause", [
    ([], "no command"),
    (["volumes"], "unknown command 'volumes'"),
    (["volume"], "needs a subcommand"),
    (["volume", "make"], "unknown command 'volume make'"),
    (["volume", "show"], "NAME is missing"),
    (["volume", "delete", "a", "b"], "unexpected argument 'b'"),
    (["volume", "delete", "a", "--", "b"], "unexpected argument 'b'"),
    (["volume", "delete"] + ["a"] * 20, "too many arguments"),
    (["volume", "create", "a"], "--size SIZE is required"),
    (["volume", "create", "a", "--size"], "--size needs a value"),
    (["volume", "create", "a", "--size", "10GB"], "such as 10GiB, not '10GB'"),
    (["volume", "create", "a", "--size", "-1"], "not '-1'"),
    (["volume", "create", "a", "--size", "99999PiB"], "too large"),
    (["volume", "create", b"\xff", "--size", "1G"], "not UTF-8"),
    (["volume", "attach", "a", "--mode", b"r\xff"], "not UTF-8"),
    (["volume", "list", "--force"], "does not take --force"),
    (["volume", "unmap", "a", "--forc"], "unknown option --forc"),
    (["volume", "unmap", "a", "--force=no"], "--force takes no value"),
    (["volume", "list", "-x"], "unknown option -x"),
    (["volume", "list", "--tenant", ""], "--tenant needs a value"),
    (["volume", "list", "--tenant", "--json"], "--tenant needs a value"),
    (["volume", "list", "--tenant", "a", "--tenant", "b"], "given too often"),
    (["tenant", "set", "a"], "nothing to set"),
    (["tenant", "set", "a", "--volumes", "many"], "--volumes takes a whole number"),
    (["tenant", "delete", "acme/volumes/data"], "not a name or an ID"),
    (["volume", "delete", ".."], "not a name or an ID"),
    (["volume", "delete", ""], "not a name or an ID"),
    (["volume", "show", "a" * 5000], "too long"),
    (["token", "create", "--tenant", "a", "--host", "b"], "either --tenant NAME or --host NAME"),
    (["node", "list", "--api", "nonsense"], "is not http://HOST:PORT"),
    (["dev"], "--dir DIR is required"),
])
def test_a_mistake_gets_one_line_that_names_it(ctl, line, cause):
    message = ctl.fails(USAGE, *line)
    assert cause in message
    assert message.count("\n") == 1


def test_a_missing_tenant_or_token_says_how_to_give_it(ctl):
    assert "$BERTH_TENANT" in ctl.using(BERTH_TENANT="").fails(USAGE, "volume", "list")
    assert "--token-file" in ctl.using(BERTH_TOKEN=None).fails(USAGE, "volume", "list")


def test_a_token_given_as_an_option_is_not_echoed(ctl):
    assert "s3cret" not in ctl.fails(USAGE, "node", "list", "--token=s3cret")
    assert "s3cret" not in ctl.fails(USAGE, "node", "list", "--token", "s3cret")


@pytest.mark.parametrize("content, cause", [
    (b"", "is empty"),
    (b"s3cret\ns3cret\n", "one token and nothing else"),
    (b'"s3cret"', "not even quotes"),
    (b"s3cret" * 100, "one token"),
    (b"s3cret" * 1000, "too large"),
    ("s3cret".encode("utf-16"), "UTF-16"),
])
def test_a_bad_token_file_is_explained_but_not_quoted(ctl, tmp_path, content, cause):
    (tmp_path / "token").write_bytes(content)
    message = ctl.fails(USAGE, "node", "list", "--token-file", tmp_path / "token")
    assert cause in message and str(tmp_path / "token") in message
    assert "s3cret" not in message


def test_an_absent_server_is_unreachable(ctl, folder):
    assert f"cannot connect to unix:{folder}/none" in ctl.fails(UNREACHABLE, "node", "list")


def test_output_that_cannot_be_written_is_a_failure(ctl):
    with open("/dev/full", "w") as full:
        assert "No space left" in ctl.run("--version", stdout=full, status=FAILED).stderr
