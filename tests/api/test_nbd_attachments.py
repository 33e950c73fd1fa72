"""NBD attachments, which need no host."""

import pytest

from api.cloud import SESSIONS, attachments_of, path_of

ATTACHMENTS = attachments_of("disk")
NBD = {"protocol": "nbd"}


@pytest.fixture(autouse=True)
def volume(rig):
    return rig.add_volume()


def test_one_without_a_host_is_named_after_its_mode_and_can_be_repeated(rig):
    writer = rig.admin.create(ATTACHMENTS, **NBD)
    reader = rig.admin.create(ATTACHMENTS, mode="ro", **NBD)
    assert [writer["name"], reader["name"]] == ["rw", "ro"]
    assert not {"host", "rnbd", "credential"} & set(writer)
    assert writer["nbd"]["uri"] != reader["nbd"]["uri"]
    assert rig.admin.expect(200, "POST", ATTACHMENTS, NBD) == writer
    assert rig.admin.get(path_of(writer)) == writer
    assert not any("nbd" in listed for listed in rig.admin.items(ATTACHMENTS))


def test_names_tell_readers_apart_and_each_has_a_session(rig):
    readers = [rig.admin.create(ATTACHMENTS, mode="ro", name=name, **NBD) for name in "ab"]
    assert {session["id"] for session in rig.admin.items(SESSIONS)} == {
        reader["session_id"] for reader in readers}
    rig.admin.refused(409, "attachment_differs", "POST", ATTACHMENTS, {"name": "a", **NBD})
    for reader in readers:
        rig.admin.delete(path_of(reader))
    assert rig.admin.items(SESSIONS) == []
    rig.settle()


@pytest.mark.parametrize("body, field", [
    ({"name": "a"}, "'host'"), ({"name": "a", "host": "one", **NBD}, "'name'"),
    ({"name": "two words", **NBD}, "'name'")])
def test_a_bad_holder_is_named(rig, body, field):
    assert field in rig.operator.refused(400, "invalid_request", "POST", ATTACHMENTS, body)


def test_a_volume_has_one_writer_across_protocols(rig):
    first = rig.attach()
    assert "'one'" in rig.admin.refused(409, "writer_conflict", "POST", ATTACHMENTS, NBD)
    rig.admin.refused(409, "attachment_differs", "POST", ATTACHMENTS, {"host": "one", **NBD})
    rig.admin.delete(path_of(first))
    rig.admin.create(ATTACHMENTS, name="backup", **NBD)
    assert "'backup'" in rig.admin.refused(
        409, "writer_conflict", "POST", ATTACHMENTS, {"host": "one"})


def test_there_is_a_uri_for_each_listener(rig):
    rig.node.nbd = [{"host": "2001:db8::1", "port": 4000, "tls": "required"},
                    {"host": "127.0.0.1", "port": 10809, "tls": "optional"},
                    {"path": "/run/a b&é.sock", "tls": "optional"}]
    attachment = rig.admin.create(ATTACHMENTS, **NBD)
    details, name = attachment["nbd"], attachment["nbd"]["export_name"]
    assert details["uris"] == [
        f"nbds://{attachment['id']}@[2001:db8::1]:4000/{name}",
        f"nbd://127.0.0.1:10809/{name}",
        f"nbd+unix:///{name}?socket=/run/a%20b%26%C3%A9.sock"]
    assert details["uri"] == details["uris"][0] and details["tls"]["required"]
    rig.node.nbd.reverse()
    tls = rig.admin.get(path_of(attachment))["nbd"]["tls"]
    assert not tls["required"] and "server.host=2001:db8::1," in tls["qemu_image_opts"]
    assert tls["qemu_image_opts"].endswith(",reconnect-delay=600")


def test_a_node_without_a_listener_refuses_and_nothing_is_left(rig):
    rig.node.nbd = []
    assert "--nbd" in rig.admin.refused(409, "no_nbd_listener", "POST", ATTACHMENTS, NBD)
    assert rig.admin.items(ATTACHMENTS) == rig.admin.items(SESSIONS) == []


def test_only_the_tenant_and_the_attachments_own_host_get_the_secrets(rig):
    hosted, hostless = rig.attach(mode="ro", **NBD), rig.admin.create(ATTACHMENTS, **NBD)
    host, rival = rig.client_for("/v1/hosts/one"), rig.add_tenant("rival")
    assert host.get(path_of(hosted))["nbd"] == hosted["nbd"]
    for client in host, rival:
        client.refused(404, "not_found", "GET", path_of(hostless))
    credentials = f"{SESSIONS}/{hostless['session_id']}/credentials"
    host.refused(404, "not_found", "POST", credentials, {})
    rig.admin.refused(400, "invalid_request", "POST", credentials, {})
