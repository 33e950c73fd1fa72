"""PostgreSQL behind a proxy that ends TLS, as pgbouncer and cloud databases have."""

import contextlib
import select
import socket
import ssl
import threading

from harness import certificates
from harness.daemons import Api
from harness.postgres import shared_server

READY = b"Z\0\0\0\5"


def relay(client, server, context):
    """It sends each answer at once, and so in TLS records of 16 KiB. PostgreSQL's own have 8."""
    client.recv(8)
    client.sendall(b"S")
    with contextlib.suppress(OSError), context.wrap_socket(client, server_side=True) as secure:
        answer = b""
        while True:
            if secure.pending() or secure in select.select([secure, server], [], [])[0]:
                if not (request := secure.recv(1 << 16)):
                    return
                server.sendall(request)
            elif not (more := server.recv(1 << 16)):
                return
            elif (answer := answer + more)[-6:-1] == READY:
                secure.sendall(answer)
                answer = b""


def serve_client(client, socket_path, context):
    with contextlib.suppress(OSError), client, socket.socket(socket.AF_UNIX) as server:
        server.connect(str(socket_path))
        relay(client, server, context)


def serve(listener, socket_path, context):
    with contextlib.suppress(OSError):
        while True:
            threading.Thread(target=serve_client, daemon=True,
                             args=(listener.accept()[0], socket_path, context)).start()


def test_answers_of_every_size_arrive_with_the_manuals_uri(folder):
    catalog = shared_server().new_catalog()
    chain, key = certificates.make(folder, "db")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain, key)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True, args=(
            listener, catalog.server.folder / ".s.PGSQL.5432", context)).start()
        catalog.arguments = ["--catalog", (
            f"postgresql://berth@127.0.0.1:{listener.getsockname()[1]}/{catalog.name}"
            f"?sslmode=verify-full&sslrootcert={chain}")]
        with Api(folder, None, catalog=catalog) as api:
            operator = api.operator()
            for number in range(40):
                labels = {key: "x" * 250 for key in "abcdef"}
                operator.create("/v1/tenants", name=f"t{number}", labels=labels)
                assert len(operator.items("/v1/tenants")) == number + 1
