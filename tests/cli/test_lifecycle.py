"""Snapshots, clones, growth, rollback and deleted volumes, against the real daemons."""

import pytest

from cli.runner import CONFLICT, NOT_FOUND, REFUSED, USAGE
from cli.tables import fields, rows
from harness.service import MIB

OLD, NEW = b"o" * MIB, b"n" * MIB


@pytest.fixture
def fill(ctl, folder):
    def fill_volume(volume, data):
        (folder / "in").write_bytes(data)
        ctl("volume", "import", volume, "--file", folder / "in", "--force")
    fill_volume("db", OLD)
    return fill_volume


@pytest.fixture
def read(ctl, folder):
    def read_volume(volume):
        ctl("volume", "export", volume, "--file", folder / "out", "--force")
        return (folder / "out").read_bytes()
    return read_volume


def test_a_snapshots_life(ctl, fill):
    fill("other", NEW)
    made = fields(ctl("snapshot", "create", "monday", "--volume", "db"))
    assert (made["STATE"], made["SIZE"]) == ("available", "1 MiB")
    assert made["VOLUME"] == ctl.json("volume", "show", "db")["id"]
    assert fields(ctl("snapshot", "create", "monday", "--volume", "db")) == made
    assert "[name_taken]" in ctl.fails(CONFLICT, "snapshot", "create", "monday", "--volume",
                                       "other")
    assert "[not_found]" in ctl.fails(NOT_FOUND, "snapshot", "create", "a", "--volume", "none")
    assert rows(ctl("snapshot", "list")) == [made]
    assert ctl.names("snapshot", "list", "--volume", "db") == ["monday"]
    assert ctl.names("snapshot", "list", "--volume", "other") == []

    ctl("snapshot", "set", "monday", "--rename", "old")
    assert fields(ctl("snapshot", "show", "old")) == {**made, "NAME": "old"}
    assert ctl.run("snapshot", "delete", "old").stderr == ""
    assert "nothing to delete" in ctl.run("snapshot", "delete", "old").stderr


def test_snapshots_have_a_quota(ctl, name, fill):
    assert fields(ctl("tenant", "set", name, "--snapshots", "1"))["SNAPSHOTS"] == "1"
    ctl("snapshot", "create", "a", "--volume", "db")
    assert "[quota_exceeded]" in ctl.fails(REFUSED, "snapshot", "create", "b", "--volume", "db")


def test_clones_hold_their_sources_data_and_outlive_it(ctl, fill, read):
    snapshot = ctl.json("snapshot", "create", "monday", "--volume", "db")
    fill("db", NEW)
    first = fields(ctl("volume", "create", "first", "--from-snapshot", "monday"))
    second = fields(ctl("volume", "create", "second", "--from-volume", "db", "--size", "2MiB",
                        "--thick"))
    assert (first["SOURCE"], first["THICK"]) == (snapshot["id"], "no")
    assert (second["SOURCE"], second["THICK"]) == (snapshot["volume_id"], "yes")
    ctl("snapshot", "delete", "monday")
    ctl("volume", "delete", "db")
    assert read("first") == OLD and read("second") == NEW + bytes(MIB)


def test_resize_grows_and_never_shrinks(ctl, fill, read):
    for _ in range(2):
        result = ctl.run("volume", "resize", "db", "--size", "2MiB")
        assert (fields(result.stdout)["SIZE"], result.stderr) == ("2 MiB", "")
    assert "cannot shrink" in ctl.fails(USAGE, "volume", "resize", "db", "--size", "1MiB")
    assert read("db") == OLD + bytes(MIB)


def test_rollback_needs_all_attachments_to_end(ctl, fill, read):
    ctl("snapshot", "create", "monday", "--volume", "db")
    fill("db", NEW)
    ctl("volume", "attach", "db", "--protocol", "nbd", "--name", "job")
    ctl("volume", "attach", "db", "--protocol", "nbd", "--host", "web1", "--mode", "ro")
    [listed] = rows(ctl("volume", "list"))
    assert sorted(listed["ATTACHED"].split(",")) == ["job", "web1"]
    rollback = ["volume", "rollback", "db", "--snapshot", "monday"]
    assert "[in_use]" in ctl.fails(CONFLICT, *rollback)

    assert ctl.run("volume", "detach", "db", "--all").stderr == ""
    assert "nothing to do" in ctl.run("volume", "detach", "db", "--all").stderr
    assert "[not_found]" in ctl.fails(NOT_FOUND, "volume", "detach", "none", "--all")
    assert fields(ctl(*rollback))["STATE"] == "available"
    assert read("db") == OLD


def test_a_deleted_volume_comes_back(ctl, name, fill, read):
    assert fields(ctl("tenant", "set", name, "--keep-deleted", "2h"))["KEEP-SECONDS"] == "7200"
    ctl("volume", "delete", "db")
    [deleted] = rows(ctl("volume", "deleted"))
    assert deleted["NAME"] == "db" and deleted["DELETED"] < deleted["PURGE"]
    fill("db", NEW)
    assert "[name_taken]" in ctl.fails(CONFLICT, "volume", "restore", deleted["ID"])
    ctl("volume", "restore", deleted["ID"], "--rename", "back")
    ctl("volume", "set", "back", "--rename", "old")
    assert read("old") == OLD and ctl.names("volume", "deleted") == []


def test_purging_says_what_it_has_missed(ctl, name, fill):
    ctl("tenant", "set", name, "--keep-deleted", "7d")
    fill("other", NEW)
    assert ctl.run("volume", "delete", "other", "--purge").stderr == ""
    ctl("volume", "delete", "db")
    [kept] = ctl.json("volume", "deleted")
    assert f"volume purge {kept['id']}" in ctl.run("volume", "delete", "db", "--purge").stderr
    assert ["nothing to purge" in ctl.run("volume", "purge", kept["id"]).stderr
            for _ in range(2)] == [False, True]
    live = ctl.json("volume", "create", "live", "--size", "1MiB")
    assert "not a deleted one" in ctl.fails(4, "volume", "purge", live["id"])
    assert "[not_found]" in ctl.fails(NOT_FOUND, "volume", "restore", kept["id"])
