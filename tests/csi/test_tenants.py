"""One driver for many tenants, through secrets."""

from harness import csi
from harness.service import MIB


def test_a_secret_acts_for_its_tenant_under_that_ones_quota(service, plugin, order, create, stored):
    secret = {"secrets": {"tenant": "beta\n", "token": service.tenant("beta").token + "\r\n"}}
    service.operator.expect(200, "PATCH", "/v1/tenants/beta", {"quota": {"volumes": 1}})
    own, theirs = create(), create(**secret)
    assert stored(theirs)["tenant_id"] == service.operator.get("/v1/tenants/beta")["id"]
    plugin.refuses("RESOURCE_EXHAUSTED", "CreateVolume", **order("second", **secret))
    assert [entry.volume.volume_id for entry in plugin.ListVolumes().entries] == [own]

    snapshot = plugin.once("CreateSnapshot", source_volume_id=theirs, name="s", **secret).snapshot
    assert not plugin.ListSnapshots().entries and plugin.once("ListSnapshots", **secret).entries
    for source in ({"volume": {"id": theirs}}, {"snapshot": {"id": snapshot.snapshot_id}}):
        plugin.refuses("NOT_FOUND", "CreateVolume", **order("theft", volume_content_source=source))
    plugin.ControllerExpandVolume(
        volume_id=theirs, capacity_range={"required_bytes": 2 * MIB}, **secret)
    plugin.DeleteSnapshot(snapshot_id=snapshot.snapshot_id, **secret)
    plugin.DeleteVolume(volume_id=theirs, **secret)
    assert not service.operator.items("/v1/tenants/beta/volumes")


def test_the_wrong_token_never_passes_for_a_delete_or_a_fence(service, plugin, create, stored):
    secret = {"secrets": {"tenant": "beta", "token": service.tenant("beta").token}}
    own, theirs = create(), create(**secret)
    plugin.ControllerPublishVolume(
        volume_id=theirs, node_id="h1", volume_capability=csi.block(), **secret)
    for fields in ({"volume_id": theirs}, {"volume_id": own, **secret}):
        for method in ("DeleteVolume", "ControllerUnpublishVolume"):
            assert "cannot see the tenant" in plugin.refuses("PERMISSION_DENIED", method, **fields)
    plugin.refuses("NOT_FOUND", "ControllerGetVolume", volume_id=theirs)
    assert stored(theirs)["attachments"] and stored(own)


def test_a_bad_secret_is_refused_and_never_repeated(service, plugin, order):
    token = service.tenant("beta").token
    reader = service.operator.create("/v1/tenants/beta/tokens", role="reader")["token"]
    for code, words, fields in [
        ("INVALID_ARGUMENT", "both of the keys", {"secrets": {"tenant": "beta"}}),
        ("INVALID_ARGUMENT", "both of the keys", {"secrets": {"token": token}}),
        ("INVALID_ARGUMENT", "'tenant' is not", {"secrets": {"tenant": token, "token": "beta"}}),
        ("INVALID_ARGUMENT", "'tenant' is not", {"secrets": {"tenant": "a\nb", "token": token}}),
        ("INVALID_ARGUMENT", "'token'", {"secrets": {"tenant": "beta", "token": f"{token} x"}}),
        ("INVALID_ARGUMENT", "'acme'", {"secrets": {"tenant": "acme", "token": token}}),
        ("UNAUTHENTICATED", "wrong", {"secrets": {"tenant": "beta", "token": "berth_" + "0" * 64}}),
        ("PERMISSION_DENIED", "'reader'", {"secrets": {"tenant": "beta", "token": reader}}),
        ("INVALID_ARGUMENT", "withheld", {"parameters": {"protocol": token}}),
    ]:
        message = plugin.refuses(code, "CreateVolume", **order(**fields))
        assert words in message and "berth_" not in message


def test_a_new_token_needs_no_restart(service, plugin):
    csi.write_token(service, "acme", "berth_" + "0" * 64)
    plugin.refuses("UNAUTHENTICATED", "ListVolumes")
    csi.tenant_token(service).unlink()
    assert "acme.token" in plugin.refuses("UNAVAILABLE", "ListVolumes")
    csi.tenant_token(service)
    assert not plugin.ListVolumes().entries
