#include "host/agent/ability_report.h"

#include "common/clock.h"
#include "common/text.h"
#include "host/agent/api_calls.h"

enum {
    DETECT_MS = 5000,
    FIND_MODULES_MS = 60000,
    /* A catalog that has been restored may lack the last report. */
    REPEAT_MS = 600000,
};

static bool is_older(uint64_t time_ms, uint64_t age_ms)
{
    return !time_ms || monotonic_ms() - time_ms >= age_ms;
}

static int run_report(struct job *job)
{
    struct ability_report *report = CONTAINER_OF(job, struct ability_report, job);
    const struct options *options = report->options;
    struct client_error error;
    struct api_client api;

    if (is_older(report->found_modules_ms, FIND_MODULES_MS)) {
        report->installed = abilities_find_modules();
        report->found_modules_ms = monotonic_ms();
    }
    const struct abilities present = abilities_detect(&report->installed, options->fused_reads);
    if (!is_older(report->sent_ms, REPEAT_MS) &&
        memcmp(&present, &report->sent, sizeof(present)) == 0)
        return 0;
    int r = api_connect(options, options->token_file, &api, &error)
                ?: abilities_send(&api.client, report->host_id, &present, &error);
    report->sent = present;
    report->sent_ms = r < 0 ? 0 : monotonic_ms();
    job->error = error.message;
    return r;
}

void ability_report_update(struct ability_report *report, const char *host_id)
{
    struct job *job = &report->job;

    if (job_has_ended(job))
        job_report(job, "report the abilities of", report->options->host);
    if (!job_is_due(job, DETECT_MS))
        return;
    if (!text_equals(report->host_id, host_id))
        report->sent_ms = 0;
    TEXT_SET(report->host_id, host_id);
    job_start(job, run_report);
}

bool ability_report_stop(struct ability_report *report)
{
    return job_has_ended(&report->job) || !report->job.is_running;
}
