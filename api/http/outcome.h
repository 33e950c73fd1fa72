/* Ends a request's transaction as op_end() does, and puts a change or a refusal into the audit
 * trail and the log. */
#pragma once

#include "api/http/request.h"

int outcome_record(struct request *request, int result, bool is_change);
