"""Bad input gets a 4xx that names the field or the limit, and changes nothing."""

import contextlib
import json

import pytest

from api.cloud import MIB, TENANT, VOLUMES, attachments_of
from harness import rest
from harness.daemons import wait_until
from harness.sockets import allow_many_descriptors, is_readable

DISK = {"name": "disk", "size_bytes": MIB}
BAD_NAMES = ["", "a" * 129, "a b", "a/b", "..", "-rf", "a\nb", "it's", "диск", "vol_" + "0" * 24,
             7, ["a"], None]


def assert_all_refused(cloud, status, code, cases):
    """A case is a method, a path, a body and words that the refusal must have."""
    def state():
        return [cloud.sql(f"SELECT * FROM {table}")
                for table in ("catalog", "tenants", "hosts", "volumes", "attachments")]

    before = state()
    for *request, words in cases:
        assert words in cloud.operator.refused(status, code, *request), request
    assert state() == before


def test_malformed_bodies(cloud):
    text = json.dumps(DISK)
    assert_all_refused(cloud, 400, "invalid_request", [("POST", VOLUMES, *case) for case in [
        (b"", "'name' is required"),
        (text[:-1].encode(), "not valid JSON at line 1"),
        (text.encode() * 2, "not valid JSON"),
        (b"name=disk&size_bytes=4096", "not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b'{"name": "a", "name": "b"}', "duplicate"),
        (b'{"name": "a\\u0000b"}', "NUL"),
        (b'{"name": "\xff"}', "UTF-8"),
        (text.encode("utf-16"), "UTF-16"),
        (b'{"name": ' + b"[" * 8 + b"]" * 8 + b"}", "limit of 8 levels"),
        (b"[" * 60000, "limit of 8 levels"),
        (b'{"size_bytes": 18446744073709551616}', "limit of 9223372036854775807"),
    ]])


def test_wrong_and_unknown_fields(cloud):
    cloud.add_volume("there")
    attachments = attachments_of("there")
    assert_all_refused(cloud, 400, "invalid_request", [
        *[("POST", path, fields | {field: name}, f"'{field}'")
          for name in BAD_NAMES
          for path, fields, field in [(VOLUMES, DISK, "name"), ("/v1/tenants", {}, "name"),
                                      ("/v1/hosts", {}, "name"), (attachments, {}, "host")]],
        *[("POST", VOLUMES, DISK | {"size_bytes": size}, "'size_bytes'")
          for size in ("4096", 4096.0, True, None)],
        ("POST", VOLUMES, {"name": "disk", "size": MIB}, "'size' is unknown"),
        ("POST", VOLUMES, DISK | {"\x1b[2Jé" * 99: 1}, "'?[2J??"),
        ("POST", attachments, {"host": "one", "mode": "wr"}, "'mode' must be one of: ro, rw, migr"),
        ("POST", attachments, {"host": "one", "dedicated": "yes"}, "'dedicated'"),
        ("POST", attachments, {"host": "one", "protocol": 1}, "'protocol'"),
        ("PATCH", TENANT, {"quota": 5}, "'quota' must be an object"),
        ("PATCH", TENANT, {"name": "new", "quota": {"volumes": -1}}, "'quota.volumes'"),
        ("PATCH", TENANT, {"quota": {"volumes": 1, "disks": 1}}, "'quota.disks' is unknown"),
        ("DELETE", f"{VOLUMES}/there", {"dry_run": True}, "'dry_run' is unknown"),
        ("DELETE", f"{VOLUMES}/there?dry_run", None, "'dry_run' is unknown"),
    ])


def test_impossible_sizes(cloud):
    assert_all_refused(cloud, 422, "size_unsupported", [
        ("POST", VOLUMES, DISK | {"size_bytes": size}, "'size_bytes' must be a multiple of 4096")
        for size in (0, -4096, 512, MIB + 1, 2**50 + 4096, 2**63 - 4096)])


def test_unsupported_features_are_never_ignored(cloud):
    cloud.add_volume("there")
    assert_all_refused(cloud, 400, "not_supported", [
        ("POST", attachments_of("there"), {"protocol": "iscsi"}, "'protocol'"),
    ])
    assert_all_refused(cloud, 400, "invalid_request", [
        ("POST", attachments_of("there"), {"protocol": "nbd", "fused_reads": True},
         "'fused_reads'"),
    ])


def test_oversized_bodies(cloud):
    fitting = json.dumps(DISK).encode().ljust(65536)
    assert_all_refused(cloud, 413, "body_too_large", [
        ("POST", VOLUMES, body, "65536")
        for body in (fitting + b" ", fitting * 100, iter([fitting, b" "]))])
    for headers in ({"Content-Length": str(2**40)},
                    {"Content-Length": "65537", "Expect": "100-continue"}):
        assert cloud.admin.request("POST", VOLUMES, headers=headers).status == 413
    cloud.admin.expect(201, "POST", VOLUMES, fitting)


def test_bodies_as_people_send_them(cloud):
    volume, text = cloud.add_volume(), json.dumps(DISK, indent="\t")
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    chunks = iter([text[:9].encode(), text[9:].encode()])
    for body, headers in [(text.encode("utf-8-sig"), {}), (text.replace("\n", "\r\n").encode(), {}),
                          (text.encode(), form), (chunks, {})]:
        assert cloud.admin.request("POST", VOLUMES, body, headers).body == volume


def test_paths_are_decoded_one_segment_at_a_time(cloud):
    volume = cloud.add_volume("a" * 128)
    assert cloud.admin.get(f"/v1/tenants/%61cme/volumes/{volume['name']}") == volume
    for path in ("/v1/tenants/acme%2Fvolumes", "/v1/tenants/acme%00x", f"{VOLUMES}?page_size=1%00"):
        cloud.admin.refused(400, "invalid_request", "GET", path)
    for path in ("/", "/v1", "/v1/tenants/", "/v1//tenants", f"{VOLUMES}/../..", "/a" * 20, "*"):
        cloud.admin.refused(404, "unknown_route", "GET", path)
    for name in ("%2561", "%ff%0a", "'%20OR%201=1--"):
        cloud.admin.refused(404, "not_found", "GET", f"{VOLUMES}/{name}")
    assert "2048" in cloud.admin.refused(414, "uri_too_long", "GET", f"{VOLUMES}/{'a' * 2048}")


def test_bad_paging(cloud):
    assert_all_refused(cloud, 400, "invalid_request", [
        ("GET", f"{VOLUMES}?page_size={size}", None, "'page_size'")
        for size in ("0", "1001", "-1", "ten", "", "1&page_size=2")])
    assert_all_refused(cloud, 400, "invalid_page_token", [
        ("GET", f"{VOLUMES}?page_token={token}", None, "'page_token'")
        for token in ("x", "616", "6100", "61" * 256)])


@pytest.fixture
def connect(cloud):
    with contextlib.ExitStack() as streams:
        yield lambda: streams.enter_context(rest.connect(cloud.api.address))


def test_slow_senders_are_cut_off_while_others_are_served(cloud, connect):
    silent, trickling = connect(), [connect() for _ in range(3)]
    for stream, start in zip(trickling, [
            b"GET /", b"GET /readyz HTTP/1.1\r\nSlow: ",
            b"POST /v1/tenants HTTP/1.1\r\nContent-Length: 60000\r\n\r\n"]):
        stream.sendall(start)
    cloud.add_volume()

    def trickle():
        for stream in trickling:
            with contextlib.suppress(ConnectionError):
                stream.sendall(b"a")
        return all(map(is_readable, [silent, *trickling]))

    wait_until(trickle, "the server to hang up")


def test_connections_are_bounded_and_come_back(cloud, connect):
    def is_served():
        with contextlib.suppress(ConnectionError):
            return cloud.admin.get(TENANT)

    allow_many_descriptors()
    cloud.api.command = ["prlimit", "--nofile=1024:", *cloud.api.command]
    cloud.api.restart()
    streams = [connect() for _ in range(1024 + 1)]
    # Sooner than the time limit for silent connections could explain.
    wait_until(lambda: any(map(is_readable, streams)), "a connection to make room", seconds=8)
    assert not any(map(is_readable, streams[24:]))
    for stream in streams:
        stream.close()
    wait_until(is_served, "a free connection")
