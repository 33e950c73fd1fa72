"""A request takes effect whole or not at all, whatever the node or berth-api does meanwhile."""

import pytest

from api.cloud import MIB, SESSIONS, TENANT, VOLUMES, attachments_of, path_of
from api.fake_node import PRIVATE_DETAIL
from harness.daemons import wait_until
from harness.threads import in_background

DISK = {"name": "disk", "size_bytes": MIB}
ATTACHMENTS = attachments_of("disk")
ATTACH_STEPS = ["create sessions", "credential", "create attachments"]
DETACH_STEPS = ["delete attachments", "delete sessions"]


def start_until(rig, fault, *request):
    """Returns the future of a request that has run into the fault."""
    future = in_background(rig.operator.request, *request)
    fault.wait()
    return future


def crash_during(rig, fault, *request):
    future = start_until(rig, fault, *request)
    rig.api.kill()
    assert isinstance(future.exception(), OSError)


@pytest.mark.parametrize("action, status, code", [
    ("lose", 503, "node_unavailable"), ("lose_reply", 503, "node_unavailable"),
    ("no_space", 507, "no_space"), ("size_unsupported", 422, "size_unsupported"),
    ("store_failed", 503, "node_failed")])
def test_a_failed_create_leaves_nothing(rig, action, status, code):
    fault = rig.node.fail("create volumes", action)
    assert PRIVATE_DETAIL not in rig.admin.refused(status, code, "POST", VOLUMES, DISK)
    assert (rig.node.volumes, rig.admin.items(VOLUMES), rig.usage()) == ({}, [], (0, 0))
    fault.clear()
    rig.add_volume(size_bytes=2 * MIB)


def test_a_failed_create_frees_name_and_quota_before_the_node_has_cleaned_up(rig):
    rig.set_quota(volumes=1)
    create = rig.node.fail("create volumes", "lose_reply")
    cleanup = rig.node.fail("delete volumes", "lose")
    rig.admin.expect(503, "POST", VOLUMES, DISK)
    [orphan] = rig.node.volumes
    rig.admin.refused(404, "not_found", "GET", f"{VOLUMES}/{orphan}")
    rig.operator.refused(409, "operation_in_progress", "DELETE", TENANT)

    create.clear()
    volume = rig.add_volume()
    cleanup.clear()
    rig.settle()
    assert (list(rig.node.volumes), rig.usage()) == ([volume["id"]], (1, MIB))


def test_failed_creates_cannot_pile_up(rig):
    rig.node.fail("create volumes", "lose")
    rig.node.fail("delete volumes", "lose")
    for _ in range(70):
        rig.admin.expect(503, "POST", VOLUMES, DISK)
    assert rig.sql("SELECT count(*) FROM volumes") == [(64,)]


def test_a_busy_node_is_asked_again(rig):
    fault = rig.node.fail("create volumes", "busy")
    create = start_until(rig, fault, "POST", VOLUMES, DISK)
    fault.clear()
    assert create.result().status == 201


def test_a_late_create_cannot_bring_back_a_deleted_volume(rig):
    fault = rig.node.fail("create volumes", "hold")
    create = start_until(rig, fault, "POST", VOLUMES, DISK)
    rig.operator.refused(409, "operation_in_progress", "POST", ATTACHMENTS, {"host": "one"})
    rig.admin.delete(f"{VOLUMES}/disk")
    fault.clear()
    assert create.result().body["code"] == "operation_in_progress"
    assert (rig.node.volumes, rig.usage()) == ({}, (0, 0))


@pytest.mark.parametrize("action", ["hold", "hold_reply"])
def test_a_late_attach_cannot_outlive_its_detach(rig, action):
    rig.add_volume()
    fault = rig.node.fail("create attachments", action)
    attach = start_until(rig, fault, "POST", ATTACHMENTS, {"host": "one"})
    rig.admin.delete(path_of(*rig.admin.items(ATTACHMENTS)))
    fault.clear()
    assert attach.result().body["code"] == "operation_in_progress"
    assert (rig.node.attachments, rig.node.sessions) == ({}, {})


def test_the_horizon_waits_for_a_slow_change(rig):
    rig.add_volume("other")
    fault = rig.node.fail("create volumes", "hold")
    create = start_until(rig, fault, "POST", VOLUMES, DISK)
    rig.attach("other")
    assert rig.node.horizon == 3  # after the tenant and the other volume
    fault.clear()
    assert create.result().status == 201
    rig.add_volume("third")
    assert rig.node.horizon == 6


def test_an_unconfirmed_delete_keeps_name_and_charge_until_the_node_returns(rig):
    rig.add_volume()
    rig.node.stop()
    rig.admin.refused(503, "node_unavailable", "DELETE", f"{VOLUMES}/disk")
    assert rig.admin.get(f"{VOLUMES}/disk")["state"] == "deleting"
    rig.admin.refused(409, "operation_in_progress", "POST", VOLUMES, DISK)
    assert rig.usage() == (1, MIB)
    rig.node.start()
    rig.settle()
    assert (rig.node.volumes, rig.usage()) == ({}, (0, 0))


@pytest.mark.parametrize("action", ["lose_reply", "store_failed"])
@pytest.mark.parametrize("step", ATTACH_STEPS)
def test_a_failed_attach_leaves_nothing(rig, step, action):
    rig.add_volume()
    fault = rig.node.fail(step, action)
    rig.operator.expect(503, "POST", ATTACHMENTS, {"host": "one"})
    assert (rig.node.attachments, rig.node.sessions) == ({}, {})
    for table in ("attachments", "sessions", "hosts", "host_tenants", "changes"):
        assert rig.sql(f"SELECT * FROM {table}") == []
    fault.clear()
    rig.attach()


def test_a_failed_repeat_leaves_the_attachment_alone(rig):
    rig.add_volume()
    attachment = rig.attach()
    rig.node.fail("credential", "lose")
    rig.admin.expect(503, "POST", ATTACHMENTS, {"host": "one"})
    assert list(rig.node.attachments) == [attachment["id"]]


@pytest.mark.parametrize("action", ["lose", "lose_reply", "no_space"])
@pytest.mark.parametrize("step", DETACH_STEPS)
def test_a_detach_succeeds_only_once_the_node_has_confirmed_it(rig, step, action):
    rig.add_volume()
    path = path_of(rig.attach())
    fault = rig.node.fail(step, action)
    for _ in range(2):
        assert "not confirmed" in rig.admin.expect(503, "DELETE", path)["detail"]
    fault.clear()
    rig.admin.delete(path)
    assert (rig.node.attachments, rig.node.sessions) == ({}, {})


def test_a_stalled_fence_keeps_the_writers_place_and_blocks_nothing_else(rig):
    rig.add_volume()
    path = path_of(rig.attach())
    fault = rig.node.fail("delete attachments", "hold")
    detach = start_until(rig, fault, "DELETE", path)

    stalled = rig.admin.get(path)
    assert stalled["state"] == "detaching" and "rnbd" not in stalled
    rig.operator.refused(409, "writer_conflict", "POST", ATTACHMENTS, {"host": "two"})
    rig.operator.refused(409, "operation_in_progress", "POST", ATTACHMENTS, {"host": "one"})
    rig.admin.refused(409, "in_use", "DELETE", f"{VOLUMES}/disk")
    rig.add_volume("other")
    rig.attach("other")
    assert not detach.done()

    fault.clear()
    assert detach.result().status == 204
    rig.attach(host="two")


def test_a_fence_that_stays_busy_is_finished_by_the_reconciler(rig):
    rig.add_volume()
    path = path_of(rig.attach())
    fault = rig.node.fail("delete attachments", "busy")
    rig.admin.refused(503, "node_busy", "DELETE", path)
    fault.clear()
    rig.settle()
    assert (rig.node.attachments, rig.node.sessions) == ({}, {})


def test_the_reconciler_asks_a_stalled_object_once_a_round_and_goes_on(rig):
    rig.add_volume()
    rig.add_volume("other")
    path = path_of(rig.attach())
    rig.node.stop()
    for each in (path, f"{VOLUMES}/other"):
        rig.admin.expect(503, "DELETE", each)
    rig.node.steps.clear()
    rig.node.fail("delete attachments", "stall")
    rig.node.start()
    wait_until(lambda: len(rig.node.volumes) == 1, "the other volume to go")
    rig.api.await_log("503 busy")
    assert rig.node.steps.index("delete volumes") <= 1 and rig.node.attachments


@pytest.mark.parametrize("step, path, body", [
    ("create volumes", VOLUMES, {"name": "new", "size_bytes": MIB}),
    ("credential", ATTACHMENTS, {"host": "one"})])
def test_the_reconciler_leaves_a_running_request_its_object(rig, step, path, body):
    rig.add_volume()
    rig.add_volume("marker")
    hold, loss = rig.node.fail(step, "hold"), rig.node.fail(step, "lose")
    request = start_until(rig, hold, "POST", path, body)
    rig.node.faults.clear()  # which now meet only this request

    # Once the reconciler has finished a later change, it has passed the request's.
    fault = rig.node.fail("delete volumes", "lose")
    rig.admin.expect(503, "DELETE", f"{VOLUMES}/marker")
    fault.clear()
    rig.api.await_log("completed the deletion")

    hold.clear()
    assert request.result().status == 503 and loss.reached.is_set()
    rig.settle()
    assert (len(rig.node.volumes), rig.node.attachments, rig.node.sessions) == (1, {}, {})


def test_an_ending_session_is_never_joined(rig):
    rig.add_volume()
    old = rig.attach()
    rig.node.fail("delete sessions", "lose")
    rig.admin.expect(503, "DELETE", path_of(old))
    session = f"{SESSIONS}/{old['session_id']}"
    assert rig.admin.get(session)["state"] == "ending"
    rig.admin.refused(409, "operation_in_progress", "POST", f"{session}/credentials")
    assert rig.attach()["session_id"] != old["session_id"]


def test_another_node_on_the_socket_cannot_confirm_a_fence(rig):
    rig.add_volume()
    attachment = rig.attach()
    rig.node.id = "nod_" + "0" * 24
    rig.admin.refused(503, "node_unavailable", "DELETE", path_of(attachment))
    assert attachment["id"] in rig.node.attachments


def test_words_from_the_node_cannot_add_options_to_the_map_line(rig):
    rig.add_volume()
    attachment = rig.attach()
    rig.node.credentials[attachment["session_id"]]["name"] += " access_mode=rw"
    rig.admin.refused(503, "node_failed", "GET", path_of(attachment))
    rig.node.rdma[0]["address"] += " access_mode=rw"
    rig.admin.refused(503, "node_unavailable", "GET", "/readyz")


@pytest.mark.parametrize("action", ["hold", "hold_reply"])
@pytest.mark.parametrize("step", ["create volumes", *ATTACH_STEPS, *DETACH_STEPS, "delete volumes"])
def test_the_reconciler_finishes_what_a_crash_left(rig, step, action):
    life = [
        (["create volumes"], lambda: ("POST", VOLUMES, DISK), 200, (1, 0)),
        (ATTACH_STEPS, lambda: ("POST", ATTACHMENTS, {"host": "one"}), 200, (1, 1)),
        (DETACH_STEPS, lambda: ("DELETE", path_of(*rig.admin.items(ATTACHMENTS))), 204, (1, 0)),
        (["delete volumes"], lambda: ("DELETE", f"{VOLUMES}/disk"), 204, (0, 0)),
    ]
    for steps, make_request, status_of_repeat, counts in life:
        request = make_request()
        if step in steps:
            crash_during(rig, rig.node.fail(step, action), *request)
            # The held message stays under way, and arrives only after the reconciler's.
            held = rig.node.faults.pop()
            rig.api.start()
            rig.settle()
            held.clear()
        else:
            assert rig.operator.request(*request).status < 300
        assert (len(rig.node.volumes), len(rig.node.attachments)) == counts
        rig.operator.expect(status_of_repeat, *request)
    rig.settle()
    assert (rig.node.sessions, rig.usage()) == ({}, (0, 0))


def test_the_reconciler_undoes_a_creation_that_the_node_refuses(rig):
    rig.add_volume()
    crash_during(rig, rig.node.fail("create sessions", "hold_reply"), "POST", ATTACHMENTS,
                 {"host": "one"})
    rig.node.clear_faults()
    rig.node.fail("create attachments", "store_failed")
    rig.api.start()
    rig.settle()
    assert (rig.node.sessions, rig.sql("SELECT * FROM hosts")) == ({}, [])


def test_stopping_in_the_middle_of_a_request_is_clean(rig):
    rig.add_volume()
    fault = rig.node.fail("delete attachments", "hold")
    start_until(rig, fault, "DELETE", path_of(rig.attach()))
    stop = in_background(rig.api.stop)
    rig.api.await_log("stopping")
    fault.clear()
    stop.result()
    rig.api.start()
    rig.settle()
    assert (rig.node.attachments, rig.node.sessions) == ({}, {})
