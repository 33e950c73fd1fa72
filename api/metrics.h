#pragma once

#include "api/request.h"

int metrics_get(struct request *request);
