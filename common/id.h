/* Object IDs: a three-letter kind, '_' and 96 random bits in hex. They are safe in file names, URLs
 * and RNBD's map_device line. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

#define ID_SIZE 29 /* with the NUL */

/* Fills the buffer from the kernel's generator, and aborts if that is missing. */
void random_bytes(void *buffer, size_t count);

void id_generate(char id[ID_SIZE], const char *kind);

/* Whether an API token is part of the text, which then must not be quoted. */
bool text_holds_token(const char *text);

/* A NULL kind matches any. */
bool id_is_valid(const char *text, const char *kind);
