/* Parses QoS settings and rates in the form in which users write them. */
#pragma once

#include <jansson.h>

#include "common/error.h"

#define SETTINGS_NONE "none"

/* Turns "a.b=1,c=none" into a new merge patch. The message of -EINVAL is meant to follow the
 * option's name. */
int settings_text_parse(const char *text, json_t **patch, struct error *error);

/* Returns a new value for a merge patch: the text as a string, or JSON null for "none". NULL if the
 * text is not UTF-8. */
json_t *settings_text_choice(const char *text);
