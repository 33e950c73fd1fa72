#include "cli/core/request.h"

#include <errno.h>

#include "cli/output/terminal.h"
#include "common/units.h"

void print_items(const struct invocation *call, const json_t *items, const struct column *columns)
{
    if (call->json)
        json_print(items);
    else
        table_print(columns, items);
}

int request_list(struct invocation *call, struct client_path path, const struct column *columns)
{
    json_auto_t *items = NULL;
    int r = client_list(&call->client, path, &items, &call->error);

    if (r < 0)
        return r;
    print_items(call, items, columns);
    return 0;
}

static void print_warnings(const json_t *reply)
{
    const json_t *warning;
    size_t index;

    json_array_foreach (json_object_get(reply, "warnings"), index, warning)
        terminal_note("%s", json_text(warning, "detail"));
}

void print_reply(const struct invocation *call, const json_t *reply, const struct column *columns)
{
    print_warnings(reply);
    if (call->json)
        json_print(reply);
    else
        table_print_one(columns, reply);
}

static int call_and_show(struct invocation *call, const char *method, struct client_path path,
                         const json_t *body, const struct column *columns)
{
    json_auto_t *reply = NULL;
    int r = client_call(&call->client, method, path, body, &reply, &call->error);

    if (r >= 0)
        print_reply(call, reply, columns);
    return MIN(r, 0);
}

int request_show(struct invocation *call, struct client_path path, const struct column *columns)
{
    return call_and_show(call, "GET", path, NULL, columns);
}

int request_change(struct invocation *call, const char *method, struct client_path path,
                   json_t *body, const struct column *columns)
{
    json_auto_t *owned = body;

    if (!owned)
        return usage_error(call, NOT_TEXT);
    return call_and_show(call, method, path, owned, columns);
}

int request_delete(struct invocation *call, struct client_path path)
{
    json_auto_t *object = NULL;
    struct client_error lookup;
    bool missing = client_call(&call->client, "GET", client_path_with(path, NULL), NULL, &object,
                               &lookup) == -ENOENT;
    int r = client_call(&call->client, "DELETE", path, NULL, NULL, &call->error);

    if (r >= 0 && missing)
        terminal_note("nothing to delete: %s", lookup.message.text);
    return r;
}

int text_option(struct invocation *call, enum option_id id, json_t *body, const char *field)
{
    const char *text = option_value(call->line, id);

    return text && json_object_set_new(body, field, json_string(text)) < 0
               ? usage_error(call, NOT_TEXT)
               : 0;
}

int tenant_or_all(struct invocation *call, const char **tenant)
{
    bool all = switch_is_on(call, OPTION_ALL);

    *tenant = all ? NULL : call->tenant;
    return all && switch_is_on(call, OPTION_TENANT)
               ? usage_error(call, "pass either --tenant NAME or --all")
               : 0;
}

int duration_option(struct invocation *call, enum option_id id, uint64_t *seconds)
{
    const char *text = option_value(call->line, id);

    if (parse_duration(text, seconds) < 0)
        return usage_error(
            call, "--%s takes a whole number of s, m, h or d up to ten years, such as 7d, not '%s'",
            option_specs[id].name, text);
    return 0;
}

int size_option(struct invocation *call, enum option_id id, uint64_t *bytes)
{
    const char *name = option_specs[id].name, *text = option_value(call->line, id);
    int r = parse_size(text, bytes);

    if (r == -ERANGE)
        return usage_error(call, "--%s %s is too large", name, text);
    if (r < 0)
        return usage_error(call,
                           "--%s takes a whole number of bytes, KiB, MiB, GiB, TiB or PiB, "
                           "such as 10GiB, not '%s'",
                           name, text);
    return 0;
}

int count_option(struct invocation *call, enum option_id id, uint64_t *count)
{
    const char *text = option_value(call->line, id);

    if (parse_count(text, 0, INT64_MAX, count) < 0)
        return usage_error(call, "--%s takes a whole number, not '%s'", option_specs[id].name,
                           text);
    return 0;
}
