/* A staged volume's use of space, and its health as this node sees it. It claims nothing and does
 * no IO, so it also answers during an outage. */
#include <string.h>
#include <sys/statvfs.h>

#include "host/csi/health.h"
#include "host/csi/methods.h"
#include "host/csi/node/request.h"
#include "host/devices.h"
#include "host/linux/run_state.h"

/* This function and the next two say what is wrong, or return NULL. */
static const char *find_filesystem_fault(const struct node_request *request,
                                         const struct mount_point *point)
{
    bool has_turned = point->is_read_only && request->staging.writes;

    return filesystem_find_fault(point->device, request->path)
               ?: has_turned ? "its filesystem has turned read-only"
                             : NULL;
}

/* "unknown" is no fault. It means that the API cannot reach the storage node, which IO does not
 * depend on. */
static const char *find_listed_fault(const char *health)
{
    return *health && strcmp(health, "unknown") != 0 ? health_describe(health) : NULL;
}

static const char *find_fault(const struct node_request *request, const struct multipath *multipath,
                              const struct mount_point *point, const char *health)
{
    const struct staging *staging = &request->staging;
    const char *fault = find_listed_fault(health);

    if (!*multipath->link)
        return "it has been detached from this node, and fails all IO";
    if (fault)
        return fault;
    if (!devices_are_connected(staging->attachment_id))
        return multipath->is_queueing ? "it has lost its storage node, and IO waits"
                                      : "it has lost its storage node, and IO fails";
    fault = staging->is_block ? NULL : find_filesystem_fault(request, point);
    if (!fault && !multipath->is_queueing &&
        request->call->plugin->options->agent.queue_limit_seconds)
        return "it has failed, or has only just come back from a long outage";
    return fault;
}

static Csi__Usage usage_of(Csi__Unit unit, uint64_t total, uint64_t used, uint64_t available)
{
    return (Csi__Usage){PROTOBUF_C_MESSAGE_INIT(&csi__usage__descriptor), .available = available,
                        .total = total, .used = used, .unit = unit};
}

/* Returns how many of `usages` it has filled in. */
static size_t measure(const struct node_request *request, const struct multipath *multipath,
                      Csi__Usage usages[2])
{
    struct statvfs space;

    if (request->staging.is_block || statvfs(request->path, &space) < 0) {
        usages[0] = usage_of(CSI__UNIT__BYTES, multipath->bytes, 0, 0);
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
    struct multipath multipath = {0};
    char health[RUN_STATE_LABEL_SIZE] = "";
    Csi__Usage usages[2];
    int r = REQUIRE_TEXT(call, message, volume_id);

    if (r == 0)
        r = REQUIRE_TEXT(call, message, volume_path);
    if (r == 0)
        r = node_request_locate(&request, message->volume_id, message->volume_path, &point);
    if (r == 0)
        r = call_check(call,
                       multipath_find(request.staging.attachment_id, &multipath, request.error));
    if (r < 0)
        return r;
    run_state_read(NOTE_HEALTH, request.staging.attachment_id, health);
    Csi__Condition condition = health_condition(find_fault(&request, &multipath, &point, health));
    response.volume_condition = &condition;
    response.usage = (Csi__Usage *[]){&usages[0], &usages[1]};
    response.n_usage = measure(&request, &multipath, usages);
    return call_reply(call, &response.base);
}
