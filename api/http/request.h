/* A request that has been routed and admitted, and how its handler reads it.
 *
 * A handler starts inside the transaction that checked the token and found the objects in the path.
 * For a GET, that transaction only reads. Returning commits it, or rolls it back on a failure. */
#pragma once

#include "api/core/op.h"
#include "api/http/api.h"
#include "common/http/exchange.h"

struct request {
    /* Its subject has the IDs of what the path names, if the caller may see that. Handlers use only
     * those IDs, which keeps tenants apart. */
    struct op op;
    struct api *api;
    struct http_exchange *http;
    struct caller *caller; /* NULL until a valid token has named one */

    /* The last name or ID in the path as the client spelt it, unless it has been resolved into
     * op.subject. */
    const char *item;

    const struct record_type *shown; /* the kind of object in the reply, for its ETag */
    bool is_routine; /* it has only repeated a report, and so is audited like a read */
};

/* Parses the body, and starts reading its fields. Call it once, and end with http_fields_finish().
 */
int request_fields(struct request *request, struct json_fields *fields);

/* For a body that has only the fields which record_read() takes. */
int request_read_record(struct request *request, const struct record_type *type,
                        enum field_trait trait, void *record);

/* For a body that has only one optional flag. */
int request_read_flag(struct request *request, const char *name, bool *flag);

/* Reads a parameter of the query that is "true", "false" or absent. */
int query_read_flag(struct request *request, const char *name, bool *flag);

/* Whether the query lacks the parameter, or has this value for it. */
bool query_allows(const struct request *request, const char *name, const char *value);

/* Whether the labels have all that the query's `label` asks for. */
bool query_allows_labels(const struct request *request, const char *labels);

/* A host's token sees only what belongs to its host. */
static inline bool request_may_see_host(const struct request *request, const char *host_id)
{
    return request->op.caller.role != ROLE_HOST || text_equals(request->op.caller.host_id, host_id);
}
