/* Each kind of object has a record, which is a struct, and a table that describes its fields. The
 * table drives the catalog's SQL, the REST API, the ETag, the message to the node and the adoption
 * of that message, so that none of them can forget a field. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "common/macros.h"
#include "model/name.h"

#define NAME_SIZE (NAME_MAX_BYTES + 1)

enum {
    WORD_SIZE = 64, /* of a health, an error code and their like */
    RECORD_FIELDS_MAX = 48,
};

/* The comments give the type of the record's member. */
enum field_type {
    FIELD_TEXT,           /* char[] */
    FIELD_NAME,           /* char[NAME_SIZE], which a request has to spell as name.h says */
    FIELD_JSON,           /* char[] that holds JSON */
    FIELD_LABELS,         /* char[LABELS_TEXT_SIZE] */
    FIELD_COUNT,          /* uint64_t */
    FIELD_OPTIONAL_COUNT, /* uint64_t, or COUNT_UNSET for null */
    FIELD_TIME,           /* int64_t, in Unix seconds */
    FIELD_REAL,           /* double */
    FIELD_FLAG,           /* bool */
    FIELD_CHOICE,         /* an enum, which is stored and shown by its name */
    FIELD_QOS,            /* struct qos */
    FIELD_QUOTA,          /* struct quota_amounts; each amount is stored as a field of its own */
    FIELD_COMPUTED,       /* none; `show` makes the value */
};

#define COUNT_UNSET UINT64_MAX

enum field_trait {
    /* The views of the REST API that have the field. Most kinds have only the first. */
    SHOWN = 1 << 0,
    SHOWN_FOR_SNAPSHOT = 1 << 1,
    SHOWN_FOR_DELETED = 1 << 2,
    SHOWN_FOR_TENANT = 1 << 3,

    HIDDEN_IF_NULL = 1 << 4,
    NOT_IN_ETAG = 1 << 5, /* it changes by itself */
    SET_AT_CREATION = 1 << 6,
    SET_BY_PATCH = 1 << 7,

    NULLABLE = 1 << 8, /* zero or an empty text is stored and shown as null, and is not sent */
    DERIVED = 1 << 9,  /* it is no column; the catalog works it out when it loads the record */

    /* A stored field without any of the next three travels in the message's `about`. The node keeps
     * that unread, so that a restored catalog can adopt it. */
    SENT = 1 << 10,      /* the node acts on it */
    IMPLIED = 1 << 11,   /* an adoption works it out from other facts */
    TRANSIENT = 1 << 12, /* it is a count or a note on work under way, which an adoption drops */

    SENT_IF_SET = SENT | 1 << 13,
    SETTABLE = SET_AT_CREATION | SET_BY_PATCH,
};

struct field {
    const char *name; /* of its column */
    enum field_type type;
    unsigned traits;
    size_t offset, size;

    const char *shown_as; /* in the REST API, if that is not `name` */
    const char *sent_as;  /* likewise in the message, with a dot inside a nested object */
    unsigned sent_since;  /* the first version of the node protocol that has it */
    uint64_t least, most; /* of a count in a request */
    const char *const *choices;
    const unsigned *next_states;         /* of a state: for each, the STATE()s that may follow it */
    json_t *(*show)(const void *record); /* makes the value for the REST API */
};

#define STATE(state) (1U << (state))

/* For the rows of a table, with RECORD defined as the record's type. */
#define FIELD(member, field_type, field_traits) FIELD_AS(#member, member, field_type, field_traits)
#define FIELD_AS(column, member, field_type, field_traits)                                         \
    .name = (column), .type = FIELD_##field_type, .offset = offsetof(RECORD, member),              \
    .size = sizeof(((RECORD *)NULL)->member), .traits = (field_traits)
#define COMPUTED(field_name, function, field_traits)                                               \
    .name = (field_name), .type = FIELD_COMPUTED, .traits = (field_traits), .show = (function)

struct record_type {
    const struct field *fields;
    size_t field_count, record_bytes;
};

#define RECORD_TYPE(fields)                                                                        \
    {                                                                                              \
        (fields), ARRAY_COUNT(fields), sizeof(RECORD)                                              \
    }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define for_each_field(each, type)                                                                 \
    for (const struct field *each = (type)->fields; each < (type)->fields + (type)->field_count;   \
         each++)
// NOLINTEND(bugprone-macro-parentheses)

/* The member of the record that the field describes. */
static inline void *field_member(const struct field *field, const void *record)
{
    return (char *)record + field->offset;
}

static inline const char *field_shown_name(const struct field *field)
{
    return field->shown_as ?: field->name;
}

bool field_is_text(const struct field *field);
bool field_is_stored(const struct field *field);
bool field_is_null(const struct field *field, const void *record);

/* Whether it is false, zero or empty. */
bool field_is_zero(const struct field *field, const void *record);

bool field_equals(const struct field *field, const void *a, const void *b);

/* Returns the first field that has the trait, is in the view, and differs; or NULL. */
const struct field *record_find_difference(const struct record_type *type, enum field_trait trait,
                                           enum field_trait view, const void *a, const void *b);
