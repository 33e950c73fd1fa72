/* Translates an orchestrator's names, which may be any text, into valid names for Berth. */
#pragma once

#include "host/csi/call.h"

/* A text that is a valid name already stays as it is. Two different texts never get the same
 * name. */
int naming_translate(struct call *call, const char *text, char name[NAME_MAX_BYTES + 1]);
