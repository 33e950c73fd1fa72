#pragma once

#include "api/http/request.h"

int metrics_get(struct request *request);
