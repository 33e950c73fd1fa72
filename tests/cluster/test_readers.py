"""The read-only connections to PostgreSQL follow what happens to the one that writes."""

import pytest

from api.cloud import TENANT
from harness.daemons import wait_until
from harness.postgres import shared_server
from harness.service import Service


@pytest.fixture
def service(folder):
    with Service(folder, folder / "pool", (), [], catalog=shared_server().new_catalog()) as service:
        service.tenant("acme")
        yield service


def backends(service, writes):
    """Only a connection that writes holds an advisory lock."""
    return {pid for pid, in service.sql(
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        " AND application_name = 'berth'"
        " AND (pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')) = ?", writes)}


def cut_writer(service):
    [writer] = backends(service, writes=True)
    service.sql("SELECT pg_terminate_backend(?)", writer)
    return writer


def test_reads_stop_while_the_database_is_no_primary(service):
    catalog, operator = service.api.catalog, service.operator
    alter = f"ALTER DATABASE {catalog.name} SET default_transaction_read_only ="
    catalog.server.sql("postgres", f"{alter} on")
    cut_writer(service)
    wait_until(lambda: operator.request("GET", TENANT).status == 503, "reads to stop")
    operator.refused(503, "catalog_unavailable", "GET", "/readyz")

    catalog.server.sql("postgres", f"{alter} off")
    wait_until(lambda: operator.request("GET", TENANT).status == 200, "reads to go on")


@pytest.mark.long_tail
def test_reads_go_on_after_the_writer_has_given_up_waiting_for_the_lock(service):
    with service.api.catalog.locked():
        wait_until(lambda: "lock timeout" in service.api.log(), "the writer to give up")
        assert service.operator.get(TENANT)["name"] == "acme"


def test_readers_leave_their_connections_once_the_writer_has_a_new_one(service):
    old_readers = backends(service, writes=False)
    old_writer = cut_writer(service)
    wait_until(lambda: backends(service, writes=True) - {old_writer}, "the writer to reconnect")
    service.operator.create("/v1/hosts", name="one")
    wait_until(lambda: backends(service, writes=False) - old_readers, "a reader to reconnect")
