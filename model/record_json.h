/* Records as JSON: in the REST API's requests and answers, and in the messages to nodes. */
#pragma once

#include "common/json/fields.h"
#include "model/field.h"

/* In RFC 3339 and UTC. */
json_t *time_to_json(int64_t unix_seconds);

/* Returns a new object with the fields of a view, such as SHOWN, or NULL without memory. */
json_t *record_show(const struct record_type *type, enum field_trait view, const void *record);

/* Applies a request to the record, as a merge patch. It takes the fields of the view that have the
 * trait, which is SET_AT_CREATION or SET_BY_PATCH. A fault of the request is left in `fields`. */
int record_read(const struct record_type *type, enum field_trait view, enum field_trait trait,
                struct json_fields *fields, void *record);

/* Reads a field that gives a name to something, and leaves `*name` alone if it is absent. */
void json_field_name(struct json_fields *fields, const char *field, enum json_presence presence,
                     const char **name);

/* Where a field is in a message: under `key`, inside the object `parent` unless that is empty. */
struct message_place {
    char parent[WORD_SIZE];
    const char *key;
};

/* Returns false for a field that no message has. */
bool field_find_in_message(const struct field *field, struct message_place *place);

/* Adds the record's fields to a message for a node that speaks that version of the protocol. */
int record_add_to_message(const struct record_type *type, const void *record, unsigned protocol,
                          json_t *message);
