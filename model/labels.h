/* Labels, as the catalog stores them: a compact JSON object with sorted keys, so that equal
 * labels have equal text. */
#pragma once

#include "common/json/fields.h"

enum {
    LABELS_TEXT_SIZE = 4096 + 1
};

#define NO_LABELS "{}"

/* Applies the field `labels` to the text, as a merge patch. */
int labels_read(struct json_fields *fields, char text[LABELS_TEXT_SIZE]);

/* Whether the labels have all that the filter lists, as "KEY=VALUE,KEY". */
bool labels_match(const char *text, const char *filter);
