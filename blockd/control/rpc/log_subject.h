/* Who pays for the lines that a change causes in the log; see common/log_limit.h. */
#pragma once

#include "common/http/exchange.h"
#include "common/log_limit.h"

struct log_subject {
    char text[LOG_SUBJECT_SIZE];
};

/* The tenant of the object of a PUT. For a tombstone, ask before it is applied. */
struct log_subject rpc_log_subject(const struct http_exchange *exchange);
