/* A daemon's settings. One table gives its options, the keys of its config file (the same, with _
 * for -), its --help and its man page. The command line beats the file. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/config/ini.h"

enum setting_trait {
    SETTING_REQUIRED = 1 << 0,
    SETTING_REQUIRED_TO_SERVE = 1 << 1, /* required unless an action is given */
    SETTING_ACTION = 1 << 2, /* only on the command line, with no key in the config file */
    SETTING_PATH = 1 << 3, /* in the config file, a relative path starts at that file's directory */
    SETTING_CREDENTIAL = 1 << 4, /* in the config file, the value may name a systemd credential */
    /* A reload puts it into effect. A number is changed in place, and a file is read again by the
     * program's `load_files`. */
    SETTING_LIVE = 1 << 5,
};

/* One occurrence of a setting, on the command line or in the config file. */
struct setting_value {
    const struct setting *setting;
    char *text; /* a copy that the taker may modify; it lasts as long as the options */
    char *original;
    int line; /* of the config file, or 0 */
};

/* Parses a value and stores it in the options. Its error message is printed after the setting's
 * name and a colon. */
typedef int setting_taker(void *options, const struct setting_value *value, struct error *error);

struct setting {
    const char *name, *value_name, *help;
    setting_taker *take; /* takers run in the order of the table */
    size_t offset;       /* of the field in the options, for the setting_take_ functions below */
    uint64_t least, most;
    const char *fallback; /* the default, or NULL */
    const char *partner;  /* another setting that has to be given with it, or NULL */
    unsigned repeats;     /* the most values that it takes, if it is a list */
    unsigned traits;
};

typedef _Atomic uint64_t setting_number;

/* The first two store a `const char *`, and the others a setting_number. */
setting_taker setting_take_text, setting_take_socket;
setting_taker setting_take_count, setting_take_seconds, setting_take_log_level;

struct program {
    const char *name, *summary, *description;
    const char *config_path;        /* read if the command line has no required setting */
    const struct setting *settings; /* ends with SETTINGS_END */
    size_t options_bytes;
    /* Optional. Reads the files that the settings name; after a failure nothing has changed. */
    int (*load_files)(const void *options, struct error *error);
};

enum {
    SETTING_VALUES_MAX = 256
};

/* The first member of a program's options. */
struct configuration {
    const struct program *program;
    int argc;
    char **argv;
    const char *path; /* of the config file, or NULL */
    setting_number log_level;
    struct setting_value values[SETTING_VALUES_MAX];
    size_t value_count;
};

// clang-format off
#define SETTINGS_END \
    {"log-level", "LEVEL", "error, warning, info or debug", .take = setting_take_log_level, \
     .offset = offsetof(struct configuration, log_level), .fallback = "info", .traits = SETTING_LIVE}, \
    {"config", "FILE", "the config file", .traits = SETTING_ACTION}, \
    {"check-config", NULL, "check the settings, and end", .traits = SETTING_ACTION}, \
    {"help", NULL, "describe the options", .traits = SETTING_ACTION}, \
    {"manual", NULL, "print the man page, as roff", .traits = SETTING_ACTION}, \
    {"version", NULL, "print the version", .traits = SETTING_ACTION}, \
    {0}
// clang-format on

/* Fills in the program's options, of which `config` is the first member. Returns 1 if it has
 * answered --help or the like. Call configuration_done() whatever it returns. The arguments must
 * outlive the options. */
int configuration_read(struct configuration *config, const struct program *program, int argc,
                       char **argv, struct error *error);
void configuration_done(struct configuration *config);

/* Reads the settings again, puts those with SETTING_LIVE into effect, and logs the outcome. After a
 * failure, nothing has changed. */
void configuration_reload(struct configuration *config);

bool configuration_has(const struct configuration *config, const char *name);

enum {
    SETTING_KEY_SIZE = 32
};

/* Writes the setting's key in the config file, and returns `key`. */
const char *setting_key(char key[SETTING_KEY_SIZE], const struct setting *setting);
