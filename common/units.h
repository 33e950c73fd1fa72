#pragma once

#include <stdint.h>

#include "common/macros.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define TIB (1024 * GIB)

#define SIZE_TEXT_SIZE 24

/* Decimal digits only. -EINVAL for other text, -ERANGE outside [least, most]. */
int parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count);

/* A whole number of bytes, or of K, M, G, T or P (powers of 1024, also spelt Ki or KiB, in either
 * case). "GB" is -EINVAL, because people mean two things by it. -ERANGE above INT64_MAX. */
int parse_size(const char *text, uint64_t *bytes);

/* Writes "512 B", "10 GiB" or, rounded, "1.5 TiB", and returns `text`. */
const char *format_size(char text[SIZE_TEXT_SIZE], uint64_t bytes);

#define DURATION_MAX_SECONDS (UINT64_C(3650) * 24 * 60 * 60)

/* A whole number with the unit s, m, h or d, or a bare 0. -ERANGE above ten years. */
int parse_duration(const char *text, uint64_t *seconds);
