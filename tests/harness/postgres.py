"""A real PostgreSQL on a Unix socket of its own, and catalogs in it."""

import atexit
import contextlib
import functools
import itertools
import os
import pathlib
import re
import shutil
import signal
import subprocess
import tempfile

import psycopg2

from harness.daemons import PATIENCE_SECONDS, wait_until


def tool(name):
    found = sorted(pathlib.Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    assert found, "PostgreSQL is missing; use tests/run cluster"
    return found[-1]


class Postgres:
    """Its locale does not sort by bytes, as most operators' do not."""

    def __init__(self, is_durable=True):
        self.folder = pathlib.Path(tempfile.mkdtemp(prefix="berth-pg-"))
        self.user = "postgres" if os.geteuid() == 0 else None
        self.options = [] if is_durable else ["-F"]
        self.names = (f"berth{i}" for i in itertools.count())
        self.process = None
        if self.user:
            shutil.chown(self.folder, self.user)
            # For a daemon in a user namespace, which has only root's group.
            self.folder.chmod(0o710)
        subprocess.run(
            [tool("initdb"), "--no-sync", "-A", "trust", "-U", "berth", "-E", "UTF8",
             "--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en", self.folder / "data"],
            user=self.user, cwd="/", check=True, capture_output=True)

    def uri(self, database):
        return f"postgresql:///{database}?host={self.folder}&user=berth"

    def sql(self, database, statement, values=()):
        with contextlib.closing(psycopg2.connect(self.uri(database))) as db:
            db.autocommit = True
            cursor = db.cursor()
            cursor.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else []

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with contextlib.suppress(psycopg2.OperationalError):
            return self.sql("postgres", "SELECT 1")

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [tool("postgres"), "-D", self.folder / "data", "-k", self.folder, "-h", "",
                 *self.options], user=self.user, cwd="/", stdout=log, stderr=log)
        wait_until(self._answers, "PostgreSQL to answer")
        return self

    def stop(self, signal_number=signal.SIGINT):
        """SIGQUIT is a crash, which the next start recovers from."""
        self.process.send_signal(signal_number)
        self.process.wait(PATIENCE_SECONDS)
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        if self.process:
            self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def new_catalog(self):
        return PostgresCatalog(self)


@functools.cache
def shared_server():
    """For tests that do nothing to the server itself."""
    server = Postgres(is_durable=False).start()
    atexit.register(server.__exit__)
    return server


class PostgresCatalog:
    """As harness.catalog.SqliteCatalog."""

    def __init__(self, server):
        self.server, self.name = server, next(server.names)
        self.uri = server.uri(self.name)
        self.arguments = ["--catalog", self.uri]
        self.erase()

    def sql(self, statement, *values):
        return self.server.sql(self.name, statement.replace("?", "%s"), values)

    @contextlib.contextmanager
    def locked(self):
        with contextlib.closing(psycopg2.connect(self.uri)) as db:
            db.cursor().execute("SELECT pg_advisory_xact_lock(oid::int, 32) FROM pg_namespace"
                                " WHERE nspname = current_schema()")
            yield

    def _run(self, program, *arguments, **options):
        return subprocess.run([tool(program), "-d", self.uri, *arguments], check=True,
                              stdout=subprocess.PIPE, **options).stdout

    def save(self):
        return self._run("pg_dump")

    def put_back(self, saved):
        self.erase()
        self._run("psql", "-q", "--single-transaction", "-v", "ON_ERROR_STOP=1", input=saved)

    def load(self, script):
        """From a script for SQLite, whose pragmas give the version."""
        stamp = ", ".join(re.findall(r"^PRAGMA \w+ = (\d+);$", script, re.MULTILINE))
        # PostgreSQL indexes no table whose rows have yet to be checked.
        script = re.sub(r"(?m)^(?=CREATE (UNIQUE )?INDEX)", "SET CONSTRAINTS ALL IMMEDIATE;",
                        script)
        self.server.sql(self.name, re.sub(r"(?m)^PRAGMA .*", "", script) + f"""
            CREATE TABLE berth_version (application_id INTEGER, version INTEGER);
            INSERT INTO berth_version VALUES ({stamp})""")

    def erase(self):
        self.server.sql("postgres", f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)")
        self.server.sql("postgres", f"CREATE DATABASE {self.name}")

    make_way_for_restore = erase
    stored_bytes = save
