/* What a compute host and a storage node agree on in an RNBD session's name. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* After the credential, it asks for fused reads. It is not signed, since it is the client's to know
 * whether its kernel can take them, and a wrong choice harms no other. */
#define SESSION_NAME_FUSED_SUFFIX "-fused"

static inline bool session_name_is_fused(const char *name)
{
    return strstr(name, SESSION_NAME_FUSED_SUFFIX) != NULL;
}
