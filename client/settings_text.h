/* QoS settings and rates as people write them. */
#pragma once

#include <jansson.h>

#include "common/error.h"

#define SETTINGS_NONE "none"

/* Turns "a.b=1,c=none" into a new merge patch. The message of -EINVAL follows the setting's name.
 */
int settings_text_parse(const char *text, json_t **patch, struct error *error);

/* A new name for a merge patch, or null for "none". NULL if it is not UTF-8. */
json_t *settings_text_choice(const char *text);
