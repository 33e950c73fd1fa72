/* QoS settings as the REST API, the node protocol and both databases spell them. */
#pragma once

#include "common/json/fields.h"
#include "quota/qos.h"

/* Both apply the field as a merge patch: what is absent stays, and null removes. An error is
 * recorded in `fields`. */
void qos_read(struct json_fields *fields, const char *name, struct qos *qos);
void qos_read_capacity(struct json_fields *fields, const char *name, struct qos_capacity *capacity);

/* Both return a new object with only what is set, or NULL without memory. */
json_t *qos_to_json(const struct qos *qos);
json_t *qos_capacity_to_json(const struct qos_capacity *capacity);

/* Both take stored text, where "" has nothing set, and fail with -EBADMSG. */
int qos_parse(const char *text, struct qos *qos);
int qos_parse_capacity(const char *text, struct qos_capacity *capacity);

/* qos_resolve() for stored texts. Returns 1 if the result depends on the size. */
int qos_resolve_stored(const char *policy_text, const char *own_text, uint64_t size_bytes,
                       struct qos *qos);

enum {
    QOS_TEXT_SIZE = 2048
};

/* Takes ownership of the object, and writes the text to store for it. */
int qos_format(char text[QOS_TEXT_SIZE], json_t *object);
