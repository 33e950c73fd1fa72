"""A machine for `berthctl doctor`, whose /sys is made up."""

import json

from cli.packaged import as_packaged

LINK_LOCAL, UNSET = "fe80:0000:0000:0000:0000:0000:0000:0002", ":".join(["0000"] * 8)
IPV4 = "0000:0000:0000:0000:0000:ffff:c000:0201"


class Machine:
    def __init__(self, folder):
        self.folder, self.ctl = folder, as_packaged(folder)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(f"{text}\n")

    def add_port(self, gids, state="4: ACTIVE", mtu=9000, number=0):
        """Without an MTU, it is InfiniBand."""
        port = f"sys/class/infiniband/card{number}/ports/1"
        self.write(f"{port}/link_layer", "Ethernet" if mtu else "InfiniBand")
        self.write(f"{port}/state", state)
        for index, gid in enumerate([*gids, UNSET]):
            self.write(f"{port}/gids/{index}", gid)
            if mtu and gid != UNSET:
                self.write(f"{port}/gid_attrs/ndevs/{index}", f"eth{number}")
        self.write(f"sys/class/net/eth{number}/mtu", mtu)

    def configure(self, pool=None, rdma="192.0.2.1", more=""):
        self.write("etc/blockd.conf", f"state_dir = a\ncontrol = b\nrdma = {rdma},keys=plain\n"
                                      f"pool = default={pool or self.folder},cache=writeback\n"
                                      + more)

    def examine(self, role, status):
        """Returns the worst finding of each check."""
        findings = json.loads(self.ctl.run("doctor", role, "--config-dir", self.folder / "etc",
                                           "--json", status=status).stdout)["findings"]
        assert all((each["result"] == "ok") == (each["fix"] is None) for each in findings)
        findings.sort(key=lambda each: ["ok", "warning", "failure"].index(each["result"]))
        return {each["check"]: "{result}: {detail}; {fix}".format(**each) for each in findings}
