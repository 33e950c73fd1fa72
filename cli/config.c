#include "cli/config.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/config_file.h"

struct reading {
    struct command_line *line;
    const char *path;
};

static int find_key(const char *key)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (option_specs[id].key && strcmp(option_specs[id].key, key) == 0)
            return id;
    }
    return -1;
}

/* A file's name must mean the same from every working directory. Returns as snprintf() does. */
static int resolve(char resolved[PATH_MAX], const char *name, const char *config_path)
{
    const char *home = environment_value("HOME"), *slash = strrchr(config_path, '/');
    int folder_length = slash && *name != '/' ? slash + 1 - config_path : 0;

    if (home && strncmp(name, "~/", 2) == 0)
        return snprintf(resolved, PATH_MAX, "%s%s", home, name + 1);
    return snprintf(resolved, PATH_MAX, "%.*s%s", folder_length, config_path, name);
}

static int take_setting(void *context, const char *section, const char *key, const char *value,
                        struct error *error)
{
    static char values[OPTION_COUNT][PATH_MAX];
    const struct reading *reading = context;
    int id = find_key(key);

    if (*section)
        return error_set(error, -EINVAL, "this file has no sections; remove [%s]", section);
    if (id < 0)
        return error_set(error, -EINVAL,
                         "unknown key '%s'; the keys are api, token_file, ca_file, tenant and host",
                         key);
    if (reading->line->configured[id])
        return error_set(error, -EINVAL, "%s is given twice", key);
    if (!*value)
        return error_set(error, -EINVAL, "%s needs a value", key);
    int length = strcmp(option_specs[id].value_name, "FILE") == 0
                     ? resolve(values[id], value, reading->path)
                     : snprintf(values[id], PATH_MAX, "%s", value);
    if (length >= PATH_MAX)
        return error_set(error, -EINVAL, "the value of %s is too long", key);
    reading->line->configured[id] = values[id];
    return 0;
}

static bool exists_in(char path[PATH_MAX], const char *folder, const char *below)
{
    return folder && snprintf(path, PATH_MAX, "%s%s/" CONFIG_NAME, folder, below) < PATH_MAX &&
           access(path, F_OK) == 0;
}

static bool find_usual_file(char path[PATH_MAX])
{
    const char *folder = environment_value("XDG_CONFIG_HOME");

    return exists_in(path, folder ?: environment_value("HOME"), folder ? "" : "/.config") ||
           exists_in(path, "/etc", "");
}

int config_load(struct command_line *line, struct error *error)
{
    char usual[PATH_MAX];
    struct reading reading = {line, option_setting(line, OPTION_CONFIG)};

    if (!reading.path && !find_usual_file(usual))
        return 0;
    reading.path = reading.path ?: usual;
    return config_file_read(reading.path, take_setting, &reading, error) < 0 ? -EINVAL : 0;
}
