#include "api/rest/hosts.h"

#include <time.h>

#include "api/http/reply.h"
#include "model/nvme_access.h"

#define SELECT_HOSTS "SELECT id, created_at, cpus, name FROM hosts"

/* The transport takes one connection more than this in a path. */
enum {
    CPUS_MAX = 1024
};

static json_t *render_host(struct sql_row *row)
{
    json_int_t cpus = sql_int(row, 2);

    return json_pack("{ss ss so so}", "id", sql_text(row, 0), "name", sql_text(row, 3), "cpus",
                     cpus ? json_integer(cpus) : json_null(), "created_at",
                     render_time(sql_int(row, 1)));
}

static int reply_host(struct request *request, unsigned status)
{
    return reply_row(request, status, render_host, SELECT_HOSTS " WHERE id = $1", request->host_id);
}

/* An unregistered host of that name keeps its ID. */
static int add_host(struct request *request, const char *name, bool registered)
{
    char id[ID_SIZE];

    id_generate(id, "hst");
    return catalog_get_id(request->db, request->host_id,
                          "INSERT INTO hosts (id, name, registered, created_at)"
                          " VALUES ($1, $2, $3, $4)"
                          " ON CONFLICT (name) DO UPDATE SET registered = $3 RETURNING id",
                          SQL_TEXT(id), SQL_TEXT(name), SQL_BOOL(registered), SQL_INT(time(NULL)));
}

int hosts_find_for_attach(struct request *request, const char *name)
{
    bool is_operator = request->caller.role == ROLE_OPERATOR;
    int r = catalog_get_id(
        request->db, request->host_id,
        "SELECT id FROM hosts h WHERE (id = $1 OR name = $1) AND ($2"
        " OR EXISTS (SELECT 1 FROM host_tenants WHERE host_id = h.id AND tenant_id = $3))",
        SQL_TEXT(name), SQL_BOOL(is_operator), SQL_TEXT(request->tenant_id));

    if (r != -ENOENT)
        return r;
    if (is_operator && !id_is_valid(name, NULL))
        return add_host(request, name, false);
    return refuse(request, 404, "not_found",
                  "The host '%s' does not exist, or the operator has not allowed the tenant on it.",
                  name);
}

static int set_cpus(struct request *request, uint64_t cpus)
{
    return sql_run(request->db, "UPDATE hosts SET cpus = nullif($2, 0) WHERE id = $1",
                   SQL_TEXT(request->host_id), SQL_INT(cpus));
}

static int repeat_create(struct request *request, const char *name, uint64_t cpus)
{
    int r = catalog_has_row(request->db, "SELECT 1 FROM hosts WHERE id = $1 AND $2 IN (0, cpus)",
                            SQL_TEXT(request->host_id), SQL_INT(cpus));

    if (r == 0)
        return refuse(request, 409, "name_taken", "The host '%s' exists with other 'cpus'.", name);
    return r < 0 ? r : reply_host(request, 200);
}

int hosts_create(struct request *request)
{
    struct json_fields fields;
    const char *name = NULL;
    uint64_t cpus = 0;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    read_name(&fields, "name", JSON_REQUIRED, &name);
    json_field_count(&fields, "cpus", JSON_OPTIONAL, 1, CPUS_MAX, &cpus);
    r = http_fields_finish(request->http, &fields);
    if (r < 0)
        return r;
    r = catalog_get_id(request->db, request->host_id,
                       "SELECT id FROM hosts WHERE name = $1 AND registered", SQL_TEXT(name));
    if (r != -ENOENT)
        return r < 0 ? r : repeat_create(request, name, cpus);
    r = add_host(request, name, true);
    if (r == 0)
        r = set_cpus(request, cpus);
    return r < 0 ? r : reply_host(request, 201);
}

int hosts_update(struct request *request)
{
    struct json_fields fields;
    uint64_t cpus = 0;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    json_field_count(&fields, "cpus", JSON_OPTIONAL, 1, CPUS_MAX, &cpus);
    r = http_fields_finish(request->http, &fields);
    if (r == 0 && (cpus || json_field_is_null(&fields, "cpus")))
        r = set_cpus(request, cpus);
    return r < 0 ? r : reply_host(request, 200);
}

int hosts_list(struct request *request)
{
    return reply_page(request, render_host,
                      SELECT_HOSTS " WHERE registered AND name > $1 ORDER BY name LIMIT $2", NULL);
}

static json_t *render_allowed_host(struct sql_row *row)
{
    json_auto_t *host = render_host(row);
    json_t *access = json_loads(sql_text(row, 4), 0, NULL) ?: json_null();

    return json_object_set_new(host, "nvme_access", access) < 0 ? NULL : json_incref(host);
}

/* In the order of their IDs, which the index of a tenant's hosts has. */
int hosts_list_of_tenant(struct request *request)
{
    return reply_page(request, render_allowed_host,
                      "SELECT id, created_at, cpus, name, nvme_access, host_id"
                      " FROM host_tenants JOIN hosts ON id = host_id"
                      " WHERE tenant_id = $3 AND host_id > $1 ORDER BY host_id LIMIT $2",
                      request->tenant_id);
}

int hosts_get(struct request *request)
{
    return reply_host(request, 200);
}

int hosts_delete(struct request *request)
{
    struct sql_value id = SQL_TEXT(request->host_id);
    int r = catalog_has_row(request->db, "SELECT 1 FROM sessions WHERE host_id = $1", id);

    if (r > 0)
        return refuse(request, 409, "in_use", "The host has attachments. Detach them first.");
    if (r == 0)
        r = sql_run(request->db, "DELETE FROM hosts WHERE id = $1", id);
    return r < 0 ? r : reply_done(request);
}

/* A session is let in on the terms that it was made with. */
static int set_nvme_access(struct request *request, const struct nvme_access *wanted)
{
    struct sql_value host = SQL_TEXT(request->host_id), tenant = SQL_TEXT(request->tenant_id);
    AUTO(sql_finish) struct sql_row *row = NULL;
    AUTO(free_text) char *text = NULL;
    struct nvme_access present;
    int r = sql_get(request->db, &row,
                    "SELECT nvme_access FROM host_tenants WHERE host_id = $1 AND tenant_id = $2",
                    host, tenant);

    r = r ?: nvme_access_parse(sql_text(row, 0), &present);
    sql_finish(&row);
    if (r < 0 || nvme_access_equals(&present, wanted))
        return r;
    r = catalog_has_row(request->db,
                        "SELECT 1 FROM sessions WHERE host_id = $1 AND tenant_id = $2"
                        " AND protocol = '" NVME_PROTOCOL_NAME "'",
                        host, tenant);
    if (r > 0)
        return refuse(request, 409, "in_use",
                      "The tenant has NVMe attachments on the host. Detach them before you change "
                      "'nvme_access'.");
    r = r ?: nvme_access_format(wanted, &text);
    return r
               ?: sql_run(request->db,
                          "UPDATE host_tenants SET nvme_access = $3 WHERE host_id = $1 AND "
                          "tenant_id = $2",
                          host, tenant, SQL_TEXT(text));
}

int hosts_allow_tenant(struct request *request)
{
    struct nvme_access access;
    struct json_fields fields;
    int r = http_fields(request->http, &fields);

    if (r < 0)
        return r;
    nvme_access_read(&fields, &access);
    r = http_fields_finish(request->http, &fields);
    r = r
            ?: sql_run(request->db,
                       "INSERT INTO host_tenants (host_id, tenant_id) VALUES ($1, $2)"
                       " ON CONFLICT DO NOTHING",
                       SQL_TEXT(request->host_id), SQL_TEXT(request->tenant_id));
    if (r == 0 && json_object_get(fields.object, "nvme_access"))
        r = set_nvme_access(request, &access);
    return r < 0 ? r : reply_done(request);
}

int hosts_disallow_tenant(struct request *request)
{
    struct sql_value host = SQL_TEXT(request->host_id), tenant = SQL_TEXT(request->tenant_id);
    int r = catalog_has_row(
        request->db, "SELECT 1 FROM sessions WHERE host_id = $1 AND tenant_id = $2", host, tenant);

    if (r > 0)
        return refuse(request, 409, "in_use",
                      "The tenant has attachments on the host. Detach them first.");
    if (r == 0)
        r = sql_run(request->db, "DELETE FROM host_tenants WHERE host_id = $1 AND tenant_id = $2",
                    host, tenant);
    return r < 0 ? r : reply_done(request);
}
