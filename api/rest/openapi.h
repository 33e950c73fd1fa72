#pragma once

#include "api/http/request.h"

int openapi_get(struct request *request);
