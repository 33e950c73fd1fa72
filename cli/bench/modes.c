#include "cli/bench/modes.h"

#include "cli/bench/measure.h"
#include "cli/output/terminal.h"
#include "host/drivers/rnbd_fused_reads.h"

struct mode {
    const char *name;
    enum fused_reads fused_reads;
};

static const struct mode plain = {"plain", FUSED_READS_NEVER};
static const struct mode fused = {"fused", FUSED_READS_ALWAYS};

typedef int step_function(const struct session *session, json_t *report, struct error *error);

static void set_result(json_t *report, const char *result, const char *reason)
{
    json_object_set_new(report, "result", json_string(result));
    json_object_set_new(report, "reason", json_string(reason) ?: json_null());
}

static bool has_result(const json_t *report, const char *result)
{
    return json_text_is(report, "result", result);
}

/* Runs the step in a new session over the paths, and gives the report its result. */
static int run_step(struct bench *bench, const struct mode *mode, const struct path_list *paths,
                    step_function *step, json_t *report)
{
    struct session session;
    struct error cause;
    int r = session_begin(&session, bench, mode->fused_reads);

    if (r < 0)
        return session_end(&session, r);
    int outcome = session_open(&session, paths, &cause) ?: step(&session, report, &cause);
    if (outcome < 0)
        session_abandon(&session);
    /* A signal can fail any step, but it cannot make data wrong. */
    r = bench_check_signal(bench);
    if (outcome == 0)
        set_result(report, "passed", NULL);
    else if (r == 0 || outcome == -EILSEQ)
        set_result(report, outcome == -ENOTSUP ? "refused" : "failed", cause.text);
    return session_end(&session, r);
}

static int check_path(struct bench *bench, const struct mode *mode, const struct offered_path *path,
                      json_t *reports, struct path_list *passed)
{
    json_auto_t *report = json_pack("{ss ss sn s[]}", "address", path->address, "result",
                                    "unfinished", "reason", "traffic");

    terminal_note("checking %s with %s reads", path->address, mode->name);
    json_array_append(reports, report);
    int r = run_step(bench, mode, &(struct path_list){1, {*path}}, measure_round_trip, report);
    if (has_result(report, "passed"))
        passed->paths[passed->count++] = *path;
    return r;
}

/* A failed path fails its mode, whatever the other paths have measured. */
static void take_result_of_paths(json_t *report, bool has_measured)
{
    const json_t *paths = json_object_get(report, "paths");
    const json_t *failed = client_find_item(paths, "result", "failed");
    struct error reason;

    if (failed && !has_result(report, "failed")) {
        error_format(&reason, "the path %s has failed: %s", json_text(failed, "address"),
                     json_text(failed, "reason"));
        set_result(report, "failed", reason.text);
    } else if (!has_measured && has_result(json_array_get(paths, 0), "refused")) {
        set_result(report, "refused", json_text(json_array_get(paths, 0), "reason"));
    }
}

static json_t *add_report(json_t *reports, const struct mode *mode)
{
    json_t *report = json_pack("{ss ss sn s[] s[] s[]}", "reads", mode->name, "result",
                               "unfinished", "reason", "paths", "loads", "traffic");

    return json_array_append_new(reports, report) == 0 ? report : NULL;
}

static int run_mode(struct bench *bench, const struct mode *mode, const struct path_list *offered,
                    json_t *reports)
{
    json_t *report = add_report(reports, mode);
    struct path_list passed = {0};
    int r = 0;

    for (unsigned i = 0; r == 0 && i < offered->count; i++)
        r = check_path(bench, mode, &offered->paths[i], json_object_get(report, "paths"), &passed);
    if (r == 0 && passed.count) {
        terminal_note("measuring with %s reads", mode->name);
        r = run_step(bench, mode, &passed, measure_loads, report);
    }
    take_result_of_paths(report, passed.count);
    return r;
}

/* Only an attachment tells a tenant the node's paths. */
static int list_paths(struct bench *bench, struct path_list *offered)
{
    struct session session;
    int r = session_begin(&session, bench, FUSED_READS_NEVER);

    *offered = session.offered;
    return session_end(&session, r);
}

static const char *reason_to_skip_fused(enum fused_reads wish)
{
    const char *release = running_kernel_release();
    struct error ignored;

    if (rnbd_choose_fused_reads(wish, release, &ignored) > 0)
        return NULL;
    if (wish == FUSED_READS_NEVER)
        return "--no-fused-reads was given";
    return rnbd_choose_fused_reads(FUSED_READS_ALWAYS, release, &ignored) > 0
               ? "this kernel is not known to take them; --fused-reads tries them anyway"
               : "they would hang this kernel";
}

int modes_run(struct bench *bench, enum fused_reads wish, json_t *reports)
{
    const char *reason = reason_to_skip_fused(wish);
    struct path_list offered;
    int r = list_paths(bench, &offered) ?: run_mode(bench, &plain, &offered, reports);

    if (r < 0 || !bench->protocol->driver->fuses_reads)
        return r;
    if (!reason)
        return run_mode(bench, &fused, &offered, reports);
    set_result(add_report(reports, &fused), "skipped", reason);
    return 0;
}

int modes_judge(const json_t *reports, struct client_error *error)
{
    const json_t *failed = client_find_item(reports, "result", "failed");

    if (failed)
        return client_fail(error, -EIO, "with %s reads, %s", json_text(failed, "reads"),
                           json_text(failed, "reason"));
    if (client_find_item(reports, "result", "passed"))
        return 0;
    return client_fail(error, -EIO, "nothing could be measured: %s",
                       json_text(json_array_get(reports, 0), "reason"));
}
