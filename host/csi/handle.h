/* A handle is the ID by which an orchestrator knows a volume or a snapshot: "TENANT_ID/ID". It
 * names the tenant so that an object which a token cannot see is never taken for one that has been
 * deleted. */
#pragma once

#include <jansson.h>

#include "common/id.h"

#define HANDLE_SIZE (2 * ID_SIZE)

struct handle {
    char tenant[ID_SIZE], id[ID_SIZE];
};

/* Returns whether the text is a handle of that kind of ID. */
bool handle_parse(const char *text, const char *kind, struct handle *handle);

/* Writes the handle of `id`, which belongs to the same tenant as the API's `object`. Returns
 * `text`. */
char *handle_format(char text[HANDLE_SIZE], const json_t *object, const char *id);
