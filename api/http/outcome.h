#pragma once

#include "api/http/request.h"

/* Ends the request's transaction as request_end() does, and puts a change or a refusal into the
 * audit trail and the log. */
int outcome_record(struct request *request, int result, bool is_change);
