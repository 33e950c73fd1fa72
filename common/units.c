#include "common/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char prefixes[] = "KMGTP";

static int parse_leading_number(const char *text, uint64_t *number, char **rest)
{
    if (!isdigit((unsigned char)*text))
        return -EINVAL;
    errno = 0;
    *number = strtoull(text, rest, 10);
    return errno ? -ERANGE : 0;
}

int parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count)
{
    uint64_t number;
    char *rest;
    int r = parse_leading_number(text, &number, &rest);

    if (r < 0)
        return r;
    if (*rest)
        return -EINVAL;
    if (number < least || number > most)
        return -ERANGE;
    *count = number;
    return 0;
}

static int unit_shift(const char *unit)
{
    if (!*unit || strcasecmp(unit, "B") == 0)
        return 0;
    const char *prefix = strchr(prefixes, toupper((unsigned char)*unit++));
    if (!prefix || (*unit && strcasecmp(unit, "i") != 0 && strcasecmp(unit, "iB") != 0))
        return -EINVAL;
    return 10 * (prefix - prefixes + 1);
}

int parse_size(const char *text, uint64_t *bytes)
{
    uint64_t number;
    char *unit;
    int r = parse_leading_number(text, &number, &unit);

    if (r < 0)
        return r;
    int shift = unit_shift(unit + (*unit == ' '));
    if (shift < 0)
        return shift;
    if (number > (uint64_t)INT64_MAX >> shift)
        return -ERANGE;
    *bytes = number << shift;
    return 0;
}

const char *format_size(char text[SIZE_TEXT_SIZE], uint64_t bytes)
{
    uint64_t unit = KIB;
    const char *prefix = prefixes;

    if (bytes < KIB) {
        snprintf(text, SIZE_TEXT_SIZE, "%" PRIu64 " B", bytes);
        return text;
    }
    for (; prefix[1] && bytes / unit >= KIB; prefix++)
        unit *= KIB;
    snprintf(text, SIZE_TEXT_SIZE, "%.*f %ciB", bytes % unit ? 1 : 0, (double)bytes / unit,
             *prefix);
    return text;
}

int parse_duration(const char *text, uint64_t *seconds)
{
    static const char units[] = "smhd";
    static const uint64_t lengths[] = {1, 60, 3600, 86400};
    uint64_t number;
    char *unit;
    int r = parse_leading_number(text, &number, &unit);

    if (r < 0)
        return r;
    const char *known = strchr(units, *unit ?: 's');
    if (!known || (*unit ? unit[1] != '\0' : number != 0))
        return -EINVAL;
    if (number > DURATION_MAX_SECONDS / lengths[known - units])
        return -ERANGE;
    *seconds = number * lengths[known - units];
    return 0;
}
