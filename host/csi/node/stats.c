/* A staged volume's use of space, and its health as this node sees it. It claims nothing and does
 * no IO, so it also answers during an outage. */
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "host/csi/methods.h"
#include "host/csi/node/request.h"
#include "host/devices.h"
#include "host/sysfs.h"

static bool has_ext4_errors(const struct stack *stack)
{
    char directory[64], count[32];

    snprintf(directory, sizeof(directory), "/sys/fs/ext4/%s", basename(stack->disk.node));
    return sysfs_read(directory, "errors_count", count, sizeof(count)) == 0 &&
           strcmp(count, "0") != 0;
}

/* Both return NULL if there is none. */
static const char *find_filesystem_trouble(const struct node_request *request,
                                           const struct stack *stack,
                                           const struct mount_point *point)
{
    struct stat status;

    if (stat(request->path, &status) < 0)
        return "its filesystem has shut down";
    if (point->is_read_only && request->staging.writes)
        return "its filesystem has turned read-only";
    return has_ext4_errors(stack) ? "its filesystem has errors, and needs fsck" : NULL;
}

static const char *find_trouble(const struct node_request *request, const struct stack *stack,
                                const struct mount_point *point)
{
    const struct staging *staging = &request->staging;

    if (!*stack->link)
        return "it has been detached from this node, and fails all IO";
    if (!devices_are_connected(staging->attachment_id))
        return stack->is_queueing ? "it has lost its storage node, and IO waits"
                                  : "it has lost its storage node, and IO fails";
    const char *trouble = staging->is_block ? NULL : find_filesystem_trouble(request, stack, point);
    if (!trouble && !stack->is_queueing &&
        request->call->plugin->options->agent.queue_limit_seconds)
        return "it has failed, or has only just come back from a long outage";
    return trouble;
}

static Csi__Usage usage_of(Csi__Unit unit, uint64_t total, uint64_t used, uint64_t available)
{
    return (Csi__Usage){PROTOBUF_C_MESSAGE_INIT(&csi__usage__descriptor), .available = available,
                        .total = total, .used = used, .unit = unit};
}

/* Returns how many it has. */
static size_t measure(const struct node_request *request, const struct stack *stack,
                      Csi__Usage usages[2])
{
    struct statvfs space;

    if (request->staging.is_block || statvfs(request->path, &space) < 0) {
        usages[0] = usage_of(CSI__UNIT__BYTES, stack->bytes, 0, 0);
        return 1;
    }
    usages[0] = usage_of(CSI__UNIT__BYTES, space.f_blocks * space.f_frsize,
                         (space.f_blocks - space.f_bfree) * space.f_frsize,
                         space.f_bavail * space.f_frsize);
    usages[1] =
        usage_of(CSI__UNIT__INODES, space.f_files, space.f_files - space.f_ffree, space.f_favail);
    return 2;
}

int node_get_stats(struct call *call)
{
    const Csi__NodeGetVolumeStatsRequest *message = call->request;
    Csi__NodeGetVolumeStatsResponse response = CSI__NODE_GET_VOLUME_STATS_RESPONSE__INIT;
    AUTO(node_request_done) struct node_request request = node_request_of(call);
    struct mount_point point = {0};
    struct stack stack = {0};
    Csi__Usage usages[2];
    int r = REQUIRE_TEXT(call, message, volume_id);

    if (r == 0)
        r = REQUIRE_TEXT(call, message, volume_path);
    if (r == 0)
        r = node_request_locate(&request, message->volume_id, message->volume_path, &point);
    if (r == 0)
        r = call_check(call, stack_find(request.staging.attachment_id, &stack, request.error));
    if (r < 0)
        return r;
    Csi__Condition condition = condition_of(find_trouble(&request, &stack, &point));
    response.volume_condition = &condition;
    response.usage = (Csi__Usage *[]){&usages[0], &usages[1]};
    response.n_usage = measure(&request, &stack, usages);
    return call_reply(call, &response.base);
}
