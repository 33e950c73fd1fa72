#include "cli/commands/label_options.h"

#include <stdio.h>
#include <string.h>

enum {
    FILTER_SIZE = 2048
};

/* Keys and values are not checked here, since the API knows which are allowed. */
static int take_label(struct invocation *call, json_t *patch, const char *text)
{
    size_t length = strcspn(text, "=");
    bool removes = !text[length];

    if (removes && text[length - 1] != '-')
        return usage_error(call, "--label takes KEY=VALUE, or KEY- to remove one, not '%s'", text);
    if (json_object_setn_new(patch, text, length - removes,
                             removes ? json_null() : json_string(text + length + 1)) < 0)
        return usage_error(call, NOT_TEXT);
    return 0;
}

int label_options(struct invocation *call, json_t *body)
{
    json_auto_t *patch = json_object();
    int r = body ? 0 : usage_error(call, NOT_TEXT);

    for (const char *const *text = call->line->values[OPTION_LABEL]; r == 0 && *text; text++)
        r = take_label(call, patch, *text);
    if (r == 0 && json_object_size(patch) && json_object_set(body, "labels", patch) < 0)
        return client_fail(&call->error, -ENOMEM, "out of memory");
    return r;
}

int request_filtered(struct invocation *call, struct client_path path, const struct column *columns)
{
    char filter[FILTER_SIZE];
    size_t used = 0;

    for (const char *const *text = call->line->values[OPTION_LABEL]; *text; text++) {
        used += snprintf(filter + used, sizeof(filter) - used, "%s%s", used ? "," : "", *text);
        if (used >= sizeof(filter))
            return usage_error(call, "the labels are too long for a filter");
    }
    return request_list(call,
                        CLIENT_QUERY(path, "label", used ? filter : NULL, "state",
                                     option_value(call->line, OPTION_STATE), "pool",
                                     option_value(call->line, OPTION_POOL)),
                        columns);
}
