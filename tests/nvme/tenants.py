"""What these tests ask of the API about a tenant."""

OWN_NQN = "nqn.2014-08.org.example:web1"
KEYS = ("sessions", "queue_pairs", "memory_regions", "pinned_bytes")
NOTHING = dict.fromkeys(KEYS, 0)


def admit_by_address(service, host="h1", **access):
    service.tenant("acme")
    service.operator.expect(204, "PUT", f"/v1/hosts/{host}/tenants/acme",
                            {"nvme_access": {"addresses": ["127.0.0.1"]} | access})


def usage(service, tenant="acme"):
    return service.tenant(tenant).get(f"/v1/tenants/{tenant}/usage")


def used(service, tenant="acme"):
    return {key: amount for key, amount in usage(service, tenant).items() if key in KEYS}


def set_quota(service, **quota):
    service.tenant("acme")
    service.operator.expect(200, "PATCH", "/v1/tenants/acme", {"quota": quota})
