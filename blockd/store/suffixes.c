#include "blockd/store/suffixes.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/macros.h"

static int take_suffix(const char *text, struct suffix *suffixes, size_t count, struct error *error)
{
    size_t length = strcspn(text, "=");
    struct suffix *suffix = suffixes;

    for (size_t i = 0; i < count; i++) {
        if (strlen(suffixes[i].name) == length && strncmp(text, suffixes[i].name, length) == 0)
            suffix = &suffixes[i];
    }
    for (size_t i = 0; i < ARRAY_COUNT(suffix->values); i++) {
        char spelling[64];
        snprintf(spelling, sizeof(spelling), "%s=%s", suffix->name, suffix->values[i]);
        if (strcmp(text, spelling) == 0) {
            suffix->given = true;
            suffix->is_second = i;
            return 0;
        }
    }
    return error_set(error, -EINVAL, "after the comma comes %s=%s or %s=%s, not '%s'", suffix->name,
                     suffix->values[0], suffix->name, suffix->values[1], text);
}

int take_suffixes(char *text, struct suffix *suffixes, size_t count, struct error *error)
{
    int r = 0;

    strsep(&text, ",");
    while (r == 0 && text)
        r = take_suffix(strsep(&text, ","), suffixes, count, error);
    return r;
}
