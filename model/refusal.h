/* Why an operation was not done: one of the error codes in docs/api.md, and a detail for the user.
 * api/http/statuses.c gives each code its HTTP status. */
#pragma once

#include "common/problem.h"

/* Both take (problem, code, format, ...). refusal_set() yields -ECANCELED. */
#define refusal_format(problem, ...) problem_format(problem, 0, __VA_ARGS__)
#define refusal_set(problem, ...) problem_set(problem, 0, __VA_ARGS__)
