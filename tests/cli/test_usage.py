"""What berthctl decides before it reaches any server."""

import re

import pytest

from cli.runner import FAILED, UNREACHABLE, USAGE, Berthctl


@pytest.fixture
def ctl(folder):
    return Berthctl(f"unix:{folder}/none", BERTH_TOKEN="berth_test", BERTH_TENANT="acme")


def test_help_needs_no_token_tenant_or_operand(ctl):
    text = ctl.using(BERTH_TOKEN=None, BERTH_TENANT=None)("volume", "create", "--help")
    assert text.startswith("Usage: berthctl volume create NAME [--size SIZE]")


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
    (["volume", "create", "a", "--from-volume", "b", "--from-snapshot", "c"], "either --from"),
    (["volume", "resize", "a"], "--size SIZE is required"),
    (["volume", "rollback", "a"], "--snapshot SNAPSHOT is required"),
    (["volume", "set", "a"], "nothing to set"),
    (["volume", "set", "a", "--label", "app"], "KEY=VALUE, or KEY- to remove one"),
    (["volume", "set", "a", "--label", b"a=\xff"], "not UTF-8"),
    (["volume", "set", "a", "--rename", b"\xff"], "not UTF-8"),
    (["volume", "list", "--label", "a" * 3000], "too long"),
    (["volume", "restore", "db"], "`berthctl volume deleted` lists them"),
    (["volume", "purge", "db"], "'db' is not an ID"),
    (["volume", "detach", "a", "--all", "--host", "b"], "neither --host nor --name"),
    (["snapshot", "create", "a"], "--volume VOLUME is required"),
    (["snapshot", "create", b"\xff", "--volume", "a"], "not UTF-8"),
    (["snapshot", "set", "a"], "nothing to set"),
    (["tenant", "create", b"\xff", "--keep-deleted", "1d"], "not UTF-8"),
    (["tenant", "set", "a", "--keep-deleted", "7"], "such as 7d, not '7'"),
    (["token", "create", "--expires-in", "1y"], "not '1y'"),
    (["token", "create", "--role", "monitor", "--tenant", "a"], "a token belongs to"),
    (["pool", "set", "a"], "nothing to set"),
    (["pool", "set", "a", "--overcommit", "1,5"], "such as 1.5"),
    (["pool", "format"], "PATH is missing"),
    (["pool", "extract", "a", "b"], "FILE is missing"),
    (["pool", "extract", "a", "b", "c", "d"], "unexpected argument 'd'"),
    (["audit", "--until", "yesterday"], "--until takes a time ago, such as 2h"),
    (["audit", "--all", "--tenant", "a"], "either --tenant NAME or --all"),
    (["top", "--interval", "0"], "from 1 to 3600"),
    (["backup", "create", "--file", "-"], "regular file"),
    (["node", "list", "--ca-file", "/nonexistent"], "cannot read the CA file"),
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
