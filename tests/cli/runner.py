"""Runs berthctl as a user would, but never with the caller's own Berth settings."""

import json
import os
import pathlib
import signal
import subprocess

from cli.tables import rows
from harness.daemons import PATIENCE_SECONDS, program, reserve_port, wait_until

FAILED, USAGE, NOT_FOUND, CONFLICT, REFUSED, UNREACHABLE = range(1, 7)


def address_of(holder):
    return "%s:%d" % holder.getsockname()


class Berthctl:
    """Keyword arguments are variables of the environment; None removes one."""

    def __init__(self, api, command=None, **variables):
        self.command = command or [program("berthctl")]
        self.api, self.variables = api, variables

    def using(self, **variables):
        return Berthctl(self.api, self.command, **{**self.variables, **variables})

    def holding(self, token):
        return self.using(BERTH_TOKEN_FILE=None, BERTH_TOKEN=token)

    def start(self, *arguments, **options):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("BERTH_")}
        variables = {**inherited, "BERTH_API": self.api, "BERTH_CONFIG": os.devnull,
                     "LC_ALL": "C.UTF-8", **self.variables}
        environment = {k: str(v) for k, v in variables.items() if v is not None}
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
                   "stderr": subprocess.PIPE, **options}
        return subprocess.Popen([*self.command, *arguments], env=environment, encoding="utf-8",
                                **options)

    def run(self, *arguments, status=0, **options):
        return finish(self.start(*arguments, **options), status)

    def __call__(self, *arguments):
        return self.run(*arguments).stdout

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def names(self, *arguments):
        return sorted(row["NAME"] for row in rows(self(*arguments)))

    def fails(self, status, *arguments):
        """Returns the message."""
        result = self.run(*arguments, status=status)
        assert result.stdout == ""
        assert "Sanitizer" not in result.stderr
        return result.stderr


def finish(process, status):
    try:
        stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
    finally:
        process.kill()
    assert process.returncode == status, stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


class Dev:
    """`berthctl dev` on a port of its own. The output goes to files beside the directory."""

    def __init__(self, directory, scratch, *arguments, **options):
        self.directory = directory
        self.port = reserve_port()
        self.address = address_of(self.port)
        self.stdout, self.stderr = scratch / "dev.out", scratch / "dev.err"
        self.ctl = Berthctl(f"http://{self.address}", BERTH_TOKEN_FILE=directory / "admin.token")
        with self.stdout.open("w") as stdout, self.stderr.open("w") as stderr:
            self.process = self.ctl.start("dev", "--dir", directory, "--api", self.address,
                                          *arguments, stdout=stdout, stderr=stderr, **options)

    def wait_until_ready(self):
        wait_until(lambda: self.process.poll() is not None or self.stdout.read_text(), "dev")
        assert self.process.poll() is None, self.stderr.read_text()
        return self

    def daemons(self):
        pid = self.process.pid
        children = pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return {pathlib.Path(f"/proc/{child}/comm").read_text().strip(): int(child)
                for child in children}

    def stop(self, number=signal.SIGTERM, status=0):
        self.process.send_signal(number)
        self.expect_exit(status)

    def expect_exit(self, status):
        assert self.process.wait(PATIENCE_SECONDS) == status, self.stderr.read_text()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        with self.port:
            try:
                if not failure and self.process.poll() is None:
                    self.stop()
            finally:
                self.process.kill()
                self.process.wait()
