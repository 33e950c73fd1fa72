/* `pool format`. */
#include "cli/core/request.h"
#include "cli/disk/commands.h"
#include "cli/disk/format.h"
#include "cli/disk/node_user.h"
#include "cli/disk/offline.h"
#include "cli/output/terminal.h"

static int make_file(struct invocation *call)
{
    struct pool_file file = {.may_replace = switch_is_on(call, OPTION_FORCE)};
    struct error ignored;
    int r = size_option(call, OPTION_SIZE, &file.size_bytes)
                ?: format_new_file(call->operand, &file, &call->error.message);

    /* Root can use the file whoever owns it, and the node's user only if it is the owner. */
    if (r == 0 && geteuid() == 0 && give_to_node_user(call->operand, 0600, &ignored) == 0)
        terminal_note("%s belongs to " NODE_USER, call->operand);
    return r;
}

static int format_in_place(struct invocation *call)
{
    enum format_force force =
        switch_is_on(call, OPTION_FORCE) ? FORMAT_ANYTHING : FORMAT_BLANK_ONLY;
    struct error *error = &call->error.message;
    int r = format_existing(call->operand, force, error);

    if (r == -ENOENT)
        return error_set(error, r, "%s; to make a file, pass --size", error->text);
    return r == FORMAT_HOLDS_POOL ? -EEXIST : r;
}

int format_pool(struct invocation *call)
{
    static const struct column columns[] = {
        {"UUID", .key = "uuid"}, {"TOTAL", "total_bytes", .format = CELL_SIZE}, {0}};
    AUTO(offline_close) struct offline_pool pool = {0};
    int r = switch_is_on(call, OPTION_SIZE) ? make_file(call) : format_in_place(call);

    if (r == 0)
        r = offline_open(&pool, call->operand, DISK_INSPECT, &call->error.message);
    if (r < 0)
        return r;
    json_auto_t *description = offline_describe(&pool);
    print_reply(call, description, columns);
    return 0;
}
