/* Whether a request is served, and when: its token, its rate limit, and its turn among the requests
 * of all callers. */
#pragma once

#include "api/http/request.h"

/* Finds out who is calling, and waits for the request's turn. It holds no transaction afterwards,
 * and the thread then works for the caller. The slots are held until the answer has been sent. */
int admission_enter(struct request *request, const struct route *route);

/* For every answer, once its status is known. `route` is NULL if none has matched, and `caller`
 * unless a valid token has named one. */
void admission_leave(struct http_exchange *exchange, const struct route *route,
                     struct caller *caller);
