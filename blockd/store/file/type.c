#include "blockd/store/file/type.h"

#include "blockd/store/suffixes.h"
#include "common/macros.h"

/* Takes "DIR[,cache=writeback][,io=buffered]". */
static int parse(char *text, bool is_in_file, struct pool_config *config, struct error *error)
{
    struct suffix suffixes[] = {
        {.name = "cache", .values = {cache_name(false), cache_name(true)}},
        {.name = "io", .values = {"direct", "buffered"}},
    };
    int r = take_suffixes(text, suffixes, ARRAY_COUNT(suffixes), error);

    if (r == 0 && is_in_file && *text != '/')
        return error_set(error, -EINVAL, "the directory has to start with a /");
    config->location = text;
    config->write_back = suffixes[0].is_second;
    config->options[FILE_BUFFERED] = suffixes[1].is_second ? suffixes[1].values[1] : NULL;
    return r;
}

const struct pool_type file_pool_type = {
    .name = "files",
    .needs_mount = true,
    .copies_between_pools = true,
    .open_descriptors = 2,
    .lends_thick_space = true,
    .parse = parse,
    .open = file_pool_open,
};
