#include "api/request.h"

#include <string.h>

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

int refuse_missing(struct request *request, const char *kind, const char *name)
{
    return refuse(request, 404, "not_found", "The %s '%.*s' does not exist.", kind, NAME_MAX_BYTES,
                  name);
}

int request_begin(struct request *request)
{
    int r = catalog_begin(request->catalog);

    if (r == 0)
        request->db = request->catalog->db;
    return r;
}

int request_end(struct request *request, int result)
{
    if (!request->db)
        return result;
    request->db = NULL;
    return catalog_end(request->catalog, result);
}

const char *request_own_host(const struct request *request)
{
    return request->caller.role == ROLE_HOST ? request->caller.host_id : NULL;
}

void read_name(struct json_fields *fields, const char *field, enum json_presence presence,
               const char **name)
{
    const char *text = NULL;

    json_field_string(fields, field, presence, NAME_MAX_BYTES, &text);
    if (!text)
        return;
    if (!strchr(ALPHANUMERIC, *text) || text[strspn(text, ALPHANUMERIC "._-")])
        json_field_refuse(fields, field,
                          "must start with an ASCII letter or digit, and go on with only those, "
                          "'.', '_' and '-'");
    else if (id_is_valid(text, NULL))
        json_field_refuse(fields, field, "must not be shaped like an ID");
    else
        *name = text;
}

int refuse_unsupported(struct request *request, struct json_fields *fields, const char *field)
{
    if (!json_field_any(fields, field))
        return 0;
    return refuse(request, 400, "not_supported", "This server does not support the field '%s%s%s'.",
                  fields->parent ? fields->parent : "", fields->parent ? "." : "", field);
}
