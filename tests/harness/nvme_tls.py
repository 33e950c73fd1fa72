"""The TLS of an NVMe host: its keys, and a client from GnuTLS, since Python's ssl has no PSK."""

import base64
import collections
import ctypes
import errno
import hmac
import struct

from harness.nvme_commands import key_of

Psk = collections.namedtuple("Psk", "identity key")

# What Linux's tlshd offers for a key with SHA-256.
AS_LINUX = "NORMAL:-VERS-ALL:+VERS-TLS1.3:-CIPHER-ALL:+AES-128-GCM:-KX-ALL:+ECDHE-PSK"
_CLIENT, _NONBLOCK, _PSK_CREDENTIALS, _HEX, _AGAIN = 1 << 1, 1 << 3, 4, 1, -28
_RECORD_BYTES = 16384

_gnutls = ctypes.CDLL("libgnutls.so.30")
_gnutls.gnutls_strerror.restype = ctypes.c_char_p
_Transfer = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


def _derive(secret, label, context, is_old):
    """HKDF-Extract with no salt, and then HKDF-Expand-Label of RFC 8446."""
    label, context = b"tls13 " + label, context.encode()
    if is_old:
        info = struct.pack("<H", 32) + label + context
    else:
        info = struct.pack(">HB", 32, len(label)) + label + bytes([len(context)]) + context
    return hmac.digest(hmac.digest(bytes(32), secret, "sha256"), info + b"\1", "sha256")


def derive_psk(nvme, is_old=False):
    """From an attachment's `tls_key`. `is_old` does it as libnvme did before version 1.16."""
    names = f"{nvme['host_nqn']} {nvme['subsystem_nqn']}"
    retained = _derive(key_of(nvme["tls_key"], "NVMeTLSkey-1:01:"), b"HostNQN", nvme["host_nqn"],
                       is_old)
    digest = base64.b64encode(
        hmac.digest(retained, f"{names} NVMe-over-Fabrics".encode(), "sha256")).decode()
    return Psk(f"NVMe1R01 {names} {digest}",
               _derive(retained, b"nvme-tls-psk", f"01 {digest}", is_old))


class TlsError(Exception):
    pass


class _Datum(ctypes.Structure):
    _fields_ = [("data", ctypes.c_char_p), ("size", ctypes.c_uint)]


def _check(result):
    if result < 0 and result != _AGAIN:
        raise TlsError(_gnutls.gnutls_strerror(result).decode())
    return result


class Client:
    """It only converts bytes, so that a test can cut up or alter its records."""

    def __init__(self, psk, priorities=AS_LINUX):
        self._arrived, self._to_send = bytearray(), bytearray()
        self._session, self._credentials = ctypes.c_void_p(), ctypes.c_void_p()
        self._callbacks = _Transfer(self._push), _Transfer(self._pull)
        key = _Datum(psk.key.hex().encode(), 2 * len(psk.key))
        _check(_gnutls.gnutls_init(ctypes.byref(self._session), _CLIENT | _NONBLOCK))
        _check(_gnutls.gnutls_psk_allocate_client_credentials(ctypes.byref(self._credentials)))
        _check(_gnutls.gnutls_psk_set_client_credentials(
            self._credentials, psk.identity.encode(), ctypes.byref(key), _HEX))
        _check(_gnutls.gnutls_credentials_set(self._session, _PSK_CREDENTIALS, self._credentials))
        _check(_gnutls.gnutls_priority_set_direct(self._session, priorities.encode(), None))
        _gnutls.gnutls_handshake_set_timeout(self._session, 0)
        _gnutls.gnutls_transport_set_push_function(self._session, self._callbacks[0])
        _gnutls.gnutls_transport_set_pull_function(self._session, self._callbacks[1])

    def _push(self, _, data, size):
        self._to_send += ctypes.string_at(data, size)
        return size

    def _pull(self, _, into, room):
        piece = bytes(self._arrived[:room])
        del self._arrived[:room]
        ctypes.memmove(into, piece, len(piece))
        if not piece:
            _gnutls.gnutls_transport_set_errno(self._session, errno.EAGAIN)
        return len(piece) or -1

    def _take_output(self):
        output, self._to_send = bytes(self._to_send), bytearray()
        return output

    def shake_hands(self, arrived=b""):
        """Returns whether the handshake is done, and what to send."""
        self._arrived += arrived
        return _check(_gnutls.gnutls_handshake(self._session)) == 0, self._take_output()

    def encrypt(self, data):
        for start in range(0, len(data), _RECORD_BYTES):
            piece = data[start:start + _RECORD_BYTES]
            sent = _gnutls.gnutls_record_send(self._session, piece, ctypes.c_size_t(len(piece)))
            assert _check(sent) == len(piece)
        return self._take_output()

    def decrypt(self, arrived):
        self._arrived += arrived
        data, room = bytearray(), ctypes.create_string_buffer(_RECORD_BYTES)
        while True:
            count = _check(_gnutls.gnutls_record_recv(self._session, room,
                                                      ctypes.c_size_t(len(room))))
            data += ctypes.string_at(room, max(count, 0))
            if count == 0 or (count < 0 and not self._arrived):
                return data

    def close(self):
        if self._session:
            _gnutls.gnutls_deinit(self._session)
            _gnutls.gnutls_psk_free_client_credentials(self._credentials)
        self._session = None
