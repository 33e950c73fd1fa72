#include "api/http/auth.h"

#include <string.h>
#include <strings.h>
#include <time.h>

#include "api/catalog/run_time.h"
#include "auth/token.h"

#define BEARER "Bearer "

static const struct {
    enum role role;
    const char *name;
} roles_by_name[] = {{ROLE_OPERATOR, "operator"}, {ROLE_ADMIN, "admin"},     {ROLE_HOST, "host"},
                     {ROLE_READER, "reader"},     {ROLE_MONITOR, "monitor"}, {ROLE_JOIN, "join"}};

const char *role_name(enum role role)
{
    for (size_t i = 0; i < ARRAY_COUNT(roles_by_name); i++) {
        if (roles_by_name[i].role == role)
            return roles_by_name[i].name;
    }
    return "unknown";
}

/* An unknown name gives no role, and so no access. */
static enum role role_from_name(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(roles_by_name); i++) {
        if (strcmp(roles_by_name[i].name, name) == 0)
            return roles_by_name[i].role;
    }
    return 0;
}

/* A token ends with its run time, if that comes first. */
static int find_caller(struct sql_db *db, const char *token, struct caller *caller)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    char hash[TOKEN_HASH_SIZE];
    int r = token_hash(hash, token);

    if (r == 0)
        r = sql_get(
            db, &row,
            "SELECT role, k.id, tenant_id, host_id, expires_at, requests_per_second,"
            " state <> 'active', NOT is_from_file AND (SELECT outdated FROM catalog),"
            " expires_run_us FROM tokens k LEFT JOIN tenants t ON t.id = tenant_id WHERE hash = $1",
            SQL_TEXT(hash));
    if (r < 0)
        return r;
    caller->role = role_from_name(sql_text(row, 0));
    sql_copy_text(row, 1, caller->token_id, ID_SIZE);
    sql_copy_text(row, 2, caller->tenant_id, ID_SIZE);
    sql_copy_text(row, 3, caller->host_id, ID_SIZE);
    caller->expires_at = sql_int(row, 4);
    if (caller->expires_at)
        caller->expires_at =
            MIN(caller->expires_at, time(NULL) + (sql_int(row, 8) - run_time_us()) / US_PER_SECOND);
    caller->requests_per_second = sql_int(row, 5);
    caller->is_suspended = sql_bool(row, 6);
    caller->may_be_revoked = sql_bool(row, 7);
    return 0;
}

int access_authenticate(struct request *request)
{
    const char *header = request->http->authorization;

    if (!header || strncasecmp(header, BEARER, strlen(BEARER)) != 0)
        return refuse(request, 401, "unauthenticated",
                      "Send a token in the header 'Authorization: Bearer TOKEN'.");
    header += strlen(BEARER);
    int r = find_caller(request->db, header + strspn(header, " "), &request->caller);
    if (r == -EINVAL || r == -ENOENT)
        return refuse(request, 401, "unauthenticated", "The token is wrong or has been revoked.");
    if (r == 0 && request->caller.expires_at && request->caller.expires_at <= time(NULL))
        return refuse(request, 401, "unauthenticated", "The token has expired.");
    /* The metrics have to say that the catalog is outdated. */
    if (r == 0 && request->caller.may_be_revoked && request->caller.role != ROLE_MONITOR)
        return node_require_lineage(&request->visit, LINEAGE_OUTDATED);
    return r;
}

int access_authorize(struct request *request, unsigned roles, bool needs_active_tenant)
{
    if (!(request->caller.role & roles))
        return refuse(request, 403, "forbidden", "A token with the role '%s' may not do this.",
                      role_name(request->caller.role));
    if (needs_active_tenant && request->caller.is_suspended)
        return refuse(
            request, 403, "tenant_suspended",
            "The operator has suspended the tenant. It may only read, detach and revoke.");
    return 0;
}

/* A host sees the tenants that may attach to it. */
static int find_tenant(struct request *request, const char *name)
{
    const struct caller *caller = &request->caller;

    return catalog_get_id(
        request->db, request->tenant_id,
        "SELECT id FROM tenants t WHERE (id = $1 OR name = $1) AND ($2 OR id = $3"
        " OR EXISTS (SELECT 1 FROM host_tenants WHERE host_id = $4 AND tenant_id = t.id))",
        SQL_TEXT(name), SQL_BOOL(caller->role == ROLE_OPERATOR), SQL_TEXT(caller->tenant_id),
        SQL_TEXT(caller->host_id));
}

static int find_host(struct request *request, const char *name)
{
    return catalog_get_id(
        request->db, request->host_id,
        "SELECT id FROM hosts WHERE (id = $1 OR name = $1) AND registered AND ($2 OR id = $3)",
        SQL_TEXT(name), SQL_BOOL(request->caller.role == ROLE_OPERATOR),
        SQL_TEXT(request->caller.host_id));
}

/* A host sees the volumes that are attached to it. */
int access_find_stored(struct request *request, const char *kind, const char *name,
                       char id[ID_SIZE])
{
    return catalog_get_id(
        request->db, id,
        "SELECT id FROM volumes v WHERE id = coalesce("
        " (SELECT id FROM volumes WHERE tenant_id = $2 AND kind = $4 AND name = $1), $1)"
        " AND tenant_id = $2 AND kind = $4 AND name IS NOT NULL AND ($3 IS NULL"
        " OR EXISTS (SELECT 1 FROM attachments WHERE volume_id = v.id AND host_id = $3))",
        SQL_TEXT(name), SQL_TEXT(request->tenant_id), SQL_TEXT(request_own_host(request)),
        SQL_TEXT(kind));
}

static int find_volume(struct request *request, const char *name)
{
    return access_find_stored(request, "volume", name, request->volume_id);
}

static int find_snapshot(struct request *request, const char *name)
{
    return access_find_stored(request, "snapshot", name, request->snapshot_id);
}

static const struct finder {
    const char *kind;
    int (*find)(struct request *request, const char *name);
} finders[] = {{"tenant", find_tenant},
               {"host", find_host},
               {"volume", find_volume},
               {"snapshot", find_snapshot}};

static int resolve(struct request *request, const char *placeholder, const char *name,
                   bool may_be_gone)
{
    for (const struct finder *finder = finders; finder < finders + ARRAY_COUNT(finders); finder++) {
        if (strncmp(placeholder, finder->kind, strlen(finder->kind)) != 0)
            continue;
        int r = finder->find(request, name);
        if (r != -ENOENT)
            return r;
        if (!may_be_gone)
            return refuse_missing(request, finder->kind, name);
    }
    request->item = name;
    return 0;
}

/* A parent may be missing only if the caller sees all of its kind where the item could be instead:
 * the operator sees everything, and a tenant its volumes. */
static bool may_be_absent(const struct request *request, const char *placeholder,
                          enum absence absence)
{
    if (absence == ABSENT_PARENTS)
        return request->caller.role == ROLE_OPERATOR || *request->tenant_id;
    return absence == ABSENT_LAST && !strchr(placeholder, '/');
}

int access_resolve(struct request *request, const char *pattern, enum absence absence)
{
    const char *const *name = request->http->parameters;
    int r = 0;

    *request->tenant_id = *request->host_id = *request->volume_id = *request->snapshot_id = '\0';
    while (r == 0 && (pattern = strchr(pattern, '{'))) {
        pattern++;
        r = resolve(request, pattern, *name++, may_be_absent(request, pattern, absence));
    }
    return r;
}

int access_check_owner(struct request *request, const char *kind, const char *owner_id,
                       const char *sql)
{
    AUTO(sql_finish) struct sql_row *row = NULL;

    if (request->caller.role != ROLE_OPERATOR)
        return 0;
    int r = sql_get(request->db, &row, sql, SQL_TEXT(request->item));
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    if (*owner_id && strcmp(sql_text(row, 0), owner_id) == 0)
        return 0;
    return refuse(request, 400, "invalid_request",
                  "The %s belongs to %s, which the path does not name. Nothing was done.", kind,
                  sql_text(row, 1));
}
