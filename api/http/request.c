#include "api/http/request.h"

#include "model/record_json.h"

int request_fields(struct request *request, struct json_fields *fields)
{
    int r = http_fields(request->http, fields);

    audit_event_set_body(&request->op.event, request->http->body);
    return r;
}

int request_read_record(struct request *request, const struct record_type *type,
                        enum field_trait trait, void *record)
{
    struct json_fields fields;

    return request_fields(request, &fields) ?: record_read(type, SHOWN, trait, &fields, record)
               ?: http_fields_finish(request->http, &fields);
}

int request_read_flag(struct request *request, const char *name, bool *flag)
{
    struct json_fields fields;
    int r = request_fields(request, &fields);

    *flag = false;
    if (r < 0)
        return r;
    json_field_bool(&fields, name, JSON_OPTIONAL, flag);
    return http_fields_finish(request->http, &fields);
}

int query_read_flag(struct request *request, const char *name, bool *flag)
{
    const char *text = http_query(request->http, name) ?: "false";

    *flag = text_equals(text, "true");
    if (!*flag && !text_equals(text, "false"))
        return refuse(&request->op, "invalid_request", "The parameter '%s' must be true or false.",
                      name);
    return 0;
}

bool query_allows(const struct request *request, const char *name, const char *value)
{
    return text_equals(http_query(request->http, name) ?: value, value);
}

bool query_allows_labels(const struct request *request, const char *labels)
{
    const char *filter = http_query(request->http, "label");

    return !filter || labels_match(labels, filter);
}
