/* Lets berth-blockd open the devices of its disk pools, and no other disk: a udev rule makes its
 * user the owner of each, and a drop-in lets its unit through to each. */
#pragma once

#include "cli/setup/files.h"

/* Whether the path can be written into a rule and a unit as it is. */
bool device_path_is_plain(const char *path);

/* Makes both files follow blockd.conf, and puts them into effect. */
int device_access_update(struct setup *setup);
