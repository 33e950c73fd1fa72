#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "cli/core/command.h"
#include "cli/core/config.h"
#include "cli/core/help.h"
#include "cli/output/terminal.h"

/* docs/berthctl.md promises these numbers. */
enum exit_code {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_NOT_FOUND = 3,
    EXIT_CONFLICT = 4,
    EXIT_REFUSED = 5,
    EXIT_UNREACHABLE = 6,
};

extern const struct command_group audit_group, backup_group, bench_group, check_group,
    completion_group, dev_group, doctor_group, host_group, init_group, join_group, manual_group,
    node_group, policy_group, pool_group, session_group, snapshot_group, tenant_group, token_group,
    top_group, volume_group;

/* In the order in which the help lists them. */
static const struct command_group *const command_groups[] = {
    &volume_group,     &snapshot_group, &tenant_group,  &policy_group, &token_group, &host_group,
    &node_group,       &pool_group,     &session_group, &top_group,    &audit_group, &backup_group,
    &check_group,      &init_group,     &join_group,    &doctor_group, &bench_group, &dev_group,
    &completion_group, &manual_group,   NULL,
};

static enum exit_code exit_code_of(int result)
{
    switch (-result) {
    case EINVAL:
        return EXIT_USAGE;
    case ENOENT:
        return EXIT_NOT_FOUND;
    case EBUSY:
    case EEXIST:
        return EXIT_CONFLICT;
    case EACCES:
    case EPERM:
    case EROFS:
    case EDQUOT:
    case EKEYEXPIRED:
    case EKEYREVOKED:
    case EKEYREJECTED:
        return EXIT_REFUSED;
    case ENOTCONN:
    case ETIMEDOUT:
    case ECONNRESET:
    case ECONNABORTED:
    case EHOSTUNREACH:
    case EAGAIN:
        return EXIT_UNREACHABLE;
    default:
        return result >= 0 ? EXIT_DONE : EXIT_FAILED;
    }
}

static const struct command_group *find_group(const char *name)
{
    for (size_t i = 0; command_groups[i]; i++) {
        if (strcmp(command_groups[i]->name, name) == 0)
            return command_groups[i];
    }
    return NULL;
}

static const struct command *find_command(const struct command_group *group, const char *verb)
{
    for (size_t i = 0; i < group->count; i++) {
        const struct command *command = &group->commands[i];
        if (!command->verb || (verb && strcmp(command->verb, verb) == 0))
            return command;
    }
    return NULL;
}

static int check_options(struct invocation *call, const struct command *command)
{
    option_set allowed = GLOBAL_OPTIONS | command->required | command->optional;

    for (int id = 0; id < OPTION_COUNT; id++) {
        if (switch_is_on(call, id) && !options_include(allowed, id))
            return usage_error(call, "this command does not take --%s", option_specs[id].name);
        if (!switch_is_on(call, id) && options_include(command->required, id))
            return usage_error(call, "--%s %s is required", option_specs[id].name,
                               option_specs[id].value_name);
    }
    return 0;
}

static int take_operands(struct invocation *call, const struct command *command)
{
    const char *const *words = call->line->words + (command->verb ? 2 : 1);

    call->operands = words;
    call->operand = command->operand ? *words : NULL;
    for (const char *name = command->operand ?: ""; *name; name += strspn(name, " ")) {
        int length = strcspn(name, " ");
        if (!*words && *name != '[')
            return usage_error(call, "%.*s is missing; see --help", length, name);
        words += *words != NULL;
        name += length;
    }
    const char *surplus = *words || command->rest ? *words : call->line->rest[0];
    return surplus ? usage_error(call, "unexpected argument '%s'; see --help", surplus) : 0;
}

static int configure_client(struct invocation *call)
{
    const char *server = option_setting(call->line, OPTION_API);
    const char *file = option_setting(call->line, OPTION_TOKEN_FILE);
    const char *text = environment_value("BERTH_TOKEN");
    const char *ca_file = option_setting(call->line, OPTION_CA_FILE);

    call->client = (struct client){server ?: "http://" DEFAULT_API_ADDRESS, call->token, ca_file};
    if (ca_file && access(ca_file, R_OK) < 0)
        return usage_error(call, "cannot read the CA file %s: %m", ca_file);
    /* $BERTH_TOKEN beats the config file, as every variable does. */
    if (file && !(text && file == call->line->configured[OPTION_TOKEN_FILE]))
        return client_token_read(call->token, file, &call->error.message);
    if (text)
        return client_token_parse(call->token, text, "$BERTH_TOKEN", &call->error.message);
    return usage_error(call, "no API token; pass --token-file FILE, or set $BERTH_TOKEN_FILE or "
                             "$BERTH_TOKEN");
}

static int run_command(struct invocation *call, const struct command *command)
{
    int r = check_options(call, command);

    if (r == 0)
        r = take_operands(call, command);
    if (r == 0 && !command->offline)
        r = config_load(call->line, &call->error.message);
    if (r < 0)
        return r;
    call->json = switch_is_on(call, OPTION_JSON);
    call->tenant = option_setting(call->line, OPTION_TENANT);
    if (command->needs_tenant && !call->tenant)
        return usage_error(call, "no tenant; pass --tenant NAME or set $BERTH_TENANT");
    r = command->offline ? 0 : configure_client(call);
    return r < 0 ? r : command->run(call);
}

static int run_group(struct invocation *call, const struct command_group *group)
{
    const char *verb = call->line->words[1];
    const struct command *command = find_command(group, verb);

    if (!command && verb)
        return usage_error(call, "unknown command '%s %s'; see `berthctl %s --help`", group->name,
                           verb, group->name);
    if (!switch_is_on(call, OPTION_HELP))
        return command ? run_command(call, command)
                       : usage_error(call, "'%s' needs a subcommand; see `berthctl %s --help`",
                                     group->name, group->name);
    if (command)
        help_for_command(group, command);
    else
        help_for_group(group);
    return 0;
}

static int run_line(struct invocation *call)
{
    const char *name = call->line->words[0];

    if (switch_is_on(call, OPTION_VERSION)) {
        puts("berthctl " BERTH_VERSION);
        return 0;
    }
    if (!name && !switch_is_on(call, OPTION_HELP))
        return usage_error(call, "no command; see `berthctl --help`");
    if (!name) {
        help_for_program(command_groups);
        return 0;
    }
    const struct command_group *group = find_group(name);
    return group ? run_group(call, group)
                 : usage_error(call, "unknown command '%s'; see `berthctl --help`", name);
}

int main(int argc, char **argv)
{
    struct command_line line;
    struct invocation call = {command_groups, .line = &line};

    setlocale(LC_CTYPE, "");
    /* Write whole lines, so that ours do not mix with those of the daemons that `dev` runs. */
    setvbuf(stderr, NULL, _IOLBF, 0);
    int r = command_line_parse(&line, argc, argv, &call.error.message);
    if (r == 0)
        r = run_line(&call);
    /* If the output was lost, such as a new token, a script must not see success. */
    if (r >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        r = client_fail(&call.error, -EIO, "cannot write the output: %m");
    if (r < 0 && *call.error.message.text)
        terminal_error(&call.error);
    return exit_code_of(r);
}
