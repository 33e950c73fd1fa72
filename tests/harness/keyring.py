"""The kernel's keys for NVMe over TLS. Lab only."""

import ctypes
import pathlib
import re

KEYUTILS = ctypes.CDLL("libkeyutils.so.1")
SESSION_KEYRING = -3


def tls_keys(nvme):
    """Takes that object of an attachment. Returns the identities of its session's keys, but not of
    those that the kernel is about to free."""
    keys = pathlib.Path("/proc/keys").read_text()
    found = re.findall(r"^\w+ \S+ +[1-9]\d* .* psk +(NVMe1R01 \S+ \S+ \S+): \d+$", keys, re.M)
    return [identity for identity in found if nvme["subsystem_nqn"] in identity]
