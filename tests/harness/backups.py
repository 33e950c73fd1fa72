"""Backing up a service, and bringing it back."""

import subprocess

from harness.daemons import program


def back_up(service):
    file = service.folder / "backup"
    file.write_bytes(service.operator.expect(200, "POST", "/v1/backups"))
    return file


def restore(daemon, file, *arguments):
    return subprocess.run(
        [program(daemon.name), "--state-dir", daemon.state_dir, "--restore", file, *arguments],
        capture_output=True, text=True)


def restore_catalog(service, file):
    service.api.stop()
    service.api.catalog.make_way_for_restore()
    assert restore(service.api, file, *service.api.catalog.arguments).returncode == 0
    service.api.start()


def adopt(service, **fields):
    return service.operator.expect(200, "POST", "/v1/adoptions", {"keep_tokens": True} | fields)
