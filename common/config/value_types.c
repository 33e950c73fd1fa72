/* The kinds of value that several settings have. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/un.h>

#include "common/config/settings.h"
#include "common/log.h"
#include "common/units.h"

static void *field_of(void *options, const struct setting_value *value)
{
    return (char *)options + value->setting->offset;
}

static int store_number(void *options, const struct setting_value *value, uint64_t number)
{
    *(setting_number *)field_of(options, value) = number;
    return 0;
}

int setting_take_text(void *options, const struct setting_value *value, UNUSED struct error *error)
{
    *(const char **)field_of(options, value) = value->text;
    return 0;
}

int setting_take_socket(void *options, const struct setting_value *value, struct error *error)
{
    const size_t most = sizeof(((struct sockaddr_un *)NULL)->sun_path) - 1;

    if (strlen(value->text) > most)
        return error_set(error, -EINVAL, "a socket's path has at most %zu bytes", most);
    return setting_take_text(options, value, error);
}

int setting_take_count(void *options, const struct setting_value *value, struct error *error)
{
    uint64_t count, most = value->setting->most;

    if (parse_count(value->text, 1, most, &count) < 0)
        return error_set(error, -EINVAL, "'%s' is not a number from 1 to %" PRIu64, value->text,
                         most);
    return store_number(options, value, count);
}

int setting_take_seconds(void *options, const struct setting_value *value, struct error *error)
{
    uint64_t seconds, least = value->setting->least;

    if (parse_duration(value->text, &seconds) < 0 || seconds < least)
        return error_set(error, -EINVAL,
                         "'%s' is not a time from %" PRIu64 "s to 3650d, such as 45m or 7d",
                         value->text, least);
    return store_number(options, value, seconds);
}

int setting_take_log_level(void *options, const struct setting_value *value, struct error *error)
{
    int level = log_level_named(value->text);

    if (level < 0)
        return error_set(error, -EINVAL, "'%s' is not error, warning, info or debug", value->text);
    return store_number(options, value, level);
}
