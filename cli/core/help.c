#include "cli/core/help.h"

#include <stdio.h>

enum {
    HELP_COLUMN = 28
};

static int write_option(FILE *to, enum option_id id)
{
    const struct option_spec *spec = &option_specs[id];

    return spec->value_name ? fprintf(to, "--%s %s", spec->name, spec->value_name)
                            : fprintf(to, "--%s", spec->name);
}

static void write_synopsis_options(FILE *to, option_set set, const char *before, const char *after)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (!options_include(set, id))
            continue;
        fprintf(to, " %s", before);
        write_option(to, id);
        fprintf(to, "%s%s", after, option_specs[id].repeats ? "..." : "");
    }
}

void help_write_synopsis(FILE *to, const struct command_group *group, const struct command *command)
{
    fprintf(to, "berthctl %s", group->name);
    if (command->verb)
        fprintf(to, " %s", command->verb);
    if (command->operand)
        fprintf(to, " %s", command->operand);
    write_synopsis_options(to, command->required, "", "");
    write_synopsis_options(to, command->optional, "[", "]");
    if (command->rest)
        fprintf(to, " [-- %s]", command->rest);
}

static void print_options(const char *title, option_set set)
{
    if (set)
        printf("\n%s:\n", title);
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (!options_include(set, id))
            continue;
        int width = printf("  ");
        width += write_option(stdout, id);
        printf("%*s%s", MAX(HELP_COLUMN - width, 2), "", option_specs[id].help);
        if (option_specs[id].variable)
            printf(" ($%s)", option_specs[id].variable);
        putchar('\n');
    }
}

void help_for_program(const struct command_group *const *groups)
{
    puts("Usage: berthctl COMMAND [OPTION]...\n\n" HELP_PURPOSE "\n\nCommands:");
    for (const struct command_group *const *group = groups; *group; group++)
        printf("  %-*s%s\n", HELP_COLUMN - 2, (*group)->name, (*group)->summary);
    print_options("Global options", GLOBAL_OPTIONS);
    puts("\nExit codes: " HELP_EXIT_CODES "\n`berthctl COMMAND --help` says more.");
}

void help_for_group(const struct command_group *group)
{
    puts("Usage:");
    for (size_t i = 0; i < group->count; i++) {
        printf("  ");
        help_write_synopsis(stdout, group, &group->commands[i]);
        printf("\n      %s\n", group->commands[i].summary);
    }
    print_options("Global options", GLOBAL_OPTIONS);
}

void help_for_command(const struct command_group *group, const struct command *command)
{
    printf("Usage: ");
    help_write_synopsis(stdout, group, command);
    printf("\n\n%s\n", command->summary);
    if (command->details)
        puts(command->details);
    print_options("Options", command->required | command->optional);
    if (!command->offline)
        print_options("Global options", GLOBAL_OPTIONS);
}
