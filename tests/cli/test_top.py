"""`berthctl top`."""

import json
import signal

import nbd

from cli.runner import finish
from cli.tables import rows
from cli.terminal import on_terminal
from harness.daemons import wait_until

CLEAR_SCREEN = "\x1b[H\x1b[J"
ONCE = ["top", "--count", "1"]


def item(tenant, volume, reads, writes=0):
    return {"tenant": tenant, "volume": volume, "volume_id": volume, "io": {
        "read": {"iops": reads, "bytes_per_second": reads << 20}, "write": {"iops": writes}}}


def names(text):
    return [(row["TENANT"], row["VOLUME"]) for row in rows(text)]


def test_it_shows_real_io_of_the_tenant_and_its_attached_volumes(ctl, name):
    for volume in ("busy", "detached"):
        ctl("volume", "create", volume, "--size", "1MiB")
    handle = nbd.NBD()
    handle.connect_uri(ctl("volume", "attach", "busy", "--protocol", "nbd").strip())
    reader = ctl.holding(ctl("token", "create", "--role", "reader"))

    def busy_table():
        for _ in range(20):
            handle.pwrite(b"x" * 4096, 0)
        text = reader(*ONCE)
        return all(row["W-IOPS"] != "0" for row in rows(text)) and text

    text = wait_until(busy_table, "a rate")
    assert names(text) == [(name, "(all)"), (name, "busy")]
    assert {row["R-IOPS"] for row in rows(text)} == {"0"}
    monitor = ctl.holding(ctl("token", "create", "--role", "monitor"))
    assert (name, "busy") in names(monitor(*ONCE, "--all"))


def test_tenants_come_first_and_then_the_busiest(stranger):
    stranger.answers.append((200, {"items": [
        item("a", "y", 0), item("a", "x", 0), item("b", "z", 1, 8), item("a", "w", 5),
        item("a", None, 5), item("b", None, 1, 8)]}))
    text = stranger.ctl(*ONCE)
    assert names(text) == [("b", "(all)"), ("a", "(all)"), ("b", "z"), ("a", "w"), ("a", "x"),
                           ("a", "y")]
    assert rows(text)[1]["READ/S"] == "5 MiB" and "\x1b" not in text


def test_a_small_screen_is_shared_by_tenants_and_volumes(stranger):
    stranger.answers.append((200, {"items": [
        item(f"t{n}", volume, n) for n in range(9) for volume in (None, "v")]}))
    _, shown = on_terminal(stranger.ctl, "stdout", *ONCE, lines=6)
    assert shown.startswith(CLEAR_SCREEN)
    assert names(shown.removeprefix(CLEAR_SCREEN)) == [
        ("t8", "(all)"), ("t7", "(all)"), ("t8", "v"), ("t7", "v")]


def test_json_is_a_line_for_each_update_until_a_signal(stranger):
    stranger.answers += [(200, {"items": [item("a", None, n)]}) for n in range(100)]
    process = stranger.ctl.start("top", "--json", "--interval", "1")
    updates = [json.loads(process.stdout.readline()) for _ in range(2)]
    process.terminate()
    finish(process, -signal.SIGTERM)
    assert updates == [[item("a", None, 0)], [item("a", None, 1)]]
