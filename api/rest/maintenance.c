/* Backups, adoptions and checks. */
#include "api/http/reply.h"
#include "api/recovery/adopt.h"
#include "api/recovery/catalog_backup.h"
#include "api/recovery/check.h"
#include "api/rest/handlers.h"

int create_backup(struct request *request)
{
    AUTO(close_fd) int fd = -1;

    request->http->is_download = true;
    return catalog_back_up(&request->op, &fd)
               ?: http_reply_file(request->http, "application/vnd.sqlite3", move_fd(&fd));
}

int run_adoption(struct request *request)
{
    struct adoption_options options = {0};
    struct adoption_report report;
    struct json_fields fields;
    int r = request_fields(request, &fields);

    if (r < 0)
        return r;
    json_field_bool(&fields, "keep_tokens", JSON_OPTIONAL, &options.keeps_tokens);
    json_field_bool(&fields, "drop_missing", JSON_OPTIONAL, &options.drops_missing);
    r = http_fields_finish(request->http, &fields) ?: adopt_nodes(&request->op, options, &report);
    if (r != 0)
        return r;
    return http_reply(request->http, 200,
                      json_pack("{sb sI sI sI sI sI}", "adopted", report.has_adopted,
                                "pending_nodes", (json_int_t)report.pending_nodes, "added",
                                (json_int_t)report.added, "removed", (json_int_t)report.removed,
                                "resent", (json_int_t)report.resent, "revoked_tokens",
                                (json_int_t)report.revoked_tokens));
}

int run_check(struct request *request)
{
    json_auto_t *report = NULL;
    bool repairs;
    int r = request_read_flag(request, "repair", &repairs)
                ?: check_nodes(&request->op, repairs, &report);

    return r ?: http_reply(request->http, 200, json_incref(report));
}

int delete_orphan(struct request *request)
{
    return check_delete_orphan(&request->op, http_query(request->http, "node"), request->item)
               ?: reply_done(request);
}
