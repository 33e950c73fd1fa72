/* Texts in arrays of a fixed size. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <string.h>

/* Copies a text into an array of char, cut to fit. NULL makes it empty. A pointer in place of the
 * array does not compile. */
#define TEXT_SET(array, text)                                                                      \
    text_set(array, _Generic(&(array), char(*)[sizeof(array)] : sizeof(array)), text)

static inline void text_set(char *array, size_t size, const char *text)
{
    size_t length = text ? strnlen(text, size - 1) : 0;

    memmove(array, text ?: "", length);
    array[length] = '\0';
}

/* NULL in place of an empty text. */
static inline const char *text_if_any(const char *text)
{
    return *text ? text : NULL;
}

static inline bool text_equals(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool text_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Returns the name's place in a list that ends with NULL, or -ENOENT. */
static inline int choice_find(const char *const *choices, const char *name)
{
    for (int i = 0; choices[i]; i++) {
        if (text_equals(choices[i], name))
            return i;
    }
    return -ENOENT;
}
