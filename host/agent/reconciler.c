#include "host/agent/reconciler.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "host/agent/path_monitor.h"
#include "host/devices.h"
#include "host/linux/run_state.h"
#include "host/mapping.h"

enum {
    RETRY_MS = 1000,
    LEFT_ALONE_MS = 10000,
    LIST_LOCAL_MS = 1000,
    MISSING_PATH_MS = 30000,
    /* The most map jobs that run at once. Those of one group are serialised by its lock, but a job
     * can also be waiting for stalled IO after it has released the lock. */
    MAPPINGS_MAX = 4,
    /* A poll that was under way during a detach may still list the attachment, so only the poll
     * after it can be trusted. */
    POLLS_TO_BE_CURRENT = 2,
};

/* An attachment that the API lists, or that has a multipath device on this host. */
struct tracked_attachment {
    struct list link;
    const struct reconciler *reconciler;
    char id[ID_SIZE];
    struct path_monitor monitor;

    /* From the last list that had the attachment, and empty before the first. */
    char tenant_id[ID_SIZE], volume_id[ID_SIZE], session_id[ID_SIZE], group[ID_SIZE];
    uint64_t size_bytes;
    uint64_t secret_generation; /* grows when the session's secrets are rotated */
    bool hides_session;         /* as in struct device_driver */
    bool is_listed, is_detached, has_failed;
    /* The poll_count at which the API began to deny a listed attachment, or 0. */
    uint64_t missed_at_poll;

    /* Maps or unmaps. It gets copies of the values that a new list may change while it runs. */
    struct job job;
    char job_group[ID_SIZE];
    uint64_t job_generation, applied_generation; /* of the secrets */
    struct mapping mapping;

    /* Unmaps the devices of all sessions but `cleanup_session_id`. It can wait for a dead node, and
     * is a job of its own so that it does not delay the next handover. */
    struct job cleanup;
    char cleanup_session_id[ID_SIZE];
};

static struct tracked_attachment *find_or_add(struct reconciler *reconciler, const char *id)
{
    list_for_each (struct tracked_attachment, tracked, &reconciler->tracked, link) {
        if (strcmp(tracked->id, id) == 0)
            return tracked;
    }
    struct tracked_attachment *added = id_is_valid(id, NULL) ? calloc(1, sizeof(*added)) : NULL;
    if (added) {
        added->reconciler = reconciler;
        memcpy(added->id, id, ID_SIZE);
        added->monitor.recovery.attachment_id = added->id;
        list_append(&reconciler->tracked, &added->link);
    }
    return added;
}

/* A new session means that the volume has moved to another node. A device that hides its session is
 * never seen to be superseded, and would keep waiting for an old node that has frozen. So its path
 * is failed here, which makes the agent replace it. */
static void update_session(struct tracked_attachment *tracked, const char *session_id)
{
    struct error ignored;
    struct multipath multipath;

    if (*tracked->session_id && tracked->hides_session &&
        multipath_find(tracked->id, &multipath, &ignored) > 0)
        multipath_set_path_active(&multipath, false);
    if (*tracked->session_id)
        log_info("%s has gone to another storage node", tracked->volume_id);
    snprintf(tracked->session_id, ID_SIZE, "%s", session_id);
}

static void update_health(struct tracked_attachment *tracked, const char *health)
{
    struct error ignored;

    tracked->has_failed = strcmp(health, "failed") == 0 || strcmp(health, "damaged") == 0 ||
                          strcmp(health, "lost") == 0;
    if (multipath_is_wanted(tracked->id) && !run_state_has(NOTE_HEALTH, tracked->id, health))
        run_state_write(NOTE_HEALTH, tracked->id, health, &ignored);
}

static void update_from_listing(struct tracked_attachment *tracked, const json_t *item)
{
    const struct device_driver *driver = driver_of(item);

    if (!*tracked->volume_id) {
        snprintf(tracked->tenant_id, ID_SIZE, "%s", json_text(item, "tenant_id"));
        snprintf(tracked->volume_id, ID_SIZE, "%s", json_text(item, "volume_id"));
        tracked->hides_session = driver && driver->hides_session;
    }
    if (!json_text_is(item, "session_id", tracked->session_id))
        update_session(tracked, json_text(item, "session_id"));
    snprintf(tracked->group, ID_SIZE, "%s", mapping_group_of(item));
    tracked->is_listed = true;
    tracked->size_bytes = attachment_size_of(item);
    tracked->secret_generation = json_count(item, "secret_generation");
    update_health(tracked, json_text(item, "health"));
}

static void apply_listing(struct reconciler *reconciler)
{
    const json_t *attachments = reconciler->poll.attachments, *item;
    size_t index;

    reconciler->poll_count++;
    list_for_each (struct tracked_attachment, tracked, &reconciler->tracked, link)
        tracked->is_listed = false;
    json_array_foreach (attachments, index, item) {
        bool is_attached = json_text_is(item, "state", "attached");
        struct tracked_attachment *tracked =
            is_attached ? find_or_add(reconciler, attachment_id_of(item)) : NULL;
        if (tracked)
            update_from_listing(tracked, item);
    }
    json_array_foreach (reconciler->poll.multipath_ids, index, item) {
        const json_t *listed = client_find_item(attachments, "id", json_string_value(item));
        struct tracked_attachment *tracked = find_or_add(reconciler, json_string_value(item));
        if (tracked && (!listed || json_text_is(listed, "state", "detaching")))
            tracked->is_detached = true;
    }
}

static void poll_api(struct reconciler *reconciler)
{
    struct job *job = &reconciler->poll.job;

    if (job_has_ended(job)) {
        job_report(job, "list the attachments of", reconciler->options->host);
        if (job->result >= 0)
            apply_listing(reconciler);
        /* A tenant's token does not tell the host's ID, and may not report either. */
        if (job->result >= 0 && *reconciler->poll.host_id)
            ability_report_update(&reconciler->ability_report, reconciler->poll.host_id);
    }
    if (job_is_due(job, reconciler->options->poll_seconds * 1000))
        api_poll_start(&reconciler->poll);
}

static void track_local_devices(struct reconciler *reconciler)
{
    json_auto_t *ids = reconciler->source->list_local(reconciler->options);

    for (size_t i = 0; i < json_array_size(ids); i++)
        find_or_add(reconciler, json_string_value(json_array_get(ids, i)));
    reconciler->listed_local_ms = monotonic_ms();
}

static void track_local_devices_if_due(struct reconciler *reconciler)
{
    if (monotonic_ms() - reconciler->listed_local_ms >= LIST_LOCAL_MS)
        track_local_devices(reconciler);
}

static void assume_missed_losses(struct reconciler *reconciler)
{
    list_for_each (struct tracked_attachment, tracked, &reconciler->tracked, link)
        tracked->monitor.recovery.may_have_missed_loss = true;
}

/* Fails the path of the multipath device that is on top of the disk, if there is one. */
static void fail_lost_path(void *context, const struct block_device *lost)
{
    const struct reconciler *reconciler = context;
    struct multipath multipath;
    struct error ignored;
    dev_t number = 0;

    if (block_device_number(lost, &number, &ignored) < 0)
        return;
    list_for_each (struct tracked_attachment, tracked, &reconciler->tracked, link) {
        if (multipath_find(tracked->id, &multipath, &ignored) > 0 && multipath.path == number)
            multipath_set_path_active(&multipath, false);
    }
}

void reconciler_log_warning(const char *sentence)
{
    log_warning("%s", sentence);
}

static int run_map(struct job *job)
{
    struct tracked_attachment *tracked = CONTAINER_OF(job, struct tracked_attachment, job);
    const struct options *options = tracked->reconciler->options;
    struct api_client api;
    const struct mapping_request request = {
        .key = {&api.client, tracked->tenant_id, tracked->volume_id, .host = options->host},
        .fused_reads = options->fused_reads,
        .is_repeated = true,
        .traffic_class = options->traffic_class,
        .needs_multipath = tracked->reconciler->source->needs_multipath,
        .group = tracked->job_group,
        .warn = reconciler_log_warning};
    struct client_error error;
    int r = api_connect(options, options->token_file, &api, &error)
                ?: mapping_reconcile(&request, tracked->id, &tracked->mapping, &error);

    job->error = error.message;
    return r;
}

static int run_cleanup(struct job *job)
{
    const struct tracked_attachment *tracked =
        CONTAINER_OF(job, struct tracked_attachment, cleanup);

    return devices_drop_superseded(tracked->id, tracked->cleanup_session_id, &job->error);
}

static int run_unmap(struct job *job)
{
    struct client_error error;
    int r = mapping_unmap_detached(CONTAINER_OF(job, struct tracked_attachment, job)->id, &error);

    job->error = error.message;
    return r;
}

static const char *name_of(const struct tracked_attachment *tracked)
{
    return *tracked->volume_id ? tracked->volume_id : tracked->id;
}

/* After berthctl has unmapped a volume, the device is missing before the API's list shows the
 * detach. Mapping it again then finds the attachment gone, or without its details. That is worth
 * reporting only if a newer list still has the attachment. */
static bool may_have_been_detached(struct tracked_attachment *tracked)
{
    const struct job *job = &tracked->job;
    uint64_t poll_count = tracked->reconciler->poll_count;
    bool is_missing = job->run == run_map && (job->result == -ENOENT || job->result == -ENODATA);

    tracked->missed_at_poll = is_missing ? tracked->missed_at_poll ?: poll_count : 0;
    return is_missing &&
           (!tracked->is_listed || poll_count < tracked->missed_at_poll + POLLS_TO_BE_CURRENT);
}

static void collect_job(struct reconciler *reconciler, struct tracked_attachment *tracked)
{
    struct job *job = &tracked->job;
    char size[SIZE_TEXT_SIZE];

    if (job_has_ended(&tracked->cleanup))
        job_report(&tracked->cleanup, "unmap the old device of", name_of(tracked));
    if (!job_has_ended(job))
        return;
    reconciler->mapping_count -= job->run == run_map;
    if (!may_have_been_detached(tracked))
        job_report(job, job->run == run_map ? "map" : "unmap", name_of(tracked));
    if (job->result >= 0 && job->run == run_map)
        tracked->applied_generation = tracked->job_generation;
    if (job->result > 0 && job->run == run_map)
        log_info("%s is %s, with %s", name_of(tracked), tracked->mapping.device,
                 format_size(size, tracked->mapping.size_bytes));
    else if (job->result > 0)
        log_info("%s has been detached, and is unmapped", name_of(tracked));
}

static void start_mapping(struct reconciler *reconciler, struct tracked_attachment *tracked)
{
    struct job *job = &tracked->job;

    if (!tracked->is_listed || reconciler->mapping_count == MAPPINGS_MAX || job->is_running ||
        !job_is_due(job, job->result == 0 ? LEFT_ALONE_MS : RETRY_MS))
        return;
    memcpy(tracked->job_group, tracked->group, ID_SIZE);
    tracked->job_generation = tracked->secret_generation;
    reconciler->mapping_count += job_start(job, run_map);
}

static void start_cleanup(struct tracked_attachment *tracked)
{
    struct job *job = &tracked->cleanup;

    if (!tracked->is_listed || tracked->hides_session || !job_is_due(job, RETRY_MS) ||
        (job->result == 0 && strcmp(tracked->cleanup_session_id, tracked->session_id) == 0))
        return;
    memcpy(tracked->cleanup_session_id, tracked->session_id, ID_SIZE);
    job_start(job, run_cleanup);
}

static bool has_outdated_connections(const struct tracked_attachment *tracked)
{
    return tracked->secret_generation != tracked->applied_generation ||
           (job_is_due(&tracked->job, MISSING_PATH_MS) &&
            tracked->monitor.recovery.path_count < tracked->mapping.wanted_path_count);
}

/* Returns whether the attachment needs a map job: to make or grow its multipath device, to give
 * that device another path, or to update its connections. */
static bool check_device(struct tracked_attachment *tracked)
{
    struct path_monitor_input input = {name_of(tracked),
                                       tracked->reconciler->options->queue_limit_seconds * 1000,
                                       .has_failed = tracked->has_failed};
    struct error ignored;
    struct multipath multipath;

    if (multipath_find(tracked->id, &multipath, &ignored) <= 0 || !multipath.bytes)
        return true;
    if (multipath.is_suspended)
        multipath_resume_abandoned(&multipath);
    /* Fail its IO now. The job that removes the device may have to wait for the lock, and the
     * device's users must not wait with it. */
    if (tracked->is_detached || !*multipath.link) {
        multipath_set_queueing(&multipath, false);
        return false;
    }
    /* While polls fail, the last list may be older than the device, and cannot show that the device
     * is superseded. */
    input.is_superseded = tracked->is_listed && !*tracked->reconciler->poll.job.reported.text &&
                          devices_are_superseded(&multipath, tracked->session_id);
    bool needs_path = path_monitor_check(&tracked->monitor, &multipath, &input);
    return (needs_path && !tracked->has_failed) || multipath.bytes < tracked->size_bytes ||
           input.is_superseded || has_outdated_connections(tracked) ||
           access(multipath.link, F_OK) < 0;
}

static bool is_idle(struct tracked_attachment *tracked)
{
    return !tracked->job.is_running && !tracked->cleanup.is_running &&
           path_recovery_is_idle(&tracked->monitor.recovery);
}

static void drop_if_done(struct tracked_attachment *tracked)
{
    if (!tracked->is_listed && !multipath_is_wanted(tracked->id) && is_idle(tracked)) {
        run_state_remove(NOTE_HEALTH, tracked->id);
        list_remove(&tracked->link);
        free(tracked);
    }
}

static void reconcile(struct reconciler *reconciler, struct tracked_attachment *tracked)
{
    collect_job(reconciler, tracked);
    bool needs_mapping = check_device(tracked);

    if (tracked->is_detached && multipath_is_wanted(tracked->id) &&
        job_is_due(&tracked->job, RETRY_MS))
        job_start(&tracked->job, run_unmap);
    else if (!tracked->is_detached && needs_mapping)
        start_mapping(reconciler, tracked);
    else if (!tracked->is_detached)
        start_cleanup(tracked);
    drop_if_done(tracked);
}

void reconciler_init(struct reconciler *reconciler, const struct options *options,
                     const struct reconciler_source *source)
{
    *reconciler =
        (struct reconciler){.options = options,
                            .source = source,
                            .ability_report = {.options = options},
                            .port_defaults = {.class = options->traffic_class},
                            .poll = {.options = options, .list = source->list_attachments}};
    list_init(&reconciler->tracked);
    track_local_devices(reconciler);
    assume_missed_losses(reconciler);
}

void reconciler_tick(struct reconciler *reconciler)
{
    port_defaults_tick(&reconciler->port_defaults);
    track_local_devices_if_due(reconciler);
    poll_api(reconciler);
    for_each_driver (driver) {
        if (driver->tick && !driver->tick(fail_lost_path, reconciler))
            assume_missed_losses(reconciler);
    }
    list_for_each (struct tracked_attachment, tracked, &reconciler->tracked, link)
        reconcile(reconciler, tracked);
}

/* Drops what the reconciler knows, which will be stale by the time it takes over again. */
void reconciler_stand_by(struct reconciler *reconciler)
{
    for_each_driver (driver) {
        if (driver->stand_by)
            driver->stand_by();
    }
    track_local_devices_if_due(reconciler);
    list_for_each (struct tracked_attachment, tracked, &reconciler->tracked, link) {
        collect_job(reconciler, tracked);
        path_monitor_reset(&tracked->monitor);
        tracked->is_listed = false;
        drop_if_done(tracked);
    }
}

bool reconciler_stop(struct reconciler *reconciler)
{
    bool all_idle = job_has_ended(&reconciler->poll.job) || !reconciler->poll.job.is_running;

    all_idle &= ability_report_stop(&reconciler->ability_report);
    all_idle &= port_defaults_stop(&reconciler->port_defaults);
    list_for_each (struct tracked_attachment, tracked, &reconciler->tracked, link) {
        collect_job(reconciler, tracked);
        all_idle &= is_idle(tracked);
    }
    return all_idle;
}

void reconciler_describe(const struct reconciler *reconciler, char *text, size_t size)
{
    const char *failure = reconciler->poll.job.reported.text;
    unsigned count = 0, in_outage = 0, failing = 0;

    list_for_each (struct tracked_attachment, tracked, &reconciler->tracked, link) {
        count++;
        in_outage += tracked->monitor.is_in_outage;
        failing += *tracked->job.reported.text != '\0';
    }
    snprintf(text, size, "Volumes: %u (%u in an outage, %u in trouble)%s%s", count, in_outage,
             failing, *failure ? "; " : "", failure);
}
