/* `berthctl manual`: the man page, from the tables that --help uses. */
#include <string.h>

#include "cli/core/config.h"
#include "cli/core/help.h"
#include "common/config/roff.h"

enum {
    SYNOPSIS_SIZE = 1024,
};

static int write_command(const struct command_group *group, const struct command *command)
{
    char synopsis[SYNOPSIS_SIZE] = "";
    FILE *stream = fmemopen(synopsis, sizeof(synopsis), "w");

    if (!stream)
        return -ENOMEM;
    help_write_synopsis(stream, group, command);
    fclose(stream);
    roff_tag(synopsis);
    roff_paragraph(command->summary);
    if (command->details)
        roff_paragraph(command->details);
    return 0;
}

static void write_options(const char *title, option_set set)
{
    printf(".SH %s\n", title);
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_spec *spec = &option_specs[id];
        char tag[SYNOPSIS_SIZE];
        if (!options_include(set, id))
            continue;
        snprintf(tag, sizeof(tag), "--%s%s%s", spec->name, spec->value_name ? " " : "",
                 spec->value_name ?: "");
        roff_tag(tag);
        roff_paragraph(spec->help);
        if (spec->variable)
            printf(".br\nVariable: %s\n", spec->variable);
        if (spec->key)
            printf(".br\nKey in the config file: %s\n", spec->key);
    }
}

static void write_head(void)
{
    roff_begin("berthctl", 1, "manage a Berth volume service");
    puts(".SH SYNOPSIS\n.B berthctl\nCOMMAND [OPTION]...\n.SH DESCRIPTION");
    roff_paragraph(HELP_PURPOSE " An option beats its variable, which beats the config file.");
}

static int print_manual(struct invocation *call)
{
    write_head();
    puts(".SH COMMANDS");
    for (const struct command_group *const *group = call->groups; *group; group++) {
        printf(".SS %s\n", (*group)->name);
        for (size_t i = 0; i < (*group)->count; i++) {
            if (write_command(*group, &(*group)->commands[i]) < 0)
                return client_fail(&call->error, -ENOMEM, "out of memory");
        }
    }
    write_options("GLOBAL OPTIONS", GLOBAL_OPTIONS);
    write_options("OPTIONS", ~GLOBAL_OPTIONS);
    puts(".SH FILES");
    roff_tag("$XDG_CONFIG_HOME/" CONFIG_NAME ", /etc/" CONFIG_NAME);
    roff_paragraph("Lines of KEY = VALUE. Only the first file that exists is read. "
                   "$XDG_CONFIG_HOME defaults to ~/.config.");
    puts(".SH EXIT STATUS");
    roff_paragraph(HELP_EXIT_CODES);
    puts(".SH SEE ALSO\n.BR berth-agent (8),\n.BR berth-api (8),\n.BR berth-blockd (8)");
    return 0;
}

static const struct command command = {
    .summary = "Prints the man page, as roff.", .offline = true, .run = print_manual};

const struct command_group manual_group = {"manual", "print the man page", &command, 1};
