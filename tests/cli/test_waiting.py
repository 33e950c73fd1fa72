"""Work that goes on after the API's answer, and answers that say to come back later."""

import pytest

from cli.runner import FAILED, UNREACHABLE
from cli.stranger import EMPTY_PAGE, HANG_UP
from cli.tables import fields
from cli.terminal import on_terminal

CLONE = ["volume", "create", "copy", "--from-volume", "db"]
ROLLBACK = ["volume", "rollback", "copy", "--snapshot", "monday"]
GONE = (404, {"code": "not_found"})
LIMITED = {"code": "rate_limited", "detail": "too many"}


def volume(state, **more):
    return 200, {"id": "vol_1", "name": "copy", "size_bytes": 1 << 30, "state": state, **more}


@pytest.mark.parametrize("line, state, collection", [
    (CLONE, "creating", "volumes"),
    (ROLLBACK, "rolling_back", "volumes"),
    (["snapshot", "create", "copy", "--volume", "db"], "creating", "snapshots"),
])
def test_it_follows_the_id_until_the_work_is_done(stranger, line, state, collection):
    stranger.answers += [volume(state), volume(state), volume("available")]
    result = stranger.ctl.run(*line)
    assert (fields(result.stdout)["STATE"], result.stderr) == ("available", "")
    assert [path for path, _ in stranger.requests[1:]] == [
        f"/v1/tenants/acme/{collection}/vol_1"] * 2


def test_a_terminal_sees_the_progress(stranger):
    stranger.answers += [volume("creating", progress_percent=25), volume("available")]
    _, shown = on_terminal(stranger.ctl, "stderr", *CLONE)
    assert " 25%     256 MiB of 1 GiB" in shown and shown.endswith("100%       1 GiB of 1 GiB\n")


def test_no_wait_prints_the_first_answer(stranger):
    stranger.answers.append(volume("creating", progress_percent=25))
    shown = fields(stranger.ctl(*CLONE, "--no-wait"))
    assert (shown["STATE"], shown["PROGRESS"]) == ("creating", "25%")


@pytest.mark.parametrize("line, answers, exit_code, cause", [
    (ROLLBACK, [volume("available", last_failure="no_space")], FAILED, "was undone [no_space]"),
    (CLONE, [GONE, (200, {"items": [{"action": "undo", "code": "no_space"}]})], FAILED,
     "was undone [no_space]"),
    (CLONE, [volume("deleting"), (200, EMPTY_PAGE)], FAILED, "deleted before it was ready"),
    (CLONE, [HANG_UP], UNREACHABLE, "may still go on"),
])
def test_work_that_does_not_end_well_is_an_error(stranger, line, answers, exit_code, cause):
    stranger.answers += [volume("creating"), *answers]
    assert cause in stranger.ctl.fails(exit_code, *line)


@pytest.mark.parametrize("options, left", [([], 0), (["--no-wait"], 2)])
def test_a_forced_delete_waits_until_the_tenant_is_gone(stranger, options, left):
    stranger.answers += [(200, {}), (204, b""), (200, {"state": "deleting"}), GONE]
    stranger.ctl("tenant", "delete", "acme", "--force", *options)
    assert len(stranger.answers) == left


def test_a_limited_request_is_sent_again_as_it_was(stranger):
    stranger.answers += [(429, LIMITED, {"Retry-After": 1}), volume("available")]
    assert stranger.ctl.json(*CLONE)["state"] == "available"
    first, second = zip(stranger.requests, stranger.bodies)
    assert first == second and b'"copy"' in second[1]


def test_a_long_wait_is_left_to_the_caller(stranger):
    stranger.answers.append((429, LIMITED, {"Retry-After": 31}))
    assert "too many [rate_limited]" in stranger.ctl.fails(UNREACHABLE, *CLONE)


def test_a_tenant_at_its_real_limit_is_only_slowed(ctl, name):
    assert fields(ctl("tenant", "set", name, "--request-rate", "1"))["REQUESTS/S"] == "1"
    tenant = ctl.holding(ctl("token", "create"))
    for _ in range(100):
        assert tenant.json("volume", "list") == []
        if any(event["code"] == "rate_limited" for event in ctl.json("audit")):
            return
    pytest.fail("the limit was never reached")
