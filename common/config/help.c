#include "common/config/help.h"

#include <stdio.h>

#include "common/config/roff.h"

enum {
    HELP_COLUMN = 27,
    TEXT_SIZE = 512,
};

static const char *spell(char text[TEXT_SIZE], const struct setting *setting)
{
    snprintf(text, TEXT_SIZE, "--%s%s%s", setting->name, setting->value_name ? " " : "",
             setting->value_name ?: "");
    return text;
}

static const char *describe(char text[TEXT_SIZE], const struct setting *setting)
{
    char remark[64] = "";

    if (setting->repeats)
        snprintf(remark, sizeof(remark), "; up to %u", setting->repeats);
    else if (setting->fallback)
        snprintf(remark, sizeof(remark), " (default %s)", setting->fallback);
    snprintf(text, TEXT_SIZE, "%s%s", setting->help, remark);
    return text;
}

static const char *list_required(char text[TEXT_SIZE], const struct program *program)
{
    char option[TEXT_SIZE];
    int length = 0;

    for (const struct setting *setting = program->settings; setting->name; setting++) {
        if (setting->traits & (SETTING_REQUIRED | SETTING_REQUIRED_TO_SERVE))
            length += snprintf(text + length, TEXT_SIZE - length, "%.80s ", spell(option, setting));
    }
    snprintf(text + length, TEXT_SIZE - length, "[OPTION]...");
    return text;
}

void configuration_print_help(const struct program *program)
{
    char text[TEXT_SIZE];

    printf("Usage: %s [--config FILE] [OPTION]...\n       %s %s\n", program->name, program->name,
           list_required(text, program));
    printf("%s\nThe config file is %s by default, and has the options as KEY = VALUE.\n\n",
           program->description, program->config_path);
    for (const struct setting *setting = program->settings; setting->name; setting++) {
        int width = printf("  %s", spell(text, setting));
        if (width >= HELP_COLUMN - 1)
            width = printf("\n") - 1;
        printf("%*s%s\n", HELP_COLUMN - width, "", describe(text, setting));
    }
}

static void write_options(const struct program *program)
{
    char text[TEXT_SIZE], key[SETTING_KEY_SIZE];

    puts(".SH OPTIONS");
    for (const struct setting *setting = program->settings; setting->name; setting++) {
        roff_tag(spell(text, setting));
        roff_paragraph(describe(text, setting));
        if (!(setting->traits & SETTING_ACTION))
            printf(".br\nKey in the config file: %s%s\n", setting_key(key, setting),
                   setting->traits & SETTING_LIVE ? ", which a reload takes" : "");
    }
}

void configuration_print_manual(const struct program *program)
{
    char text[TEXT_SIZE];

    roff_begin(program->name, 8, program->summary);
    printf(".SH SYNOPSIS\n.B %s\n", program->name);
    roff_paragraph("[--config FILE] [OPTION]...");
    printf(".br\n.B %s\n", program->name);
    roff_paragraph(list_required(text, program));
    puts(".SH DESCRIPTION");
    roff_paragraph(program->description);
    write_options(program);
    puts(".SH FILES");
    roff_tag(program->config_path);
    roff_paragraph("Lines of KEY = VALUE, where a list repeats its key. An option beats its key. A "
                   "file's name is relative to this file, or names a systemd credential.");
    puts(".SH SIGNALS");
    roff_paragraph("SIGHUP reloads the settings; if they are wrong, the old ones stay. SIGTERM and "
                   "SIGINT stop it.");
    puts(".SH EXIT STATUS");
    roff_paragraph("0 stopped, 1 failed, 2 wrong settings.");
    puts(".SH SEE ALSO\n.BR berthctl (1)");
}
