/* Shares and demands, as the node protocol spells them and as they are stored. */
#pragma once

#include <jansson.h>

#include "quota/shares.h"

/* Both return a new object, or NULL without memory. */
json_t *share_to_json(const struct share *share);
json_t *demand_to_json(const struct demand *demand);

/* What is absent, or malformed, counts as the whole in a share and as nothing in a demand. */
struct share share_from_json(const json_t *object);
struct demand demand_from_json(const json_t *object);

struct share share_parse(const char *text);
struct demand demand_parse(const char *text);
