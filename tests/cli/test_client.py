"""berthctl against answers that the real API never gives: those of proxies and strangers."""

import socketserver

import pytest

from cli.runner import CONFLICT, FAILED, NOT_FOUND, REFUSED, UNREACHABLE, USAGE, address_of
from cli.stranger import EMPTY_PAGE, HANG_UP, Handler, serve
from harness.daemons import reserve_port


@pytest.fixture
def unix_stranger(folder):
    path = f"{folder}/s"
    yield from serve(socketserver.UnixStreamServer(path, Handler), f"unix:{path}")


def test_segments_and_page_tokens_are_escaped(stranger):
    stranger.answers += [(200, {"items": [{"id": "1"}], "next_page_token": "a&b=/+"}),
                         (200, {"items": [{"id": "2"}], "next_page_token": None})]
    assert stranger.ctl.json("volume", "list", "--tenant", "a b?#%") == [{"id": "1"}, {"id": "2"}]
    assert [path for path, _ in stranger.requests] == [
        "/v1/tenants/a%20b%3F%23%25/volumes",
        "/v1/tenants/a%20b%3F%23%25/volumes?page_token=a%26b%3D%2F%2B"]


@pytest.mark.parametrize("content", [b"berth_file", b"berth_file\n", b"berth_file\r\n",
                                     b"\xef\xbb\xbfberth_file\r\n", b"\n  berth_file\t\n\n"])
def test_the_token_file_is_trimmed_and_beats_the_variable(stranger, tmp_path, content):
    (tmp_path / "token").write_bytes(content)
    stranger.answers.append((200, EMPTY_PAGE))
    stranger.ctl("--token-file", tmp_path / "token", "node", "list")
    assert stranger.requests == [("/v1/nodes", "Bearer berth_file")]


@pytest.mark.parametrize("kind", ["stranger", "unix_stranger"])
def test_a_local_server_is_not_reached_through_a_proxy(request, kind):
    server = request.getfixturevalue(kind)
    server.answers.append((200, EMPTY_PAGE))
    with reserve_port() as dead:
        proxy = f"http://{address_of(dead)}"
        ctl = server.ctl.using(http_proxy=proxy, all_proxy=proxy, no_proxy=None, NO_PROXY=None)
        assert ctl.json("node", "list") == []


def test_the_token_does_not_leave_the_machine_in_clear(stranger):
    # As the proxy, our server would get the request if one were sent.
    ctl = stranger.ctl.using(http_proxy=f"http://{address_of(stranger.socket)}", no_proxy=None,
                             NO_PROXY=None)
    assert "in clear" in ctl.fails(USAGE, "node", "list", "--api", "http://berth.invalid")
    assert stranger.requests == []


@pytest.mark.parametrize("status, code, exit_code", [
    (400, "invalid_request", USAGE), (401, "unauthenticated", REFUSED),
    (403, "forbidden", REFUSED), (404, "not_found", NOT_FOUND), (409, "in_use", CONFLICT),
    (409, "quota_exceeded", REFUSED), (403, "tenant_suspended", REFUSED),
    (412, "precondition_failed", CONFLICT), (422, "size_unsupported", USAGE),
    (429, "rate_limited", UNREACHABLE), (500, "internal_error", FAILED),
    (503, "node_busy", UNREACHABLE), (507, "no_space", FAILED),
])
def test_a_problem_decides_the_message_and_the_exit_code(stranger, status, code, exit_code):
    stranger.answers.append((status, {"code": code, "detail": "the cause"}))
    assert stranger.ctl.fails(exit_code, "node", "list") == f"berthctl: error: the cause [{code}]\n"


@pytest.mark.parametrize("answer, exit_code, cause", [
    ((200, b"<html>"), FAILED, "does not come from Berth's API"),
    ((200, {"items": 3}), FAILED, "does not come from Berth's API"),
    ((404, b"<html>"), FAILED, "HTTP status 404"),
    ((307, b""), FAILED, "HTTP status 307"),
    ((502, b"<html>"), UNREACHABLE, "HTTP status 502"),
    ((200, b" " * (9 << 20)), FAILED, "longer than 8 MiB"),
    (HANG_UP, UNREACHABLE, "no answer from"),
])
def test_a_foreign_answer_is_an_error_and_is_not_followed(stranger, answer, exit_code, cause):
    stranger.answers.append(answer)
    assert cause in stranger.ctl.fails(exit_code, "node", "list")
    assert len(stranger.requests) == 1


def test_text_from_the_server_cannot_steer_the_terminal(stranger):
    text = "a\x1b[2J\n\x9b\u202e"
    harmless = r"a\x1b[2J\x0a\xc2\x9b\xe2\x80\xae"
    page = {"items": [{"name": text}]}
    stranger.answers += [(200, page), (404, {"code": "not_found", "detail": text}), (200, page)]
    assert stranger.ctl("host", "list").splitlines()[1].split()[0] == harmless
    assert harmless in stranger.ctl.fails(NOT_FOUND, "host", "list")
    assert r'"a\u001B[2J\n\u009B\u202E"' in stranger.ctl("host", "list", "--json")


def test_columns_line_up(stranger):
    paths = [{"address": "ip:192.0.2.1", "port": 1}, {"address": "ip:192.0.2.2", "port": 2}]
    stranger.answers.append((200, {"items": [{"id": "日本", "reachable": True, "rdma": paths},
                                             {"id": "a", "reachable": False, "rdma": []}]}))
    assert [line[:63].rstrip() for line in stranger.ctl("node", "list").splitlines()] == [
        "ID    VERSION  REACHABLE  RDMA                       PORT  KEYS",
        "日本  -        yes        ip:192.0.2.1,ip:192.0.2.2  1,2   -",
        "a     -        no         -                          -     -"]
