#include "host/agent/keeper.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/units.h"
#include "host/agent/guard.h"
#include "host/agent/reconnector.h"
#include "host/kernel_nbd.h"
#include "host/mapping.h"
#include "host/run_state.h"

enum {
    RETRY_MS = 1000,
    LEFT_ALONE_MS = 10000,
    RECALL_MS = 1000,
    /* They take turns at the host's lock, but one may wait for stalled IO without it. */
    MAPPINGS_MAX = 4,
};

/* An attachment that the API lists, or that has a stack here. */
struct kept {
    struct list link;
    const struct options *options;
    char id[ID_SIZE];
    char tenant_id[ID_SIZE], volume_id[ID_SIZE]; /* empty until it has been listed */
    uint64_t size_bytes;
    bool is_listed, is_gone, has_failed;
    struct guard guard;
    struct job job;
    struct mapping mapping;
};

static struct kept *find_or_add(struct keeper *keeper, const char *id)
{
    list_for_each (struct kept, kept, &keeper->kept, link) {
        if (strcmp(kept->id, id) == 0)
            return kept;
    }
    struct kept *added = id_is_valid(id, NULL) ? calloc(1, sizeof(*added)) : NULL;
    if (added) {
        added->options = keeper->options;
        memcpy(added->id, id, ID_SIZE);
        added->guard.attachment_id = added->id;
        list_append(&keeper->kept, &added->link);
    }
    return added;
}

static void take_listed(struct kept *kept, const json_t *item)
{
    if (!*kept->volume_id) {
        snprintf(kept->tenant_id, ID_SIZE, "%s", attachment_text(item, "tenant_id"));
        snprintf(kept->volume_id, ID_SIZE, "%s", attachment_text(item, "volume_id"));
    }
    kept->is_listed = true;
    kept->size_bytes = attachment_size_of(item);
    kept->has_failed = strcmp(attachment_text(item, "health"), "failed") == 0;
}

static void take_news(struct keeper *keeper)
{
    const json_t *attachments = keeper->poll.attachments, *item;
    size_t index;

    list_for_each (struct kept, kept, &keeper->kept, link)
        kept->is_listed = false;
    json_array_foreach (attachments, index, item) {
        bool is_attached = strcmp(attachment_text(item, "state"), "attached") == 0;
        struct kept *kept = is_attached ? find_or_add(keeper, attachment_id_of(item)) : NULL;
        if (kept)
            take_listed(kept, item);
    }
    json_array_foreach (keeper->poll.stacked, index, item) {
        const json_t *listed = client_find_item(attachments, "id", json_string_value(item));
        struct kept *kept = find_or_add(keeper, json_string_value(item));
        if (kept && (!listed || strcmp(attachment_text(listed, "state"), "detaching") == 0))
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
        job_start(job, api_poll_run);
}

/* Those that berthctl or an earlier agent has made are guarded whether or not the API answers. */
static void recall_stacks(struct keeper *keeper)
{
    json_auto_t *ids = run_state_recall(NOTE_STACKED, NULL);

    for (size_t i = 0; i < json_array_size(ids); i++)
        find_or_add(keeper, json_string_value(json_array_get(ids, i)));
    keeper->recalled_ms = monotonic_ms();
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

static int keep(struct job *job)
{
    struct kept *kept = CONTAINER_OF(job, struct kept, job);
    struct api_client api;
    const struct mapping_request request = {
        .key = {&api.client, kept->tenant_id, kept->volume_id, .host = kept->options->host},
        .forbids_fused_reads = kept->options->forbids_fused_reads,
        .is_repeated = true};

    return api_connect(kept->options, &api, &job->error)
               ?: mapping_keep(&request, kept->id, &kept->mapping, &job->error);
}

static int retire(struct job *job)
{
    return mapping_retire(CONTAINER_OF(job, struct kept, job)->id, &job->error);
}

static const char *name_of(const struct kept *kept)
{
    return *kept->volume_id ? kept->volume_id : kept->id;
}

static void collect_job(struct keeper *keeper, struct kept *kept)
{
    struct job *job = &kept->job;
    char size[SIZE_TEXT_SIZE];

    if (!job_has_ended(job))
        return;
    keeper->mapping_count -= job->run == keep;
    job_report(job, job->run == keep ? "map" : "unmap", name_of(kept));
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
    job_start(job, keep);
    keeper->mapping_count += job->is_running;
}

/* Returns whether the stack has to be made, grown or given another path. */
static bool watch_stack(struct kept *kept)
{
    const struct guard_order order = {name_of(kept), kept->options->queue_limit_seconds * 1000,
                                      kept->has_failed};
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
    bool needs_path = guard_check(&kept->guard, &stack, &order);
    return (needs_path && !kept->has_failed) || stack.bytes < kept->size_bytes ||
           access(stack.link, F_OK) < 0;
}

static void look_after(struct keeper *keeper, struct kept *kept)
{
    collect_job(keeper, kept);
    bool needs_keeping = watch_stack(kept);
    bool is_stacked = run_state_has(NOTE_STACKED, kept->id, NULL);

    if (kept->is_gone && is_stacked && job_is_due(&kept->job, RETRY_MS))
        job_start(&kept->job, retire);
    else if (!kept->is_gone && needs_keeping)
        start_keeping(keeper, kept);
    if (!kept->is_listed && !is_stacked && !kept->job.is_running && guard_is_idle(&kept->guard)) {
        list_remove(&kept->link);
        free(kept);
    }
}

void keeper_init(struct keeper *keeper, const struct options *options)
{
    *keeper = (struct keeper){.options = options, .poll.options = options};
    list_init(&keeper->kept);
    recall_stacks(keeper);
    doubt_nbd(keeper);
}

void keeper_take_turn(struct keeper *keeper)
{
    if (monotonic_ms() - keeper->recalled_ms >= RECALL_MS)
        recall_stacks(keeper);
    poll_api(keeper);
    hear_of_nbd(keeper);
    reconnector_tidy();
    list_for_each (struct kept, kept, &keeper->kept, link)
        look_after(keeper, kept);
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
