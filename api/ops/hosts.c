#include "api/ops/hosts.h"

#include "api/catalog/hosts.h"
#include "api/catalog/sessions.h"

int host_create(struct op *op, const struct host *wanted, char id[ID_SIZE])
{
    struct host found, registered = *wanted;
    int r = hosts_load(op->db, wanted->name, &found);

    if (r == -ENOENT) {
        memcpy(id, wanted->id, ID_SIZE);
        return hosts_insert(op->db, wanted) ?: 1;
    }
    if (r < 0)
        return r;
    memcpy(id, found.id, ID_SIZE);
    if (found.registered && wanted->cpus && wanted->cpus != found.cpus)
        return refuse(op, "name_taken", "The host '%s' exists with other 'cpus'.", found.name);
    /* An unregistered host of that name may have sessions, so it keeps its ID. */
    TEXT_SET(registered.id, found.id);
    registered.created_at = found.created_at;
    return found.registered ? 0 : hosts_update(op->db, &found, &registered) ?: 1;
}

int host_delete(struct op *op, const char *id)
{
    int r = sessions_exist_on_host(op->db, id, NULL, 0);

    if (r > 0)
        return refuse(op, "in_use", "The host has attachments. Detach them first.");
    return r ?: hosts_remove(op->db, id);
}

int host_record_abilities(struct op *op, const char *id, const struct abilities *abilities,
                          const char *peer)
{
    union endpoint endpoint;
    struct host old;
    int r = hosts_load(op->db, id, &old);

    if (r < 0)
        return r;
    struct host new = old;
    *new.reported_from = '\0';
    if (endpoint_parse(peer, 0, &endpoint) == 0)
        endpoint_format_host(new.reported_from, &endpoint);
    r = abilities_format(abilities, new.abilities) ?: hosts_update(op->db, &old, &new);
    return r ?: !text_equals(old.abilities, new.abilities);
}

/* A node admits a session on the terms that it was made with, so they cannot change under it. */
static int set_nvme_access(struct op *op, const char *id, const char *tenant_id,
                           const struct nvme_access *wanted)
{
    AUTO(free_text) char *text = NULL;
    char stored[NVME_ACCESS_TEXT_SIZE];
    struct nvme_access present;
    int r = hosts_load_nvme_access(op->db, id, tenant_id, stored)
                ?: nvme_access_parse(stored, &present);

    if (r != 0 || nvme_access_equals(&present, wanted))
        return r;
    r = sessions_exist_on_host(op->db, id, tenant_id, PROTOCOL_IS_NVME);
    if (r > 0)
        return refuse(op, "in_use",
                      "The tenant has NVMe attachments on the host. Detach them before you change "
                      "'nvme_access'.");
    r = r ?: nvme_access_format(wanted, &text);
    return r ?: hosts_store_nvme_access(op->db, id, tenant_id, text ?: "");
}

int host_allow_tenant(struct op *op, const char *id, const char *tenant_id,
                      const struct nvme_access *access)
{
    return hosts_allow(op->db, id, tenant_id)
               ?: access ? set_nvme_access(op, id, tenant_id, access)
                         : 0;
}

int host_disallow_tenant(struct op *op, const char *id, const char *tenant_id)
{
    int r = sessions_exist_on_host(op->db, id, tenant_id, 0);

    if (r > 0)
        return refuse(op, "in_use", "The tenant has attachments on the host. Detach them first.");
    return r ?: hosts_disallow(op->db, id, tenant_id);
}
