/* A refusal as an HTTP client will see it: an RFC 9457 problem document with a stable `code`. */
#pragma once

#include <errno.h>

#include "common/error.h"

struct problem {
    unsigned status;
    const char *code; /* a string constant, or NULL until a problem is set */
    struct error detail;
};

void problem_format(struct problem *problem, unsigned status, const char *code, const char *format,
                    ...) PRINTF_LIKE(4);

/* problem_set(problem, status, code, format, ...) fills in the problem and yields -ECANCELED. */
#define problem_set(...) (problem_format(__VA_ARGS__), -ECANCELED)
