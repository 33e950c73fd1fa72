#include <stdarg.h>
#include <string.h>

#include "cli/doctor/checks.h"
#include "cli/output/table.h"
#include "cli/output/terminal.h"
#include "common/file.h"
#include "common/os/process.h"
#include "common/text.h"
#include "host/drivers/driver.h"

enum {
    TEXT_SIZE = 1024
};

/* Text that is not UTF-8 still has to be reported. */
static json_t *text_of(const char *text)
{
    char ascii[TEXT_SIZE];

    snprintf(ascii, sizeof(ascii), "%s", text);
    for (char *c = ascii; *c; c++)
        *c = *c & 0x80 ? '?' : *c;
    return json_string(text) ?: json_string(ascii);
}

void report(struct examination *exam, enum verdict verdict, const char *check, const char *fix,
            const char *format, ...)
{
    static const char *const names[] = {"ok", "warning", "failure"};
    char detail[TEXT_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(detail, sizeof(detail), format, arguments);
    va_end(arguments);
    exam->has_failed |= verdict == VERDICT_FAILURE;
    json_array_append_new(exam->findings, json_pack("{ss ss so so}", "check", check, "result",
                                                    names[verdict], "detail", text_of(detail),
                                                    "fix", fix ? text_of(fix) : json_null()));
}

static int collect(void *config, const struct config_entry *entry, UNUSED struct error *error)
{
    if (!json_object_get(config, entry->key))
        json_object_set_new(config, entry->key, json_array());
    json_array_append_new(json_object_get(config, entry->key), json_string_nocheck(entry->value));
    return 0;
}

static bool find_config(const struct examination *exam, const char *name, char path[PATH_MAX])
{
    return path_join(path, exam->directory, name) == 0 && access(path, F_OK) == 0;
}

/* Gives the file's values, as an array under each key. */
static json_t *read_daemons_config(struct examination *exam, const char *name, const char *daemon)
{
    char path[PATH_MAX], program[PATH_MAX], output[1024];
    json_t *config = json_object();
    struct error ignored;

    if (!find_config(exam, name, path)) {
        report(exam, VERDICT_WARNING, "config",
               strcmp(daemon, "berth-agent") == 0 ? "berthctl join" : "berthctl init",
               "there is no %s", path);
        return config;
    }
    config_file_read(path, collect, config, &ignored);
    int r =
        process_run(LIST(process_find_sibling(program, daemon), "--check-config", "--config", path),
                    output, sizeof(output));
    if (r < 0)
        report(exam, VERDICT_FAILURE, "config", "install its package", "cannot run %s: %s", daemon,
               strerror(-r));
    else
        report(exam, r ? VERDICT_FAILURE : VERDICT_OK, "config", r ? "correct that" : NULL, "%s",
               output);
    check_unit(exam, daemon);
    return config;
}

static void examine_server(struct examination *exam)
{
    json_auto_t *node = read_daemons_config(exam, "blockd.conf", "berth-blockd");
    json_auto_t *api = read_daemons_config(exam, "api.conf", "berth-api");
    json_auto_t *both = json_array();
    char path[PATH_MAX];
    const json_t *pool;
    size_t index;

    json_array_extend(both, json_object_get(node, "rdma"));
    json_array_extend(both, json_object_get(node, "nvme_rdma"));
    const json_t *listeners = json_array_size(both) ? both : NULL;
    const json_t *over_tcp = json_object_get(node, "nvme_tcp");
    check_rdma(exam, listeners ? VERDICT_FAILURE : over_tcp ? VERDICT_OK : VERDICT_WARNING);
    check_rdma_listeners(exam, listeners);
    check_nvme_tcp_listeners(exam, over_tcp);
    if (listeners)
        check_module(exam, "rdma_ucm", VERDICT_FAILURE,
                     "install a kernel with CONFIG_INFINIBAND_USER_ACCESS");
    if (listeners && has_rdma_device() && find_config(exam, "blockd.conf", path))
        check_cards(exam, path);
    if (listeners)
        check_fabric_of_node(exam, node);
    check_memlock(exam);
    check_io_uring(exam);
    json_array_foreach (json_object_get(node, "pool"), index, pool)
        check_pool(exam, json_string_value(pool));
    if (json_object_size(api))
        check_api_of_server(exam);
}

static int collect_with_valid_class(void *config, const struct config_entry *entry,
                                    struct error *error)
{
    struct traffic_class class;

    if (text_equals(entry->key, "traffic_class") &&
        traffic_class_parse(entry->value, &class, error) < 0)
        return -EINVAL;
    return collect(config, entry, error);
}

/* As read_daemons_config(), but the file may be missing, and no program checks it for us. */
static json_t *read_optional_config(struct examination *exam, const char *name)
{
    json_t *config = json_object();
    char path[PATH_MAX];
    struct error error;

    if (find_config(exam, name, path) &&
        config_file_read(path, collect_with_valid_class, config, &error) < 0)
        report(exam, VERDICT_FAILURE, "config", "correct that", "%s", error.text);
    return config;
}

static void check_modules_of_host(struct examination *exam)
{
    static const char general_kernel[] =
        "install your distribution's general kernel, with all its modules";
    static const char rnbd_client[] =
        "on Debian, install berth-rnbd-dkms and this kernel's linux-headers and linux-source "
        "packages; on Ubuntu, linux-modules-extra-$(uname -r); or attach with --protocol nvme-rdma "
        "or nvme-tcp";

    for (enum protocol each = 0; each < PROTOCOL_COUNT; each++) {
        if (has_rdma_device() || !protocol_has(each, PROTOCOL_USES_RDMA))
            check_module(exam, host_protocols[each].module, VERDICT_WARNING,
                         each == PROTOCOL_RNBD ? rnbd_client : general_kernel);
    }
    check_module(exam, "dm_multipath", VERDICT_FAILURE, general_kernel);
    check_module(exam, "dm_round_robin", VERDICT_FAILURE, general_kernel);
}

static void examine_host(struct examination *exam, bool has_seen_rdma)
{
    json_auto_t *agent = read_daemons_config(exam, "agent.conf", "berth-agent");
    json_auto_t *configs = json_pack("{sO?}", "agent.conf", agent);

    json_object_set_new(configs, "csi.conf", read_optional_config(exam, "csi.conf"));
    json_object_set_new(configs, "berthctl.conf", read_optional_config(exam, "berthctl.conf"));
    if (!has_seen_rdma)
        check_rdma(exam, VERDICT_OK);
    check_fabric_of_host(exam, configs);
    check_modules_of_host(exam);
    check_nvme_of_host(exam);
    check_isolation(exam);
    if (json_object_size(agent))
        check_api_of_host(exam);
}

static void print_findings(const json_t *findings)
{
    const json_t *finding;
    size_t index;

    json_array_foreach (findings, index, finding) {
        printf("%-9s%-10s", json_text(finding, "result"), json_text(finding, "check"));
        terminal_line(json_text(finding, "detail"));
        if (*json_text(finding, "fix")) {
            printf("%19s", "fix: ");
            terminal_line(json_text(finding, "fix"));
        }
    }
}

static int doctor(struct invocation *call)
{
    json_auto_t *findings = json_array(), *result = json_pack("{sO}", "findings", findings);
    struct examination exam = {call,
                               option_value(call->line, OPTION_CONFIG_DIR) ?: CONFIG_DIRECTORY,
                               .findings = findings};
    const char *role = call->operand;
    char path[PATH_MAX];
    bool is_server = role ? strcmp(role, "server") == 0 : find_config(&exam, "blockd.conf", path);
    bool is_host = role ? strcmp(role, "host") == 0 : find_config(&exam, "agent.conf", path);

    if (role && !is_server && !is_host)
        return usage_error(call, "the roles are server and host, not '%s'", role);
    if (is_server || !is_host)
        examine_server(&exam);
    if (is_host || !is_server)
        examine_host(&exam, is_server || !is_host);
    if (call->json)
        json_print(result);
    else
        print_findings(findings);
    fflush(stdout);
    return exam.has_failed ? client_fail(&call->error, -EIO, "a check has failed") : 0;
}

static const struct command command = {
    .operand = "[ROLE]",
    .summary =
        "Checks that this machine can serve or map volumes, and says how to fix what is wrong.",
    .details = "ROLE is server or host; by default, those that are set up. Run it as root.\n"
               "It changes nothing, and exits with 1 after a failure, but not after a warning.",
    .optional = WITH(CONFIG_DIR),
    .offline = true,
    .run = doctor,
};

const struct command_group doctor_group = {"doctor", "check this machine", &command, 1};
