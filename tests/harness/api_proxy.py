"""Stands before berth-api, to see the statuses that a client gets, or to play a newer server."""

import contextlib
import http.server
import json
import socketserver
import threading


def needing_fused_reads(text):
    """An `edit` that plays a node whose card cannot invalidate keys."""
    document = json.loads(text)
    if isinstance(document.get("rnbd"), dict):
        document["rnbd"]["needs_fused_reads"] = True
    return json.dumps(document)


@contextlib.contextmanager
def api_proxy(service, edit=lambda text: text):
    """`edit` gets the JSON of each answer. Yields the address, and the list of statuses so far."""
    statuses = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            client = service.operator.with_token(self.headers["Authorization"].split()[1])
            reply = client.request(self.command, self.path, json.loads(body) if body else None)
            text = b"" if reply.body is None else edit(json.dumps(reply.body)).encode()
            statuses.append(reply.status)
            self.send_response(reply.status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            if text:  # after the headers of an empty answer, the client may have gone
                self.wfile.write(text)

        do_GET = do_PATCH = do_POST = do_DELETE = forward

        def log_message(self, *_):
            pass

    path = service.folder / "proxy.sock"
    with socketserver.ThreadingUnixStreamServer(str(path), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"unix:{path}", statuses
        finally:
            server.shutdown()
