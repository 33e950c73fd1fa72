#pragma once

#include "blockd/store/pool.h"

/* Takes the text after "NAME=" of a --pool option. Its prefix chooses the type, which parses the
 * rest; see `struct pool_type`. */
int pool_config_parse(char *text, bool is_in_file, struct pool_config *config, struct error *error);
