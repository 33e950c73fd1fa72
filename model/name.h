/* What tenants, hosts, volumes and the like may be called. */
#pragma once

#include <string.h>

#include "common/id.h"

#define NAME_CHARACTERS ALPHANUMERIC "._-"

enum {
    NAME_MAX_BYTES = 128
};

static inline bool name_is_well_spelt(const char *text)
{
    return strspn(text, ALPHANUMERIC) && !text[strspn(text, NAME_CHARACTERS)];
}

static inline bool name_is_valid(const char *text)
{
    return name_is_well_spelt(text) && strlen(text) <= NAME_MAX_BYTES && !id_is_valid(text, NULL);
}
