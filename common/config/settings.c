#include "common/config/settings.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "common/config/help.h"
#include "common/file.h"
#include "common/id.h"
#include "common/log.h"

enum {
    SETTINGS_MAX = 32,
    GOT_FIRST_SETTING = 256, /* from getopt_long() */
};

const char *setting_key(char key[SETTING_KEY_SIZE], const struct setting *setting)
{
    snprintf(key, SETTING_KEY_SIZE, "%s", setting->name);
    for (char *dash = key; (dash = strchr(dash, '-'));)
        *dash = '_';
    return key;
}

/* Returns the setting's next value after `after`, or its first if `after` is NULL. */
static const struct setting_value *next_value(const struct configuration *config, const char *name,
                                              const struct setting_value *after)
{
    for (size_t i = after ? after - config->values + 1 : 0; i < config->value_count; i++) {
        if (strcmp(config->values[i].setting->name, name) == 0)
            return &config->values[i];
    }
    return NULL;
}

bool configuration_has(const struct configuration *config, const char *name)
{
    return next_value(config, name, NULL);
}

static int add_value(struct configuration *config, const struct setting *setting, const char *text,
                     int line, struct error *error)
{
    if (config->value_count == SETTING_VALUES_MAX)
        return error_set(error, -EINVAL, "there are over %d settings", SETTING_VALUES_MAX);
    struct setting_value *value = &config->values[config->value_count++];
    *value = (struct setting_value){setting, strdup(text), strdup(text), line};
    return value->text && value->original ? 0 : error_set(error, -ENOMEM, "out of memory");
}

void configuration_done(struct configuration *config)
{
    for (size_t i = 0; i < config->value_count; i++) {
        free(config->values[i].text);
        free(config->values[i].original);
    }
    config->value_count = 0;
}

/* `text` is the argument that getopt_long() answered with `got`. */
static int add_argument(struct configuration *config, int got, const char *text,
                        struct error *error)
{
    int index = (got == ':' || got == '?' ? optopt : got) - GOT_FIRST_SETTING;
    int length = strcspn(text, "="); /* what follows could be a secret */
    const struct setting *setting = &config->program->settings[MAX(index, 0)];

    /* Abbreviations are refused, since a new option could change what they mean. */
    if (index < 0 || !setting->name || (size_t)length != strlen("--") + strlen(setting->name))
        return error_set(error, -EINVAL, "%.*s is not an option; see --help", length, text);
    if (got == '?')
        return error_set(error, -EINVAL, "--%s takes no value", setting->name);
    if (got == ':' || (setting->value_name && !*optarg))
        return error_set(error, -EINVAL, "--%s needs a value", setting->name);
    return add_value(config, setting, setting->value_name ? optarg : "", 0, error);
}

static int add_arguments(struct configuration *config, struct error *error)
{
    const struct setting *known = config->program->settings;
    struct option table[SETTINGS_MAX + 1] = {0};
    int r = 0;

    for (int i = 0; i < SETTINGS_MAX && known[i].name; i++)
        table[i] = (struct option){known[i].name, known[i].value_name ? required_argument : 0, NULL,
                                   GOT_FIRST_SETTING + i};
    optind = 0;
    for (int at = 1; r == 0 && at < config->argc; at = optind) {
        int got = getopt_long(config->argc, config->argv, "+:", table, NULL);
        r = add_argument(config, got, config->argv[at], error);
    }
    return r;
}

static const struct setting *find_key(const struct program *program, const char *key)
{
    char spelling[SETTING_KEY_SIZE];

    for (const struct setting *setting = program->settings; setting->name; setting++) {
        if (!(setting->traits & SETTING_ACTION) && strcmp(setting_key(spelling, setting), key) == 0)
            return setting;
    }
    return NULL;
}

static bool find_credential(char path[PATH_MAX], const char *name)
{
    const char *directory = getenv("CREDENTIALS_DIRECTORY");

    return directory && !strchr(name, '/') && path_join(path, directory, name) == 0 &&
           access(path, F_OK) == 0;
}

static int add_entry(void *context, const struct config_entry *entry, struct error *error)
{
    struct configuration *config = context;
    const struct setting *setting = find_key(config->program, entry->key);
    char path[PATH_MAX];

    if (!setting)
        return error_set(error, -EINVAL, "unknown key '%s'; `man %s` lists them", entry->key,
                         config->program->name);
    const struct setting_value *earlier = next_value(config, setting->name, NULL);
    if (earlier && !earlier->line)
        return 0;
    if (earlier && !setting->repeats)
        return error_set(error, -EINVAL, "%s is also set on line %d", entry->key, earlier->line);
    if (!(setting->traits & (SETTING_PATH | SETTING_CREDENTIAL)))
        return add_value(config, setting, entry->value, entry->line, error);
    bool is_credential =
        setting->traits & SETTING_CREDENTIAL && find_credential(path, entry->value);
    int r = is_credential ? 0 : config_entry_path(entry, path, error);
    return r < 0 ? r : add_value(config, setting, path, entry->line, error);
}

static bool have_any(const struct configuration *config, unsigned traits)
{
    for (size_t i = 0; i < config->value_count; i++) {
        if (config->values[i].setting->traits & traits && config->values[i].setting->take)
            return true;
    }
    return false;
}

static int add_file(struct configuration *config, struct error *error)
{
    const char *usual = config->program->config_path;

    for (const struct setting_value *v = NULL; (v = next_value(config, "config", v));)
        config->path = v->original;
    if (!config->path && !have_any(config, SETTING_REQUIRED) && access(usual, F_OK) == 0)
        config->path = usual;
    if (!config->path)
        return 0;
    return config_file_read(config->path, add_entry, config, error) < 0 ? -EINVAL : 0;
}

static int blame(const struct configuration *config, const struct setting_value *value,
                 struct error *error)
{
    char key[SETTING_KEY_SIZE];

    if (!value->line)
        return error_set(error, -EINVAL, "--%s: %s", value->setting->name, error->text);
    return error_set(error, -EINVAL, "%s:%d: %s: %s", config->path, value->line,
                     setting_key(key, value->setting), error->text);
}

static int take_value(struct configuration *config, const struct setting_value *value, size_t count,
                      struct error *error)
{
    const struct setting *setting = value->setting;
    char key[SETTING_KEY_SIZE];

    if (text_holds_token(value->text))
        return error_set(error, -EINVAL,
                         "this is a token; write it into a file, and name the file");
    if (setting->repeats && count >= setting->repeats)
        return error_set(error, -EINVAL, "there can be at most %u", setting->repeats);
    if (!setting->partner || configuration_has(config, setting->partner))
        return setting->take(config, value, error);
    setting_key(key, &(struct setting){.name = setting->partner});
    return error_set(error, -EINVAL, "it needs %s%s as well", value->line ? "" : "--",
                     value->line ? key : setting->partner);
}

static int take_default(struct configuration *config, const struct setting *setting,
                        struct error *error)
{
    bool serves = !have_any(config, SETTING_ACTION);
    char key[SETTING_KEY_SIZE];

    if (setting->fallback)
        return add_value(config, setting, setting->fallback, 0, error);
    if (!(setting->traits & (SETTING_REQUIRED | (serves ? SETTING_REQUIRED_TO_SERVE : 0))))
        return 0;
    if (config->path)
        return error_set(error, -EINVAL, "%s: %s is required", config->path,
                         setting_key(key, setting));
    return error_set(error, -EINVAL, "--%s is required, or a config file such as %s; see --help",
                     setting->name, config->program->config_path);
}

static int take_setting(struct configuration *config, const struct setting *setting,
                        struct error *error)
{
    int r = configuration_has(config, setting->name) ? 0 : take_default(config, setting, error);
    const struct setting_value *value = NULL;

    for (size_t count = 0; r == 0 && (value = next_value(config, setting->name, value)); count++) {
        if (take_value(config, value, count, error) < 0)
            r = blame(config, value, error);
    }
    return r;
}

static int answer_question(const struct configuration *config)
{
    if (configuration_has(config, "help"))
        configuration_print_help(config->program);
    else if (configuration_has(config, "manual"))
        configuration_print_manual(config->program);
    else if (configuration_has(config, "version"))
        printf("%s " BERTH_VERSION "\n", config->program->name);
    else
        return 0;
    return 1;
}

static int parse(struct configuration *config, const struct program *program, int argc, char **argv,
                 struct error *error)
{
    memset(config, 0, program->options_bytes);
    config->program = program;
    config->argc = argc;
    config->argv = argv;
    int r = add_arguments(config, error) ?: answer_question(config) ?: add_file(config, error);
    for (const struct setting *setting = program->settings; r == 0 && setting->name; setting++)
        r = setting->take ? take_setting(config, setting, error) : 0;
    return r;
}

static int load_files(const struct configuration *config, struct error *error)
{
    return config->program->load_files ? config->program->load_files(config, error) : 0;
}

int configuration_read(struct configuration *config, const struct program *program, int argc,
                       char **argv, struct error *error)
{
    int r = parse(config, program, argc, argv, error);

    if (r != 0)
        return r;
    log_set_threshold(config->log_level);
    bool only_checks = configuration_has(config, "check-config");
    if (only_checks || !have_any(config, SETTING_ACTION))
        r = load_files(config, error);
    if (r < 0 || !only_checks)
        return r;
    printf("%s is valid\n", config->path ?: "the command line");
    return 1;
}

static bool differ(const struct configuration *old, const struct configuration *new,
                   const char *name)
{
    const struct setting_value *a = NULL, *b = NULL;

    do {
        a = next_value(old, name, a);
        b = next_value(new, name, b);
    } while (a && b && strcmp(a->original, b->original) == 0);
    return a || b;
}

static void adopt(struct configuration *old, const struct configuration *new,
                  const struct setting *setting)
{
    bool is_live = setting->traits & SETTING_LIVE;
    char key[SETTING_KEY_SIZE];

    if (is_live && setting->take != setting_take_text)
        *(setting_number *)((char *)old + setting->offset) =
            *(const setting_number *)((const char *)new + setting->offset);
    else if (is_live
                 ? configuration_has(old, setting->name) != configuration_has(new, setting->name)
                 : differ(old, new, setting->name))
        log_warning("the change of %s takes a restart", setting_key(key, setting));
}

void configuration_reload(struct configuration *config)
{
    const struct program *program = config->program;
    struct configuration *new = calloc(1, program->options_bytes);
    struct error error = {"out of memory"};

    if (!new || parse(new, program, config->argc, config->argv, &error) < 0 ||
        load_files(new, &error) < 0) {
        log_error("keeping the old settings: %s", error.text);
    } else {
        for (const struct setting *setting = program->settings; setting->name; setting++)
            adopt(config, new, setting);
        log_set_threshold(config->log_level);
        log_info("read the settings again");
    }
    if (new)
        configuration_done(new);
    free(new);
}
