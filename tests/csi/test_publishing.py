"""Publishing volumes to nodes."""

import pytest

from harness import csi


@pytest.fixture
def handle(create):
    return create()


@pytest.fixture
def holders(stored, handle):
    return lambda: {item["host"]: item["mode"] for item in stored(handle)["attachments"]}


def to(handle, node, use=None, **fields):
    return {"volume_id": handle, "node_id": node, "volume_capability": use or csi.block(), **fields}


def test_a_volume_moves_only_once_it_is_unpublished(plugin, handle, holders, stored):
    context = csi.as_dict(plugin.ControllerPublishVolume(**to(handle, "h1")).publish_context)
    assert context == {"attachment_id": stored(handle)["attachments"][0]["id"]}
    plugin.refuses("ALREADY_EXISTS", "ControllerPublishVolume", **to(handle, "h1", readonly=True))
    for fields in ({}, {"readonly": True}):
        assert "node h1" in plugin.refuses(
            "FAILED_PRECONDITION", "ControllerPublishVolume", **to(handle, "h2", **fields))
    assert "h1" in plugin.refuses("FAILED_PRECONDITION", "DeleteVolume", volume_id=handle)

    for node in ("h2", "unknown", "not a name"):
        plugin.ControllerUnpublishVolume(volume_id=handle, node_id=node)
    assert holders() == {"h1": "rw"}
    plugin.ControllerUnpublishVolume(volume_id=handle, node_id="h1")
    plugin.ControllerPublishVolume(**to(handle, "h2"))
    assert holders() == {"h2": "rw"}
    plugin.ControllerUnpublishVolume(volume_id=handle)
    plugin.DeleteVolume(volume_id=handle)
    plugin.ControllerUnpublishVolume(volume_id=handle, node_id="h2")
    plugin.refuses("NOT_FOUND", "ControllerPublishVolume", **to(handle, "h1"))


def test_a_filesystem_has_readers_or_a_writer(service, plugin, handle, holders):
    reader = csi.filesystem(mode="MULTI_NODE_READER_ONLY")
    for node in ("h1", "h2"):
        plugin.ControllerPublishVolume(**to(handle, node, reader))
    assert holders() == {"h1": "ro", "h2": "ro"}
    plugin.refuses("FAILED_PRECONDITION", "ControllerPublishVolume", **to(handle, "h3"))
    plugin.ControllerUnpublishVolume(volume_id=handle)
    plugin.ControllerPublishVolume(**to(handle, "h3"))
    assert "node h3, in the mode rw" in plugin.refuses(
        "FAILED_PRECONDITION", "ControllerPublishVolume", **to(handle, "h1", reader))
    plugin.refuses("FAILED_PRECONDITION", "ControllerPublishVolume",
                   **to(handle, "h1", csi.block("MULTI_NODE_MULTI_WRITER")))
    plugin.ControllerUnpublishVolume(volume_id=handle)
    service.operator.create("/v1/tenants/acme/volumes/disk/attachments", protocol="nbd")
    assert "NBD attachment rw" in plugin.refuses(
        "FAILED_PRECONDITION", "ControllerPublishVolume", **to(handle, "h1", reader))


def test_a_block_volume_has_two_writers_for_a_migration(plugin, handle, holders):
    shared = csi.block("MULTI_NODE_MULTI_WRITER")
    for node in ("h1", "h2"):
        plugin.ControllerPublishVolume(**to(handle, node, shared))
    plugin.refuses("FAILED_PRECONDITION", "ControllerPublishVolume", **to(handle, "h3", shared))
    plugin.ControllerPublishVolume(**to(handle, "h3", shared, readonly=True))
    assert holders() == {"h1": "migration", "h2": "migration", "h3": "ro"}


def test_the_context_chooses_the_protocol_of_a_volume_that_was_made_by_hand(service, plugin):
    volume = service.volume()
    fields = to(f"{service.operator.get('/v1/tenants/acme')['id']}/{volume.id}", "h1")
    assert "RDMA" in plugin.refuses("FAILED_PRECONDITION", "ControllerPublishVolume", **fields)
    plugin.ControllerPublishVolume(**fields, volume_context={"protocol": "nbd", "theirs": "1"})
    assert volume.client.items(f"{volume.route}/attachments")[0]["protocol"] == "nbd"


def test_one_class_gives_each_node_the_protocol_that_it_can_use(service, plugin, create):
    handle = create(parameters={"protocol": "auto"})
    assert "has not reported" in plugin.refuses(
        "FAILED_PRECONDITION", "ControllerPublishVolume", **to(handle, "h1"))
    for node, protocols in (("h1", ["nvme-tcp", "nbd"]), ("h2", ["nbd"])):
        service.operator.request("PUT", f"/v1/hosts/{node}/abilities",
                                 {"protocols": protocols, "nvme_authentication": True})
        plugin.ControllerPublishVolume(**to(handle, node))
        [attachment] = service.operator.items("/v1/tenants/acme/volumes/disk/attachments")
        assert attachment["protocol"] == protocols[0]
        plugin.ControllerUnpublishVolume(volume_id=handle)


def test_an_unknown_node_is_not_found_even_with_the_operators_token(service, plugin, handle):
    with csi.Plugin(service, "mighty", service.api.token_file, "--tenant", "acme") as mighty:
        for asked in (plugin, mighty):
            for node in ("h9", "../h1"):
                asked.refuses("NOT_FOUND", "ControllerPublishVolume", **to(handle, node))
    for missing in ("volume_id", "node_id", "volume_capability"):
        fields = {key: value for key, value in to(handle, "h1").items() if key != missing}
        plugin.refuses("INVALID_ARGUMENT", "ControllerPublishVolume", **fields)


def test_an_unpublish_succeeds_only_with_the_fence(service, plugin, handle, holders):
    plugin.ControllerPublishVolume(**to(handle, "h1"))
    for daemon in (service.blockd, service.api):
        daemon.stop()
        plugin.refuses("UNAVAILABLE", "ControllerUnpublishVolume", volume_id=handle, node_id="h1")
        assert plugin.Probe().ready.value
    service.blockd.start()
    service.api.start()
    plugin.ControllerUnpublishVolume(volume_id=handle, node_id="h1")
    assert holders() == {}
