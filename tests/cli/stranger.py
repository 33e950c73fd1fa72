"""A server that gives its `answers` in turn: each a status, a body and maybe headers."""

import http.server
import json
import threading

from cli.runner import Berthctl

EMPTY_PAGE = {"items": [], "next_page_token": None}
HANG_UP = (None, None)


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        self.server.bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        status, body, *extra = self.server.answers.pop(0)
        if status is None:
            return
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for header in {"Content-Length": len(data), "Location": "/elsewhere",
                       **dict(*extra)}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


def serve(server, url):
    server.answers, server.requests, server.bodies = [], [], []
    server.handle_error = lambda *_: None  # berthctl hangs up on a reply that is too long
    server.ctl = Berthctl(url, BERTH_TOKEN="berth_test", BERTH_TENANT="acme")
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    with server:
        yield server
        server.shutdown()
    thread.join()
