#include "host/csi/handle.h"

#include <stdio.h>
#include <string.h>

#include "client/client.h"

bool handle_parse(const char *text, const char *kind, struct handle *handle)
{
    *handle = (struct handle){0};
    if (strlen(text) != HANDLE_SIZE - 1 || text[ID_SIZE - 1] != '/')
        return false;
    memcpy(handle->tenant, text, ID_SIZE - 1);
    memcpy(handle->id, text + ID_SIZE, ID_SIZE - 1);
    return id_is_valid(handle->tenant, "ten") && id_is_valid(handle->id, kind);
}

char *handle_format(char text[HANDLE_SIZE], const json_t *object, const char *id)
{
    snprintf(text, HANDLE_SIZE, "%s/%s", json_text(object, "tenant_id"), id);
    return text;
}
