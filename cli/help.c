#include "cli/help.h"

#include <stdio.h>

enum {
    HELP_COLUMN = 22
};

static int print_option(enum option_id id)
{
    const struct option_spec *spec = &option_specs[id];

    return spec->value_name ? printf("--%s %s", spec->name, spec->value_name)
                            : printf("--%s", spec->name);
}

static void print_synopsis_options(uint64_t set, const char *before, const char *after)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (!options_include(set, id))
            continue;
        printf(" %s", before);
        print_option(id);
        printf("%s%s", after, option_specs[id].repeats ? "..." : "");
    }
}

static void print_synopsis(const struct command_group *group, const struct command *command)
{
    printf("berthctl %s", group->name);
    if (command->verb)
        printf(" %s", command->verb);
    if (command->operand)
        printf(" %s", command->operand);
    print_synopsis_options(command->required, "", "");
    print_synopsis_options(command->optional, "[", "]");
    if (command->rest)
        printf(" [-- %s]", command->rest);
    putchar('\n');
}

static void print_options(const char *title, uint64_t set)
{
    if (set)
        printf("\n%s:\n", title);
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (!options_include(set, id))
            continue;
        int width = printf("  ");
        width += print_option(id);
        printf("%*s%s", MAX(HELP_COLUMN - width, 2), "", option_specs[id].help);
        if (option_specs[id].variable)
            printf(" ($%s)", option_specs[id].variable);
        putchar('\n');
    }
}

void help_for_program(const struct command_group *const *groups, size_t count)
{
    puts("Usage: berthctl COMMAND [OPTION]...\n\n"
         "Manages a Berth volume service, and maps its volumes on this host.\n\n"
         "Commands:");
    for (size_t i = 0; i < count; i++)
        printf("  %-*s%s\n", HELP_COLUMN - 2, groups[i]->name, groups[i]->summary);
    print_options("Global options", GLOBAL_OPTIONS);
    puts("\nExit codes: 0 done, 1 failed, 2 usage, 3 not found, 4 conflict, 5 refused, "
         "6 unreachable.\n`berthctl COMMAND --help` says more.");
}

void help_for_group(const struct command_group *group)
{
    puts("Usage:");
    for (size_t i = 0; i < group->count; i++) {
        printf("  ");
        print_synopsis(group, &group->commands[i]);
        printf("      %s\n", group->commands[i].summary);
    }
    print_options("Global options", GLOBAL_OPTIONS);
}

void help_for_command(const struct command_group *group, const struct command *command)
{
    printf("Usage: ");
    print_synopsis(group, command);
    printf("\n%s\n", command->summary);
    if (command->details)
        puts(command->details);
    print_options("Options", command->required | command->optional);
    if (!command->offline)
        print_options("Global options", GLOBAL_OPTIONS);
}
