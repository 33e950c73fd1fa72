"""Labels and filters, and what their text does to a terminal."""

import pytest

from cli.runner import USAGE
from cli.tables import fields, rows


def create(ctl, volume, *labels):
    options = [word for label in labels for word in ("--label", label)]
    return ctl("volume", "create", volume, "--size", "4KiB", *options)


def test_set_merges_and_removes(ctl):
    create(ctl, "db", "app=shop", "tier=1", "old=x")
    changed = ctl.json("volume", "set", "db", "--label", "tier=a=b-", "--label", "old-",
                       "--label", "empty=")
    assert changed["labels"] == {"app": "shop", "tier": "a=b-", "empty": ""}


def test_a_list_keeps_what_matches_all_filters(ctl):
    create(ctl, "a", "app=shop", "tier=1")
    create(ctl, "b", "app=shop")
    create(ctl, "c", "app=blog", "tier=2")
    for options, expected in [
        (["--label", "app=shop"], "ab"), (["--label", "tier"], "ac"),
        (["--label", "app=shop", "--label", "tier"], "a"), (["--label", "app=shop,tier"], "a"),
        (["--state", "available", "--pool", "default"], "abc"), (["--state", "creating"], ""),
    ]:
        assert ctl.names("volume", "list", *options) == list(expected), options


def test_tenants_and_snapshots_have_labels_too(ctl, name):
    ctl("tenant", "set", name, "--label", f"owner={name}")
    assert ctl.names("tenant", "list", "--label", f"owner={name}", "--state", "active") == [name]
    create(ctl, "db")
    ctl("snapshot", "create", "a", "--volume", "db", "--label", "keep=week")
    ctl("snapshot", "create", "b", "--volume", "db", "--label", "keep=week")
    ctl("snapshot", "set", "b", "--label", "keep=year")
    assert ctl.names("snapshot", "list", "--label", "keep=year") == ["b"]


@pytest.mark.parametrize("value", [
    "it's \"a\" \\n/%s%n&?#+ $(id)", "база 日本語 🙂", "हिन्दी ที่ e\u0301"])
def test_text_is_shown_and_matched_as_it_was_typed(ctl, value):
    label = f"note={value}"
    assert fields(create(ctl, "db", label))["LABELS"] == label
    create(ctl, "other", "note=other")
    assert [row["LABELS"] for row in rows(ctl("volume", "list", "--label", label))] == [label]
    assert ctl.json("volume", "show", "db")["labels"] == {"note": value}


def test_what_the_terminal_cannot_show_is_escaped(ctl):
    assert fields(create(ctl, "db", "note=é\u202e"))["LABELS"] == r"note=é\xe2\x80\xae"
    in_ascii = ctl.using(LC_ALL="C")("volume", "show", "db")
    assert fields(in_ascii)["LABELS"] == r"note=\xc3\xa9\xe2\x80\xae"


@pytest.mark.parametrize("label", ["a=\x1b[2J", "a=two\nlines", "\x1b[2J=a", "\x1b[2J", "a=b,c=d"])
def test_a_label_that_is_refused_gets_one_plain_line(ctl, label):
    message = ctl.fails(USAGE, "volume", "create", "db", "--size", "4KiB", "--label", label)
    assert "label" in message and message[:-1].isprintable()
    assert ctl.names("volume", "list") == []
