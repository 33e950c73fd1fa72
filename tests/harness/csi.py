"""berth-csi, and a client for it on gRPC's own Python library."""

import functools
import os

# The tests start programs while gRPC's threads run, and those programs do not use gRPC.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

import grpc  # noqa: E402
import pytest  # noqa: E402
from google.protobuf import descriptor_pb2, message_factory  # noqa: E402

from harness.daemons import PATIENCE_SECONDS, Daemon, program  # noqa: E402

IDENTITY = ("GetPluginInfo", "GetPluginCapabilities", "Probe")
SHARED_RESPONSES = {
    "CreateVolume": "Volume", "ControllerGetVolume": "Volume", "CreateSnapshot": "Snapshot",
    "GetSnapshot": "Snapshot", "GetPluginCapabilities": "Capabilities",
    "ControllerGetCapabilities": "Capabilities", "NodeGetCapabilities": "Capabilities"}


@functools.cache
def messages():
    files = descriptor_pb2.FileDescriptorSet.FromString(
        program("../tests/csi.descriptors").read_bytes())
    return message_factory.GetMessages(files.file)


def message_type(name):
    return messages().get(f"csi.{name}", messages()["csi.Empty"])


def make_request(method, fields):
    """A map is given as a dict."""
    kind = message_type(f"{method}Request")

    def convert(name, value):
        inner = kind.DESCRIPTOR.fields_by_name[name].message_type
        if inner and inner.name == "Pair":
            return [{"key": key, "value": text} for key, text in value.items()]
        return value
    return kind(**{name: convert(name, value) for name, value in fields.items()})


def as_dict(pairs):
    return {pair.key: pair.value for pair in pairs}


def filesystem(fs_type="", mode="SINGLE_NODE_WRITER", flags=()):
    return {"mount": {"fs_type": fs_type, "mount_flags": flags}, "access_mode": {"mode": mode}}


def block(mode="SINGLE_NODE_WRITER"):
    return {"block": {}, "access_mode": {"mode": mode}}


def write_token(service, name, token):
    (service.folder / f"{name}.token").write_text(token + "\n")
    return service.folder / f"{name}.token"


def host_token(service, host):
    return write_token(service, host, service.operator.create(f"/v1/hosts/{host}/tokens")["token"])


def tenant_token(service, tenant="acme"):
    return write_token(service, tenant, service.tenant(tenant).token)


class Plugin(Daemon):
    """plugin.Method(field=…) makes a call twice, and both must succeed with the same answer."""

    def __init__(self, service, name, token_file, *arguments, api=None):
        self.socket = service.folder / f"{name}.sock"
        super().__init__("berth-csi", service.folder, f"unix:{self.socket}", [
            "--endpoint", f"unix://{self.socket}", "--api", api or service.api.address,
            "--token-file", token_file, "--log-level", "debug", *arguments])
        self.log_path = service.folder / f"{name}.log"
        self.channel = None

    def start(self):
        super().start()
        # A new one, since gRPC waits before it connects again.
        self.channel = grpc.insecure_channel(self.address, [("grpc.use_local_subchannel_pool", 1)])
        self.once("Probe")
        return self

    def kill(self):
        super().kill()
        if self.channel:
            self.channel.close()

    def stub(self, method):
        service = ("Identity" if method in IDENTITY
                   else "Node" if method.startswith("Node") else "Controller")
        response = message_type(f"{SHARED_RESPONSES.get(method, method)}Response")
        return self.channel.unary_unary(
            f"/csi.v1.{service}/{method}", lambda request: request.SerializeToString(),
            response.FromString)

    def begin(self, method, **fields):
        """Returns a future."""
        return self.stub(method).future(make_request(method, fields), timeout=PATIENCE_SECONDS)

    def once(self, method, **fields):
        return self.begin(method, **fields).result()

    def twice(self, method, **fields):
        response = self.once(method, **fields)
        assert self.once(method, **fields) == response
        return response

    def __getattr__(self, method):
        if not method[0].isupper():
            raise AttributeError(method)
        return functools.partial(self.twice, method)

    def refuses(self, code, method, **fields):
        """Returns the message."""
        with pytest.raises(grpc.RpcError) as caught:
            self.once(method, **fields)
        assert caught.value.code().name == code, caught.value.details()
        return caught.value.details()

    def survives(self, crasher, step, method, **fields):
        """Kills it at that step of a call. Returns whether the call has so many, and the answer to
        its repeat."""
        crasher.swap(step)
        call = self.begin(method, **fields)
        call.exception()
        if crasher.swap(0) > 0:
            return False, call.result()
        # The step may have been one of mkfs, which then dies with it, as in a container.
        self.kill()
        self.start()
        return True, self.once(method, **fields)


def controller(service, *arguments, **options):
    return Plugin(service, "controller", tenant_token(service), "--tenant", "acme", *arguments,
                  **options)
