/* An object's ETag is a hash of its fields as the API shows them. The field table leaves out those
 * that change by themselves, such as the health. */
#pragma once

#include "api/http/request.h"

/* Tags the reply that has been made. */
int etag_set(struct request *request);

/* Refuses with 412 unless If-Match names what `get` answers. */
int etag_check(struct request *request, int (*get)(struct request *request));
