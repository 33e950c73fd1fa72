/* `berthctl manual`: the man page, from the tables that --help uses. */
#include <string.h>
#include <time.h>

#include "cli/config.h"
#include "cli/help.h"
#include "common/units.h"

enum {
    SYNOPSIS_SIZE = 1024,
    /* With its escapes, a line of the source then stays within mandoc's 80 bytes. */
    BREAK_COLUMN = 50,
};

/* Writes text so that roff takes none of it for a request or for typography. */
static void write_text(const char *text, int break_column)
{
    for (int column = 0; *text; text++) {
        if (*text == '\n' || (*text == ' ' && column >= break_column)) {
            putchar('\n');
            column = 0;
            continue;
        }
        const char *escape = *text == '-'              ? "\\-"
                             : *text == '\\'           ? "\\e"
                             : *text == '\''           ? "\\(aq"
                             : *text == '`'            ? "\\(ga"
                             : *text == '.' && !column ? "\\&."
                                                       : NULL;
        column += escape ? printf("%s", escape) : printf("%c", *text);
    }
    putchar('\n');
}

static void write_paragraph(const char *text)
{
    write_text(text, BREAK_COLUMN);
}

static void write_tag(const char *text)
{
    fputs(".TP\n.B ", stdout);
    write_text(text, SYNOPSIS_SIZE);
}

static int write_command(const struct command_group *group, const struct command *command)
{
    char synopsis[SYNOPSIS_SIZE] = "";
    FILE *stream = fmemopen(synopsis, sizeof(synopsis), "w");

    if (!stream)
        return -ENOMEM;
    help_write_synopsis(stream, group, command);
    fclose(stream);
    write_tag(synopsis);
    write_paragraph(command->summary);
    if (command->details)
        write_paragraph(command->details);
    return 0;
}

static void write_options(const char *title, uint64_t set)
{
    printf(".SH %s\n", title);
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_spec *spec = &option_specs[id];
        char tag[SYNOPSIS_SIZE];
        if (!options_include(set, id))
            continue;
        snprintf(tag, sizeof(tag), "--%s%s%s", spec->name, spec->value_name ? " " : "",
                 spec->value_name ?: "");
        write_tag(tag);
        write_paragraph(spec->help);
        if (spec->variable)
            printf(".br\nVariable: %s\n", spec->variable);
        if (spec->key)
            printf(".br\nKey in the config file: %s\n", spec->key);
    }
}

static void write_head(void)
{
    /* Packages set this, to make their builds reproducible. */
    const char *epoch = environment_value("SOURCE_DATE_EPOCH");
    uint64_t seconds = time(NULL);
    struct tm day;
    char date[16];

    if (epoch)
        parse_count(epoch, 0, UINT32_MAX, &seconds);
    strftime(date, sizeof(date), "%F", gmtime_r(&(time_t){seconds}, &day));
    printf(".TH BERTHCTL 1 %s \"Berth " BERTH_VERSION "\"\n.nh\n.ad l\n", date);
    puts(".SH NAME\nberthctl \\- manage a Berth volume service\n"
         ".SH SYNOPSIS\n.B berthctl\nCOMMAND [OPTION]...\n.SH DESCRIPTION");
    write_paragraph(HELP_PURPOSE " An option beats its variable, which beats the config file.");
}

static int print_manual(struct invocation *call)
{
    write_head();
    puts(".SH COMMANDS");
    for (const struct command_group *const *group = command_groups; *group; group++) {
        printf(".SS %s\n", (*group)->name);
        for (size_t i = 0; i < (*group)->count; i++) {
            if (write_command(*group, &(*group)->commands[i]) < 0)
                return client_fail(&call->error, -ENOMEM, "out of memory");
        }
    }
    write_options("GLOBAL OPTIONS", GLOBAL_OPTIONS);
    write_options("OPTIONS", ~GLOBAL_OPTIONS);
    puts(".SH FILES");
    write_tag("$XDG_CONFIG_HOME/" CONFIG_NAME ", /etc/" CONFIG_NAME);
    write_paragraph("Lines of KEY = VALUE. Only the first file that exists is read. "
                    "$XDG_CONFIG_HOME defaults to ~/.config.");
    puts(".SH EXIT STATUS");
    write_paragraph(HELP_EXIT_CODES);
    return 0;
}

static const struct command command = {
    .summary = "Prints the man page, as roff.", .offline = true, .run = print_manual};

const struct command_group manual_group = {"manual", "print the man page", &command, 1};
