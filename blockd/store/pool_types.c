/* The one list of pool types. */
#include "blockd/store/pool_types.h"

#include <string.h>

#include "blockd/store/ceph/type.h"
#include "blockd/store/disk/type.h"
#include "blockd/store/file/type.h"

/* The first match counts. The last row has no prefix, and so matches any text. */
static const struct row {
    const char *prefix;
    const struct pool_type *type;
} rows[] = {
    {"disk:", &disk_pool_type},
    {"rbd:", &ceph_pool_type},
    {"", &file_pool_type},
};

int pool_config_parse(char *text, bool is_in_file, struct pool_config *config, struct error *error)
{
    const struct row *row = rows;

    while (strncmp(text, row->prefix, strlen(row->prefix)) != 0)
        row++;
    config->type = row->type;
    return row->type->parse(text + strlen(row->prefix), is_in_file, config, error);
}
