#pragma once

#include "common/http/exchange.h"

/* Turns a bare errno from a pool or the database into a problem document. */
int rpc_report_failure(struct http_exchange *exchange, int status);
int rpc_report_failure_about(struct http_exchange *exchange, const char *log_subject, int status);
