#include "api/http/auth.h"

#include "api/catalog/attachments.h"
#include "api/catalog/hosts.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volumes.h"
#include "api/ops/tokens.h"

#define BEARER "Bearer "

int auth_begin(struct request *request)
{
    const char *header = request->http->authorization;

    if (!header || strncasecmp(header, BEARER, strlen(BEARER)) != 0)
        return refuse(&request->op, "unauthenticated",
                      "Send a token in the header 'Authorization: Bearer TOKEN'.");
    header += strlen(BEARER);
    return op_begin(&request->op) ?: token_authenticate(&request->op, header + strspn(header, " "));
}

int auth_check_role(struct request *request, const struct route *route)
{
    const struct token *caller = &request->op.caller;

    if (!(ROLE(caller->role) & route->roles))
        return refuse(&request->op, "forbidden", "A token with the role '%s' may not do this.",
                      role_names[caller->role]);
    if (caller->is_suspended && route_is_change(route) && !(route->traits & WHILE_SUSPENDED))
        return refuse(
            &request->op, "tenant_suspended",
            "The operator has suspended the tenant. It may only read, detach and revoke.");
    return 0;
}

/* A host sees the tenants that may attach to it. */
static int find_tenant(struct op *op, const char *name, char id[ID_SIZE])
{
    int r = tenants_find(op->db, name, id);

    if (r < 0 || op_is_operator(op) || text_equals(id, op->caller.tenant_id))
        return r;
    r = hosts_allows(op->db, op->caller.host_id, id);
    return r > 0 ? 0 : r ?: -ENOENT;
}

static int find_host(struct op *op, const char *name, char id[ID_SIZE])
{
    struct host host;
    int r = hosts_load(op->db, name, &host);

    if (r < 0 || !host.registered ||
        !(op_is_operator(op) || text_equals(host.id, op->caller.host_id)))
        return r ?: -ENOENT;
    memcpy(id, host.id, ID_SIZE);
    return 0;
}

/* A host sees the volumes that are attached to it. */
static int find_volume_of_kind(struct op *op, enum object_kind kind, const char *name,
                               char id[ID_SIZE])
{
    json_auto_t *attachments = NULL;
    int r = volumes_find(op->db, op->subject.tenant_id, kind, name, id);

    if (r < 0 || op->caller.role != ROLE_HOST)
        return r;
    r = attachments_list_of_volume(op->db, id, op->caller.host_id, &attachments);
    return r ?: json_array_size(attachments) ? 0 : -ENOENT;
}

static int find_volume(struct op *op, const char *name, char id[ID_SIZE])
{
    return find_volume_of_kind(op, KIND_VOLUME, name, id);
}

static int find_snapshot(struct op *op, const char *name, char id[ID_SIZE])
{
    return find_volume_of_kind(op, KIND_SNAPSHOT, name, id);
}

static const struct finder {
    const char *kind;
    int (*find)(struct op *op, const char *name, char id[ID_SIZE]);
    size_t offset; /* of the ID in the subject */
} finders[] = {
    {"tenant", find_tenant, offsetof(struct subject, tenant_id)},
    {"host", find_host, offsetof(struct subject, host_id)},
    {"volume", find_volume, offsetof(struct subject, volume_id)},
    {"snapshot", find_snapshot, offsetof(struct subject, snapshot_id)},
};

/* A parent in the path may be missing only if the caller could see the item under any other parent
 * too. The operator sees everything, and a tenant sees all of its volumes. */
static bool may_be_missing(const struct op *op, const struct route *route, const char *placeholder)
{
    if (route->traits & PARENTS_GONE_OK)
        return op_is_operator(op) || *op->subject.tenant_id;
    return route->traits & GONE_OK && !strchr(placeholder, '/');
}

/* An ID goes into the subject only once the caller is known to see its object. */
static int resolve(struct request *request, const struct route *route, const char *placeholder,
                   const char *name)
{
    struct op *op = &request->op;
    char id[ID_SIZE];

    for (const struct finder *finder = finders; finder < finders + ARRAY_COUNT(finders); finder++) {
        if (strncmp(placeholder, finder->kind, strlen(finder->kind)) != 0)
            continue;
        int r = finder->find(op, name, id);
        if (r == 0)
            memcpy((char *)&op->subject + finder->offset, id, ID_SIZE);
        if (r != -ENOENT || !may_be_missing(op, route, placeholder))
            return refuse_if_missing(op, r, finder->kind, name);
    }
    request->item = name;
    TEXT_SET(op->subject.other_id, id_is_valid(name, NULL) ? name : NULL);
    return 0;
}

int auth_resolve_path(struct request *request, const struct route *route)
{
    const char *const *name = request->http->parameters;
    int r = 0;

    request->op.subject = (struct subject){0};
    for (const char *rest = route->pattern; r == 0 && (rest = strchr(rest, '{'));)
        r = resolve(request, route, ++rest, *name++);
    return r;
}
