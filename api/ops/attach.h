#pragma once

#include "api/http/request.h"

/* Creates an attachment, or repeats the answer for one that exists. */
int attach(struct request *request);
