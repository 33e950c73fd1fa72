#pragma once

#include "common/http/exchange.h"
#include "tests/fuzz/fuzz.h"

/* The input has a line each for the method, the target and If-Match, and then the body. Bad input
 * must get a problem that says so, and never a bare failure. */
void fuzz_http(struct input input, http_handler *handle, void *context, const char *authorization);
