"""berth-api and berth-blockd agree on sessions and attachments too. A relay between them claims the
RDMA listener that the real node lacks here."""

import pytest

from api.cloud import SESSIONS, VOLUMES, Cloud, attachments_of, path_of
from api.fake_node import Relay
from harness.daemons import Api, Blockd
from harness.threads import at_once


@pytest.fixture
def cloud(folder):
    with Blockd(folder) as node, Relay(folder, node) as relay, Api(folder, relay.socket) as api:
        yield Cloud(api, node)


def test_attachments_and_credentials_survive_restarts(cloud):
    cloud.add_volume()
    attachments = [cloud.attach(host=mode, mode=mode) for mode in ("migration", "ro")]
    credentials = f"{SESSIONS}/{attachments[0]['session_id']}/credentials"
    second = cloud.admin.expect(200, "POST", credentials, {"replaces": 1})
    assert second["generation"] == 2
    cloud.admin.refused(409, "unknown_generation", "POST", credentials, {"replaces": 9})

    cloud.node.restart()
    cloud.api.restart()
    assert cloud.admin.expect(200, "POST", credentials, {"replaces": 1}) == second
    assert cloud.admin.get(path_of(attachments[1])) == attachments[1]
    for attachment in attachments:
        cloud.admin.delete(path_of(attachment))
    cloud.admin.delete(f"{VOLUMES}/disk")


def test_racing_and_repeated_requests_all_succeed(cloud):
    def live(name):
        for _ in range(5):
            cloud.add_volume(name)
            attaches = at_once(
                lambda body: cloud.operator.request("POST", attachments_of(name), body),
                [{"host": "one"}] * 3)
            assert sorted(each.status for each in attaches) == [200, 200, 201]
            at_once(cloud.admin.delete, [path_of(each.body) for each in attaches])
            at_once(cloud.admin.delete, [f"{VOLUMES}/{name}"] * 3)

    at_once(live, ["a", "b", "c", "d"])
    assert (cloud.admin.items(SESSIONS), cloud.usage()) == ([], (0, 0))
