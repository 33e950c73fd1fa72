#pragma once

#include "api/request.h"

int openapi_get(struct request *request);
