/* The path of a disk pool's device or file. */
#pragma once

#include <stdbool.h>

#include "common/error.h"

/* Whether both paths exist, and lead to the same device or file. */
bool is_same_disk(const char *path, const char *other);

int require_device_or_file(const char *path, struct error *error);

/* Completes the error of a call to the engine, as "cannot ACTION PATH: …". Passes 0 on. */
int explain_engine_error(int result, const char *action, const char *path, struct error *error);
