"""The noisy tenant's calls. Its threads draw from the same few names, and so race each other."""

from api.flood import large_labels
from harness.noise.space import any_name, any_size, family_of, spread

MIB = 1 << 20
# What docs/api.md gives for a well-formed call that has lost a race or met a bound.
REFUSALS = {
    404: {"not_found"},
    409: {"attachment_differs", "in_use", "limit_reached", "name_taken", "operation_in_progress",
          "writer_conflict"},
    422: {"size_unsupported"},
    503: {"node_busy"},
    507: {"no_space"},
}
READS = ("", "/usage", "/capacity", "/activity", "/metering", "/sessions", "/hosts", "/tokens")


class Refused(Exception):
    pass


class Actor:
    """One of the tenant's threads."""

    def __init__(self, tenant, dice):
        self.tenant, self.dice = tenant, dice

    def call(self, method, path, body=None):
        """Repeats it at once while it is over the rate limit."""
        client, route = self.tenant.client, self.tenant.route + path
        while (response := client.request(method, route, body)).status == 429:
            self.tenant.refusals[response.body["code"]] += 1
        if response.status < 400:
            return response
        code = response.body["code"]
        assert code in REFUSALS.get(response.status, ()), f"{method} {path} {body}: {response.body}"
        raise Refused(code)

    def count(self, kind, has_succeeded=True):
        self.tenant.successes[kind] += has_succeeded

    def get(self, collection):
        return self.call("GET", f"/{collection}/{any_name(self.dice)}").body

    def any_collection(self):
        return self.dice.choice(["volumes", "volumes", "snapshots"])


class Calls(Actor):
    KINDS = ["create thin", "create thick", "create tiny", "create huge", "snapshot", "clone",
             "rollback", "grow", "move", "relabel", "set QoS", "read audit", "list", "read",
             "token", "attach", "detach", "delete"]

    def act(self):
        weights = {self.create: 8, self.snapshot: 4, self.clone: 3, self.roll_back: 4, self.grow: 2,
                   self.move: 2, self.cancel_move: 1, self.relabel: 1, self.set_qos: 1,
                   self.read_audit: 1, self.list: 1, self.read: 1, self.make_token: 1,
                   self.attach: 1, self.detach: 2, self.delete: 5}
        self.dice.choices(list(weights), weights.values())[0]()

    def new_volume(self, name):
        return {"name": name, "pool": self.dice.choice([self.tenant.pools[0], *self.tenant.pools]),
                "thick": family_of(name) == "small" and self.dice.random() < 0.4}

    def create(self):
        name = any_name(self.dice)
        fields = self.new_volume(name) | {"size_bytes": any_size(self.dice, name),
                                          "block_bytes": self.dice.choice([512, 4096])}
        if self.call("POST", "/volumes", fields).status == 201:
            self.count("create thick" if fields["thick"] else "create thin")
            self.count("create tiny", fields["size_bytes"] < MIB)
            self.count("create huge", fields["size_bytes"] >= 1 << 40)

    def snapshot(self):
        volume = any_name(self.dice)
        fields = {"name": any_name(self.dice, family_of(volume))}
        made = self.call("POST", f"/volumes/{volume}/snapshots", fields)
        self.count("snapshot", made.status == 201 and made.body["state"] == "available")

    def clone(self):
        source = any_name(self.dice)
        fields = self.new_volume(any_name(self.dice, family_of(source)))
        fields["source"] = {self.dice.choice(["volume", "snapshot"]): source}
        made = self.call("POST", "/volumes", fields)
        self.count("clone", made.status == 201 and made.body["state"] == "available")

    def roll_back(self):
        snapshot = self.get("snapshots")
        volume = self.call("POST", f"/volumes/{snapshot['volume_id']}/rollback",
                           {"snapshot": snapshot["id"]}).body
        self.count("rollback", volume["state"] == "available" and not volume["last_failure"])

    def grow(self):
        old = self.get("volumes")
        size = any_size(self.dice, old["name"], old["size_bytes"])
        new = self.call("PATCH", f"/volumes/{old['id']}", {"size_bytes": size}).body
        self.count("grow", new["size_bytes"] > old["size_bytes"])

    def move(self):
        """It counts once a list shows that it has arrived."""
        collection = self.any_collection()
        old = self.get(collection)
        pool = self.dice.choice([pool for pool in self.tenant.pools if pool != old["pool"]])
        self.call("POST", f"/{collection}/{old['id']}/move", {"pool": pool})
        self.tenant.moves[old["id"]] = pool

    def cancel_move(self):
        self.call("DELETE", f"/{self.any_collection()}/{any_name(self.dice)}/move")

    def relabel(self):
        self.call("PATCH", f"/{self.any_collection()}/{any_name(self.dice)}",
                  large_labels(self.dice.randrange(1000), self.dice.randint(1, 7)))
        self.count("relabel")

    def set_qos(self):
        qos = self.dice.choice([
            None, {"weight": spread(self.dice, 1, 10_000, 1)},
            {"iops": {"limit": spread(self.dice, 100, 10_000_000, 1)}},
            {"bytes_per_second": {"limit": spread(self.dice, 8 * MIB, 1 << 40, 1)}}])
        self.call("PATCH", f"/volumes/{any_name(self.dice)}", {"qos": qos})
        self.count("set QoS")

    def read_audit(self):
        self.call("GET", "/audit?page_size=1000")
        self.count("read audit")

    def list(self):
        """It also shows whether work has failed in the background."""
        for item in self.call("GET", f"/{self.any_collection()}?page_size=1000").body["items"]:
            assert item["health"] in ("ok", "pool_full", "stalled"), item
            assert item["last_failure"] in (None, "move_cancelled", "move_failed", "no_space",
                                            "size_unsupported"), item
            if self.tenant.moves.get(item["id"]) == item["pool"]:
                self.count("move", bool(self.tenant.moves.pop(item["id"], None)))
        self.count("list")

    def read(self):
        volume = f"/volumes/{any_name(self.dice)}"
        self.call("GET", self.dice.choice([*READS, f"{volume}/usage", f"{volume}/attachments"]))
        self.count("read")

    def make_token(self):
        token = self.call("POST", "/tokens", {"role": "reader"}).body
        self.call("DELETE", f"/tokens/{token['id']}")
        self.count("token")

    def attach(self):
        """No client uses these."""
        fields = {"protocol": "nbd", "mode": self.dice.choice(["ro", "rw", "migration"]),
                  "host": self.dice.choice(["h1", "h2", "h3"])}
        made = self.call("POST", f"/volumes/{any_name(self.dice)}/attachments", fields)
        self.count("attach", made.status == 201)

    def detach(self):
        """Often beneath a client's IO."""
        volume = self.get("volumes")
        self.call("DELETE", f"/volumes/{volume['id']}/attachments")
        self.count("detach", bool(volume["attachments"]))

    def delete(self):
        collection = self.any_collection()
        self.call("DELETE", f"/{collection}/{self.get(collection)['id']}")
        self.count("delete")
