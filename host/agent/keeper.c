#include "host/agent/keeper.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "host/agent/guard.h"
#include "host/agent/reconnector.h"
#include "host/devices.h"
#include "host/kernel_nbd.h"
#include "host/mapping.h"
#include "host/run_state.h"

enum {
    RETRY_MS = 1000,
    LEFT_ALONE_MS = 10000,
    RECALL_MS = 1000,
    MISSING_PATH_MS = 30000,
    /* Those of a group take turns, but one may wait for stalled IO without its lock. */
    MAPPINGS_MAX = 4,
    /* After a detach, the poll that is under way may still list the attachment. */
    POLLS_TO_BE_CURRENT = 2,
};

/* An attachment that the API lists, or that has a stack here. */
struct kept {
    struct list link;
    const struct keeper *keeper;
    char id[ID_SIZE];
    /* Empty until it has been listed. */
    char tenant_id[ID_SIZE], volume_id[ID_SIZE];
    char session_id[ID_SIZE]; /* as last listed */
    char job_session_id[ID_SIZE];
    uint64_t size_bytes;
    uint64_t secret_generation, job_generation, applied_generation; /* of NVMe */
    bool is_nbd, is_listed, is_gone, has_failed;
    uint64_t missed_at_poll; /* since when the API has denied what it had listed, or 0 */
    struct guard guard;
    struct job job;
    struct mapping mapping;

    /* It can wait for a dead node, and so must not stand in the way of the next handover. */
    struct job tidying;
    char tidy_session_id[ID_SIZE]; /* no device of another is left, once the job has succeeded */
};

static struct kept *find_or_add(struct keeper *keeper, const char *id)
{
    list_for_each (struct kept, kept, &keeper->kept, link) {
        if (strcmp(kept->id, id) == 0)
            return kept;
    }
    struct kept *added = id_is_valid(id, NULL) ? calloc(1, sizeof(*added)) : NULL;
    if (added) {
        added->keeper = keeper;
        memcpy(added->id, id, ID_SIZE);
        added->guard.attachment_id = added->id;
        list_append(&keeper->kept, &added->link);
    }
    return added;
}

/* An NBD device does not show its session, and would wait for a node that has only frozen. */
static void take_session(struct kept *kept, const char *session_id)
{
    struct error ignored;
    struct stack stack;

    if (*kept->session_id && kept->is_nbd && stack_find(kept->id, &stack, &ignored) > 0)
        stack_set_path_active(&stack, false);
    if (*kept->session_id)
        log_info("%s has gone to another storage node", kept->volume_id);
    snprintf(kept->session_id, ID_SIZE, "%s", session_id);
}

static void take_health(struct kept *kept, const char *health)
{
    struct error ignored;

    kept->has_failed = strcmp(health, "failed") == 0 || strcmp(health, "damaged") == 0 ||
                       strcmp(health, "lost") == 0;
    if (run_state_has(NOTE_STACKED, kept->id, NULL) &&
        !run_state_has(NOTE_HEALTH, kept->id, health))
        run_state_remember(NOTE_HEALTH, kept->id, health, &ignored);
}

static void take_listed(struct kept *kept, const json_t *item)
{
    if (!*kept->volume_id) {
        snprintf(kept->tenant_id, ID_SIZE, "%s", json_text(item, "tenant_id"));
        snprintf(kept->volume_id, ID_SIZE, "%s", json_text(item, "volume_id"));
        kept->is_nbd = attachment_protocol_of(item) == PROTOCOL_NBD;
    }
    if (!json_text_is(item, "session_id", kept->session_id))
        take_session(kept, json_text(item, "session_id"));
    kept->is_listed = true;
    kept->size_bytes = attachment_size_of(item);
    kept->secret_generation = json_count(item, "secret_generation");
    take_health(kept, json_text(item, "health"));
}

static void take_news(struct keeper *keeper)
{
    const json_t *attachments = keeper->poll.attachments, *item;
    size_t index;

    keeper->poll_count++;
    list_for_each (struct kept, kept, &keeper->kept, link)
        kept->is_listed = false;
    json_array_foreach (attachments, index, item) {
        bool is_attached = json_text_is(item, "state", "attached");
        struct kept *kept = is_attached ? find_or_add(keeper, attachment_id_of(item)) : NULL;
        if (kept)
            take_listed(kept, item);
    }
    json_array_foreach (keeper->poll.stacked, index, item) {
        const json_t *listed = client_find_item(attachments, "id", json_string_value(item));
        struct kept *kept = find_or_add(keeper, json_string_value(item));
        if (kept && (!listed || json_text_is(listed, "state", "detaching")))
            kept->is_gone = true;
    }
}

static void poll_api(struct keeper *keeper)
{
    struct job *job = &keeper->poll.job;

    if (job_has_ended(job)) {
        job_report(job, "list the attachments of", keeper->options->host);
        if (job->result >= 0)
            take_news(keeper);
    }
    if (job_is_due(job, keeper->options->poll_seconds * 1000))
        job_start(job, keeper->charge->poll);
}

static void recall_stacks(struct keeper *keeper)
{
    json_auto_t *ids = keeper->charge->recall(keeper->options);

    for (size_t i = 0; i < json_array_size(ids); i++)
        find_or_add(keeper, json_string_value(json_array_get(ids, i)));
    keeper->recalled_ms = monotonic_ms();
}

static void recall_if_due(struct keeper *keeper)
{
    if (monotonic_ms() - keeper->recalled_ms >= RECALL_MS)
        recall_stacks(keeper);
}

static void doubt_nbd(struct keeper *keeper)
{
    list_for_each (struct kept, kept, &keeper->kept, link)
        kept->guard.is_in_doubt = true;
}

static void fail_path_if_on(const struct kept *kept, const struct disk *lost)
{
    struct error ignored;
    struct stack stack;
    dev_t number = 0;

    if (stack_find(kept->id, &stack, &ignored) > 0 && disk_number(lost, &number, &ignored) == 0 &&
        stack.path == number)
        stack_set_path_active(&stack, false);
}

static void hear_of_nbd(struct keeper *keeper)
{
    struct disk lost;
    int r;

    if (!keeper->nbd_losses &&
        (access("/sys/module/nbd", F_OK) < 0 || kernel_nbd_watch(&keeper->nbd_losses) < 0))
        return;
    while ((r = kernel_nbd_next_loss(keeper->nbd_losses, &lost)) > 0) {
        list_for_each (struct kept, kept, &keeper->kept, link)
            fail_path_if_on(kept, &lost);
    }
    if (r < 0)
        doubt_nbd(keeper);
}

void keeper_log_warning(const char *sentence)
{
    log_warning("%s", sentence);
}

static int keep(struct job *job)
{
    struct kept *kept = CONTAINER_OF(job, struct kept, job);
    const struct options *options = kept->keeper->options;
    struct api_client api;
    const struct mapping_request request = {
        .key = {&api.client, kept->tenant_id, kept->volume_id, .host = options->host},
        .forbids_fused_reads = options->forbids_fused_reads,
        .is_repeated = true,
        .needs_stack = kept->keeper->charge->needs_stack,
        .group = kept->is_nbd ? MAPPING_GROUP_OF_NBD : kept->job_session_id,
        .warn = keeper_log_warning};

    return api_connect(options, options->token_file, &api, &job->error)
               ?: mapping_keep(&request, kept->id, &kept->mapping, &job->error);
}

static int tidy(struct job *job)
{
    const struct kept *kept = CONTAINER_OF(job, struct kept, tidying);

    return devices_drop_superseded(kept->id, kept->tidy_session_id, &job->error.message);
}

static int retire(struct job *job)
{
    return mapping_retire(CONTAINER_OF(job, struct kept, job)->id, &job->error);
}

static const char *name_of(const struct kept *kept)
{
    return *kept->volume_id ? kept->volume_id : kept->id;
}

/* After an unmap, the device is missing before the list says why. Mapping it again then finds the
 * attachment gone or without its details, which is trouble only if a newer list still has it. */
static bool may_have_been_detached(struct kept *kept)
{
    const struct job *job = &kept->job;
    uint64_t poll_count = kept->keeper->poll_count;
    bool is_missing = job->run == keep && (job->result == -ENOENT || job->result == -ENODATA);

    kept->missed_at_poll = is_missing ? kept->missed_at_poll ?: poll_count : 0;
    return is_missing &&
           (!kept->is_listed || poll_count < kept->missed_at_poll + POLLS_TO_BE_CURRENT);
}

static void collect_job(struct keeper *keeper, struct kept *kept)
{
    struct job *job = &kept->job;
    char size[SIZE_TEXT_SIZE];

    if (job_has_ended(&kept->tidying))
        job_report(&kept->tidying, "unmap the old device of", name_of(kept));
    if (!job_has_ended(job))
        return;
    keeper->mapping_count -= job->run == keep;
    if (!may_have_been_detached(kept))
        job_report(job, job->run == keep ? "map" : "unmap", name_of(kept));
    if (job->result >= 0 && job->run == keep)
        kept->applied_generation = kept->job_generation;
    if (job->result > 0 && job->run == keep)
        log_info("%s is %s, with %s", name_of(kept), kept->mapping.device,
                 format_size(size, kept->mapping.size_bytes));
    else if (job->result > 0)
        log_info("%s has been detached, and is unmapped", name_of(kept));
}

static void start_keeping(struct keeper *keeper, struct kept *kept)
{
    struct job *job = &kept->job;

    if (!kept->is_listed || keeper->mapping_count == MAPPINGS_MAX || job->is_running ||
        !job_is_due(job, job->result == 0 ? LEFT_ALONE_MS : RETRY_MS))
        return;
    memcpy(kept->job_session_id, kept->session_id, ID_SIZE);
    kept->job_generation = kept->secret_generation;
    job_start(job, keep);
    keeper->mapping_count += job->is_running;
}

static void start_tidying(struct kept *kept)
{
    struct job *job = &kept->tidying;

    if (!kept->is_listed || kept->is_nbd || !job_is_due(job, RETRY_MS) ||
        (job->result == 0 && strcmp(kept->tidy_session_id, kept->session_id) == 0))
        return;
    memcpy(kept->tidy_session_id, kept->session_id, ID_SIZE);
    job_start(job, tidy);
}

static bool has_outdated_controllers(const struct kept *kept)
{
    return kept->secret_generation != kept->applied_generation ||
           (job_is_due(&kept->job, MISSING_PATH_MS) &&
            kept->guard.nvme_paths < kept->mapping.nvme_paths);
}

/* Returns whether the stack has to be made, grown or given another path. */
static bool watch_stack(struct kept *kept)
{
    struct guard_order order = {name_of(kept), kept->keeper->options->queue_limit_seconds * 1000,
                                .has_failed = kept->has_failed};
    struct error ignored;
    struct stack stack;

    if (stack_find(kept->id, &stack, &ignored) <= 0 || !stack.bytes)
        return true;
    if (stack.is_suspended)
        stack_resume_abandoned(&stack);
    /* The job that removes it may have to wait for the lock, and its users must not. */
    if (kept->is_gone || !*stack.link) {
        stack_set_queueing(&stack, false);
        return false;
    }
    /* An old list may be behind the device. */
    order.is_superseded = kept->is_listed && !*kept->keeper->poll.job.reported.text &&
                          devices_are_superseded(&stack, kept->session_id);
    bool needs_path = guard_check(&kept->guard, &stack, &order);
    return (needs_path && !kept->has_failed) || stack.bytes < kept->size_bytes ||
           order.is_superseded || has_outdated_controllers(kept) || access(stack.link, F_OK) < 0;
}

static bool is_idle(struct kept *kept)
{
    return !kept->job.is_running && !kept->tidying.is_running && guard_is_idle(&kept->guard);
}

static void drop_if_done(struct kept *kept)
{
    if (!kept->is_listed && !run_state_has(NOTE_STACKED, kept->id, NULL) && is_idle(kept)) {
        run_state_forget_note(NOTE_HEALTH, kept->id);
        list_remove(&kept->link);
        free(kept);
    }
}

static void look_after(struct keeper *keeper, struct kept *kept)
{
    collect_job(keeper, kept);
    bool needs_keeping = watch_stack(kept);

    if (kept->is_gone && run_state_has(NOTE_STACKED, kept->id, NULL) &&
        job_is_due(&kept->job, RETRY_MS))
        job_start(&kept->job, retire);
    else if (!kept->is_gone && needs_keeping)
        start_keeping(keeper, kept);
    else if (!kept->is_gone)
        start_tidying(kept);
    drop_if_done(kept);
}

void keeper_init(struct keeper *keeper, const struct options *options,
                 const struct keeper_charge *charge)
{
    *keeper = (struct keeper){.options = options, .charge = charge, .poll.options = options};
    list_init(&keeper->kept);
    recall_stacks(keeper);
    doubt_nbd(keeper);
}

void keeper_take_turn(struct keeper *keeper)
{
    recall_if_due(keeper);
    poll_api(keeper);
    hear_of_nbd(keeper);
    reconnector_tidy();
    list_for_each (struct kept, kept, &keeper->kept, link)
        look_after(keeper, kept);
}

/* What it has seen and heard will be stale when it takes over again. */
void keeper_stand_by(struct keeper *keeper)
{
    kernel_nbd_unwatch(&keeper->nbd_losses);
    recall_if_due(keeper);
    list_for_each (struct kept, kept, &keeper->kept, link) {
        collect_job(keeper, kept);
        guard_forget(&kept->guard);
        kept->is_listed = false;
        drop_if_done(kept);
    }
}

bool keeper_stop(struct keeper *keeper)
{
    bool all_idle = job_has_ended(&keeper->poll.job) || !keeper->poll.job.is_running;

    list_for_each (struct kept, kept, &keeper->kept, link) {
        collect_job(keeper, kept);
        all_idle &= is_idle(kept);
    }
    return all_idle;
}

void keeper_describe(const struct keeper *keeper, char *text, size_t size)
{
    const char *trouble = keeper->poll.job.reported.text;
    unsigned count = 0, in_outage = 0, troubled = 0;

    list_for_each (struct kept, kept, &keeper->kept, link) {
        count++;
        in_outage += kept->guard.is_in_outage;
        troubled += *kept->job.reported.text != '\0';
    }
    snprintf(text, size, "Volumes: %u (%u in an outage, %u in trouble)%s%s", count, in_outage,
             troubled, *trouble ? "; " : "", trouble);
}
