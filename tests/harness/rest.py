"""A small REST client. It needs only the standard library, so that it also runs in the lab."""

import collections
import http.client
import json
import socket

TIMEOUT_SECONDS = 120

Response = collections.namedtuple("Response", "status headers body")


def connect(address):
    """Returns a socket to "IP:PORT" or "unix:PATH"."""
    if not address.startswith("unix:"):
        host, _, port = address.rpartition(":")
        return socket.create_connection((host.strip("[]"), int(port)), TIMEOUT_SECONDS)
    stream = socket.socket(socket.AF_UNIX)
    try:
        stream.connect(address.removeprefix("unix:"))
    except OSError:
        stream.close()
        raise
    stream.settimeout(TIMEOUT_SECONDS)
    return stream


class Client:
    """Threads may share one. `observer(method, path, response)` sees every response."""

    def __init__(self, address, token=None, observer=None):
        self.address, self.token, self.observer = address, token, observer

    def with_token(self, token):
        return Client(self.address, token, self.observer)

    def request(self, method, path, body=None, headers=None):
        """Returns the Response, whatever its status. Bytes are sent as they are, and a body that
        is not JSON comes as bytes."""
        headers = dict(headers or {})
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        if isinstance(body, dict):
            body = json.dumps(body).encode()
            headers["Content-Type"] = "application/json"
        connection = http.client.HTTPConnection("localhost")
        connection.sock = connect(self.address)
        try:
            connection.request(method, path, body, headers)
            raw = connection.getresponse()
            text = raw.read()
        finally:
            connection.close()
        is_json = raw.headers.get_content_type().endswith("json")
        response = Response(raw.status, raw.headers, json.loads(text) if is_json else text or None)
        if self.observer:
            self.observer(method, path, response)
        return response

    def expect(self, status, method, path, body=None, headers=None):
        """Returns the body of a response that must have this status."""
        response = self.request(method, path, body, headers)
        assert response.status == status, f"{method} {path}: {response.status} {response.body}"
        return response.body

    def refused(self, status, code, method, path, body=None, headers=None):
        """Returns the detail of a problem that must have this status and code."""
        problem = self.expect(status, method, path, body, headers)
        assert problem["code"] == code, f"{method} {path}: {problem}"
        return problem["detail"]

    def get(self, path):
        return self.expect(200, "GET", path)

    def create(self, path, /, **fields):
        return self.expect(201, "POST", path, fields)

    def delete(self, path):
        self.expect(204, "DELETE", path)

    def items(self, path, page_size=100):
        """Returns the items of all pages."""
        items, token, joint = [], "", "&" if "?" in path else "?"
        while token is not None:
            page = self.get(f"{path}{joint}page_size={page_size}&page_token={token}")
            items += page["items"]
            token = page["next_page_token"]
        return items
