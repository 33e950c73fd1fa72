/* What the node's RDMA cards can serve. berth-blockd tries that out, with the library that it will
 * really use. */
#include <string.h>

#include "cli/doctor/checks.h"
#include "common/os/process.h"

static void read_verdicts(FILE *output, void *verdicts)
{
    *(json_t **)verdicts = json_loadf(output, 0, NULL);
}

static bool has_result(const json_t *verdict, const char *result)
{
    return strcmp(json_text(verdict, "result"), result) == 0;
}

static bool is_served_elsewhere(const json_t *verdicts, const json_t *unfit)
{
    const json_t *verdict;
    size_t index;

    json_array_foreach (verdicts, index, verdict) {
        if (!has_result(verdict, "unfit") &&
            strcmp(json_text(verdict, "protocol"), json_text(unfit, "protocol")) == 0)
            return true;
    }
    return false;
}

void check_cards(struct examination *exam, const char *config_path)
{
    char program[PATH_MAX], complaint[1024] = "";
    json_auto_t *verdicts = NULL;
    const json_t *verdict;
    size_t index;
    int r = process_read(LIST(process_find_sibling(program, "berth-blockd"), "--check-devices",
                              "--config", config_path),
                         read_verdicts, &verdicts, complaint, sizeof(complaint));

    if (r != 0 || !json_is_array(verdicts)) {
        report(exam, VERDICT_WARNING, "card", "mend the other findings, and run this again",
               "berth-blockd could not try the cards: %s", r < 0 ? strerror(-r) : complaint);
        return;
    }
    json_array_foreach (verdicts, index, verdict) {
        bool is_fit = has_result(verdict, "fit");
        report(exam,
               is_fit                                   ? VERDICT_OK
               : is_served_elsewhere(verdicts, verdict) ? VERDICT_WARNING
                                                        : VERDICT_FAILURE,
               "card", is_fit ? NULL : json_text(verdict, "fix"), "%s",
               json_text(verdict, "detail"));
    }
}
