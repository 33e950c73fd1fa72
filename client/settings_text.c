#include "client/settings_text.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "common/units.h"

enum {
    SETTING_SIZE = 128
};

static int parse_value(const char *key, const char *text, json_t **value)
{
    bool is_size = strstr(key, "bytes") && !strstr(key, "burst_seconds");
    uint64_t number = 0;
    int r = 0;

    if (strcmp(text, SETTINGS_NONE) != 0)
        r = is_size ? parse_size(text, &number) : parse_count(text, 0, INT64_MAX, &number);
    if (r == 0)
        *value = strcmp(text, SETTINGS_NONE) == 0 ? json_null() : json_integer(number);
    return r;
}

/* Keys are not checked here, since the API knows which exist. */
static int take_setting(json_t *patch, char *setting)
{
    char *key = strsep(&setting, "=");
    json_t *value = NULL;
    int r = setting ? parse_value(key, setting, &value) : -EINVAL;

    if (r < 0)
        return r;
    char *outer = strsep(&key, ".");
    if (key && !json_is_object(json_object_get(patch, outer)))
        json_object_set_new(patch, outer, json_object());
    r = key ? json_object_set_new(json_object_get(patch, outer), key, value)
            : json_object_set_new(patch, outer, value);
    return r < 0 ? -EINVAL : 0;
}

int settings_text_parse(const char *text, json_t **out, struct error *error)
{
    json_auto_t *patch = strcmp(text, SETTINGS_NONE) == 0 ? json_null() : json_object();

    for (bool is_last = json_is_null(patch); !is_last;) {
        char setting[SETTING_SIZE];
        int length = strcspn(text, ",");
        if (snprintf(setting, sizeof(setting), "%.*s", length, text) >= SETTING_SIZE ||
            take_setting(patch, setting) < 0)
            return error_set(error, -EINVAL,
                             "takes KEY=VALUE,... with whole numbers, sizes for bytes, or "
                             "'" SETTINGS_NONE "', not '%.*s'",
                             length, text);
        is_last = !text[length];
        text += length + 1;
    }
    *out = json_incref(patch);
    return 0;
}

json_t *settings_text_choice(const char *text)
{
    return strcmp(text, SETTINGS_NONE) == 0 ? json_null() : json_string(text);
}
