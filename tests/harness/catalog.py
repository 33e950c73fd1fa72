"""A berth-api's catalog, behind its back. With BERTH_CATALOG=postgresql, all are in PostgreSQL."""

import contextlib
import importlib
import os
import sqlite3


class SqliteCatalog:
    arguments = []

    def __init__(self, state_dir):
        self.path = state_dir / "catalog.db"

    def _connect(self):
        return contextlib.closing(sqlite3.connect(self.path, timeout=60))

    def sql(self, statement, *values):
        with self._connect() as db, db:
            return db.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def locked(self):
        """Keeps all other writers waiting."""
        with self._connect() as db:
            db.execute("BEGIN IMMEDIATE")
            yield

    def save(self):
        copy = sqlite3.connect(":memory:")
        with self._connect() as db:
            db.backup(copy)
        return copy

    def put_back(self, saved):
        with self._connect() as db:
            saved.backup(db)

    def load(self, script):
        with self._connect() as db:
            db.executescript(script)

    def erase(self):
        self.path.unlink()

    def make_way_for_restore(self):
        """A restore moves the file aside by itself."""

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.path.parent.glob("catalog.db*"))


def new_catalog(state_dir):
    if os.environ.get("BERTH_CATALOG") == "postgresql":
        # Only the cluster suite installs its client library.
        return importlib.import_module("harness.postgres").shared_server().new_catalog()
    return SqliteCatalog(state_dir)
