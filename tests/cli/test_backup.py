"""`berthctl backup`, and a restore as docs/operations.md has it."""

import signal
import socket

import pytest

from cli.runner import CONFLICT, FAILED, REFUSED, UNREACHABLE, Berthctl, Dev, address_of, finish
from cli.tables import fields
from harness.daemons import PATIENCE_SECONDS, program
from harness.kernel import run

MAGIC = b"SQLite format 3\0"


def test_a_backup_is_private_and_replaces_a_file_only_if_forced(service, folder):
    file = folder / "berth.backup"
    file.write_text("older")
    assert "--force replaces it" in service.fails(CONFLICT, "backup", "create", "--file", file)
    assert file.read_text() == "older"
    assert service.json("backup", "create", "--file", file, "--force") == {
        "file": str(file), "size_bytes": file.stat().st_size}
    assert file.read_bytes().startswith(MAGIC) and file.stat().st_mode & 0o777 == 0o600
    assert "No such file" in service.fails(FAILED, "backup", "create", "--file", folder / "a/b")
    assert list(folder.iterdir()) == [file]


@pytest.mark.parametrize("answer, exit_code, cause", [
    ((403, {"code": "forbidden"}), REFUSED, "[forbidden]"),
    ((200, b"<html>"), FAILED, "is not a backup"),
    ((200, MAGIC, {"Content-Length": 4096}), UNREACHABLE, "no answer from"),
])
def test_a_failed_backup_leaves_the_older_one(stranger, folder, answer, exit_code, cause):
    file = folder / "berth.backup"
    file.write_text("older")
    stranger.answers.append(answer)
    assert cause in stranger.ctl.fails(exit_code, "backup", "create", "--file", file, "--force")
    assert list(folder.iterdir()) == [file] and file.read_text() == "older"


def test_an_interrupted_backup_leaves_nothing(folder):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE_SECONDS)
        ctl = Berthctl(f"http://{address_of(silent)}", BERTH_TOKEN="berth_test")
        process = ctl.start("backup", "create", "--file", folder / "berth.backup")
        with silent.accept()[0]:
            assert len(list(folder.iterdir())) == 1
            process.terminate()
            finish(process, -signal.SIGTERM)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("options, token_status", [([], REFUSED), (["--keep-tokens"], 0)])
def test_adoption_brings_back_what_came_after_the_backup(folder, options, token_status):
    create = ["volume", "create", "--size", "1MiB"]
    with Dev(folder / "state", folder) as dev:
        ctl = dev.wait_until_ready().ctl.using(BERTH_TENANT="acme")
        ctl("tenant", "create", "acme")
        token = ctl("token", "create")
        ctl(*create, "before")
        ctl("backup", "create", "--file", folder / "berth.backup")
        ctl(*create, "after")
    run(program("berth-api"), "--state-dir", folder / "state/api", "--restore",
        folder / "berth.backup")

    with Dev(folder / "state", folder) as dev:
        ctl = dev.wait_until_ready().ctl.using(BERTH_TENANT="acme")
        assert "run `berthctl backup adopt`" in dev.stderr.read_text()
        assert "[catalog_mismatch]" in ctl.fails(UNREACHABLE, *create, "early")
        adopted = fields(ctl("backup", "adopt", *options))
        assert (adopted["ADOPTED"], adopted["ADDED"]) == ("yes", "1")
        ctl(*create, "later")
        assert ctl.names("volume", "list") == ["after", "before", "later"]
        ctl.holding(token).run("volume", "list", status=token_status)
