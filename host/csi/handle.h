/* What an orchestrator knows a volume or a snapshot by: "TENANT_ID/ID". With the tenant in it, one
 * that a token cannot see is never taken for one that is gone. */
#pragma once

#include <jansson.h>

#include "common/id.h"

#define HANDLE_SIZE (2 * ID_SIZE)

struct handle {
    char tenant[ID_SIZE], id[ID_SIZE];
};

/* Returns whether the text is a handle of that kind of ID. */
bool handle_parse(const char *text, const char *kind, struct handle *handle);

/* For an ID of the same tenant as that object of the API. Returns `text`. */
char *handle_format(char text[HANDLE_SIZE], const json_t *object, const char *id);
