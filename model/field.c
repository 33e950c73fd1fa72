#include "model/field.h"

#include <errno.h>

#include "common/text.h"

bool field_is_text(const struct field *field)
{
    return field->type == FIELD_TEXT || field->type == FIELD_NAME || field->type == FIELD_JSON ||
           field->type == FIELD_LABELS;
}

bool field_is_stored(const struct field *field)
{
    return !(field->traits & DERIVED) && field->type != FIELD_COMPUTED &&
           field->type != FIELD_QUOTA;
}

bool field_is_zero(const struct field *field, const void *record)
{
    const char *bytes = field_member(field, record);

    for (size_t i = 0; i < (field_is_text(field) ? 1 : field->size); i++) {
        if (bytes[i])
            return false;
    }
    return true;
}

bool field_is_null(const struct field *field, const void *record)
{
    if (field->type == FIELD_OPTIONAL_COUNT)
        return *(const uint64_t *)field_member(field, record) == COUNT_UNSET;
    return field->traits & NULLABLE && field_is_zero(field, record);
}

bool field_equals(const struct field *field, const void *a, const void *b)
{
    const void *of_a = field_member(field, a), *of_b = field_member(field, b);

    return field_is_text(field) ? text_equals(of_a, of_b) : memcmp(of_a, of_b, field->size) == 0;
}

const struct field *record_find_difference(const struct record_type *type, enum field_trait trait,
                                           enum field_trait view, const void *a, const void *b)
{
    for_each_field (field, type) {
        if (field->traits & trait && field->traits & view && !field_equals(field, a, b))
            return field;
    }
    return NULL;
}
