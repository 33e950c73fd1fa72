#include "cli/core/config.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/config/ini.h"

static int find_key(const char *key)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (option_specs[id].key && strcmp(option_specs[id].key, key) == 0)
            return id;
    }
    return -1;
}

static int take_setting(void *context, const struct config_entry *entry, struct error *error)
{
    static char values[OPTION_COUNT][CONFIG_LINE_MAX_BYTES];
    struct command_line *line = context;
    int id = find_key(entry->key);

    if (id < 0)
        return error_set(error, -EINVAL,
                         "unknown key '%s'; the keys are api, token_file, ca_file, tenant, host "
                         "and traffic_class",
                         entry->key);
    if (line->configured[id])
        return error_set(error, -EINVAL, "%s is given twice", entry->key);
    line->configured[id] = values[id];
    if (strcmp(option_specs[id].value_name, "FILE") == 0)
        return config_entry_path(entry, values[id], error);
    snprintf(values[id], sizeof(values[id]), "%s", entry->value);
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
    const char *path = option_setting(line, OPTION_CONFIG);

    if (!path && !find_usual_file(usual))
        return 0;
    return config_file_read(path ?: usual, take_setting, line, error) < 0 ? -EINVAL : 0;
}
