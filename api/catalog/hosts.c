#include "api/catalog/hosts.h"

static const struct table table = {"hosts", "h", .type = &host_type};
static const struct table of_tenant = {
    "hosts", "h", &host_type, .joins = "JOIN host_tenants p ON p.host_id = h.id",
    .derived = (const struct field_sql[]){{"nvme_access", "p.nvme_access"}, {0}}};

const struct paged_list host_list = {&table, "h.name", "registered"};

/* In the order of their IDs, which the index of a tenant's hosts has. */
const struct paged_list host_list_of_tenant = {&of_tenant, "p.host_id", "p.tenant_id = $3"};

int hosts_load(struct sql_db *db, const char *name, struct host *host)
{
    return table_load(db, &table, host, "WHERE id = $1 OR name = $1", SQL_TEXT(name));
}

int hosts_insert(struct sql_db *db, const struct host *host)
{
    return table_insert(db, &table, host);
}

int hosts_update(struct sql_db *db, const struct host *old, const struct host *new)
{
    return table_update(db, &table, old, new);
}

int hosts_register(struct sql_db *db, const char *id)
{
    return sql_run(db, "UPDATE hosts SET registered = TRUE WHERE id = $1", SQL_TEXT(id));
}

int hosts_remove(struct sql_db *db, const char *id)
{
    return sql_run(db, "DELETE FROM hosts WHERE id = $1", SQL_TEXT(id));
}

int hosts_remove_if_unused(struct sql_db *db, const char *id)
{
    return sql_run(db,
                   "DELETE FROM hosts WHERE id = $1 AND NOT registered"
                   " AND NOT EXISTS (SELECT 1 FROM sessions WHERE host_id = $1)",
                   SQL_TEXT(id));
}

#define OF_PAIR " WHERE host_id = $1 AND tenant_id = $2"

int hosts_allows(struct sql_db *db, const char *id, const char *tenant_id)
{
    return catalog_has_row(db, "SELECT 1 FROM host_tenants" OF_PAIR, SQL_TEXT(id),
                           SQL_TEXT(tenant_id));
}

int hosts_allow(struct sql_db *db, const char *id, const char *tenant_id)
{
    return sql_run(
        db, "INSERT INTO host_tenants (host_id, tenant_id) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        SQL_TEXT(id), SQL_TEXT(tenant_id));
}

int hosts_disallow(struct sql_db *db, const char *id, const char *tenant_id)
{
    return sql_run(db, "DELETE FROM host_tenants" OF_PAIR, SQL_TEXT(id), SQL_TEXT(tenant_id));
}

int hosts_load_nvme_access(struct sql_db *db, const char *id, const char *tenant_id,
                           char text[NVME_ACCESS_TEXT_SIZE])
{
    return sql_select(db, SQL_TARGETS(INTO_TEXT(text, NVME_ACCESS_TEXT_SIZE)),
                      "SELECT (SELECT nvme_access FROM host_tenants" OF_PAIR ")", SQL_TEXT(id),
                      SQL_TEXT(tenant_id));
}

int hosts_store_nvme_access(struct sql_db *db, const char *id, const char *tenant_id,
                            const char *text)
{
    return sql_run(db, "UPDATE host_tenants SET nvme_access = $3" OF_PAIR, SQL_TEXT(id),
                   SQL_TEXT(tenant_id), SQL_TEXT_IF_ANY(text));
}

// clang-format off
/* A node knows a host only from the messages of its sessions. */
int hosts_adopt(struct sql_db *db, const struct adoption *adoption)
{
    return adoption_run(db, adoption, LIST(
        "INSERT INTO hosts (id, name, registered, created_at) SELECT " MESSAGE_ABOUT("host_id") ", "
        MESSAGE_ABOUT("host") ", TRUE, " AS_NUMBER(MESSAGE_ABOUT("created_at"))
        " FROM node_objects WHERE kind = 'ses' AND " MESSAGE_ABOUT("host") " IS NOT NULL"
        " ON CONFLICT DO NOTHING"));
}

int hosts_adopt_tenants(struct sql_db *db, const struct adoption *adoption)
{
    static const char *const steps[] = {
        "UPDATE hosts SET registered = TRUE WHERE id IN (SELECT host_id FROM sessions)",
        ("INSERT INTO host_tenants (host_id, tenant_id) SELECT host_id, tenant_id FROM sessions"
         " WHERE host_id IS NOT NULL AND state = 'active' ON CONFLICT DO NOTHING"),
        ("UPDATE host_tenants SET nvme_access = " MESSAGE("nvme_access")
         " FROM node_objects o JOIN sessions s ON s.id = o.id"
         " WHERE " MESSAGE("nvme_host") " IS NOT NULL"
         " AND s.host_id = host_tenants.host_id AND s.tenant_id = host_tenants.tenant_id"),
        NULL,
    };

    return adoption_run(db, adoption, steps);
}
// clang-format on
