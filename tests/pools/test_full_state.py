"""The disk of the catalog, or of the node's database, is full and stays so."""

import pytest

from api import contract
from api.cloud import TENANT, VOLUMES
from api.monitoring import Scrape
from harness.disks import filled
from harness.service import MIB, Service


@pytest.mark.invariant(5)
@pytest.mark.parametrize("filesystem", ["xfs", "ext4"])
def test_access_can_be_taken_away_while_both_databases_are_full(folder, cleanup, make_pool,
                                                                filesystem):
    state = make_pool(filesystem)
    for daemon in ("api", "blockd"):
        (state / daemon).mkdir()
        (folder / daemon).symlink_to(state / daemon)
    service = cleanup.enter_context(Service(
        folder, folder / "pool", (), ["--nbd", f"unix:{folder}/nbd.sock"], observer=contract.check))
    operator, volume = service.operator, service.volume()
    exports = [volume.export(mode="ro", name=f"reader{number}") for number in range(20)]
    token = operator.create(f"{TENANT}/tokens")
    spare = service.volume("spare")

    with filled(state) as fill:
        operator.refused(507, "catalog_full", "POST", VOLUMES, {"name": "x", "size_bytes": MIB})
        operator.refused(503, "catalog_full", "GET", "/readyz")
        scrape = Scrape(operator)
        assert scrape.value("berth_catalog_full") == scrape.value("berth_node_database_full") == 1
        for export in exports[:10]:
            export.detach()
            fill()
        flood = {volume.client.request("DELETE", f"{VOLUMES}/none").status for _ in range(100)}
        assert flood == {204, 429}
        for daemon, end in [(service.api, "stop"), (service.blockd, "stop"),
                            (service.api, "kill"), (service.blockd, "kill")]:
            getattr(daemon, end)()
            fill()
            daemon.start()
            fill()
        assert len(volume.client.get(volume.route)["attachments"]) == 10
        operator.delete(f"{TENANT}/tokens/{token['id']}")
        operator.with_token(token["token"]).refused(401, "unauthenticated", "GET", TENANT)
        operator.delete(spare.route)
        operator.expect(200, "PATCH", TENANT, {"suspended": True})
        operator.delete(f"{volume.route}/attachments")
        assert operator.get(f"{TENANT}/metering")["volume_byte_hours"] > 0

    operator.get("/readyz")
    operator.create(VOLUMES, name="x", size_bytes=MIB)
    assert Scrape(operator).value("berth_catalog_full") == 0
