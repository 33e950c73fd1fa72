#include "common/config/ini.h"

#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"

struct parse {
    config_setter *set;
    void *context;
    const char *file, *rest;
    int line, failed_line;
    struct error cause;
};

/* We supply inih with lines ourselves, since it neither tells its handler the line's number nor
 * refuses a line that is too long. */
static char *next_line(char *line, int size, void *stream)
{
    struct parse *parse = stream;
    int length = strcspn(parse->rest, "\r\n");

    if (!*parse->rest || parse->failed_line)
        return NULL;
    parse->line++;
    if (length >= size) {
        parse->failed_line = parse->line;
        error_format(&parse->cause, "the line is longer than %d bytes", size - 1);
        return NULL;
    }
    snprintf(line, size, "%.*s", length, parse->rest);
    parse->rest += length;
    parse->rest += *parse->rest == '\r';
    parse->rest += *parse->rest == '\n';
    return line;
}

static int take_setting(void *user, const char *section, const char *key, const char *value)
{
    struct parse *parse = user;
    char bare[CONFIG_LINE_MAX_BYTES + 1];
    int length = strlen(value);
    int quotes = length >= 2 && strchr("\"'", *value) && value[length - 1] == *value;

    snprintf(bare, sizeof(bare), "%.*s", length - 2 * quotes, value + quotes);
    const struct config_entry entry = {parse->file, key, bare, parse->line};
    int r = *section ? error_set(&parse->cause, -EINVAL, "this file has no sections; remove [%s]",
                                 section)
            : !*bare ? error_set(&parse->cause, -EINVAL, "%s needs a value", key)
                     : parse->set(parse->context, &entry, &parse->cause);
    if (r < 0)
        parse->failed_line = parse->line;
    return !parse->failed_line;
}

static int parse_text(const char *path, struct parse *parse, struct error *error)
{
    static char comment_marks[] = ";#";

    ini_allow_multiline = false;
    ini_inline_comment_prefixes = comment_marks;
    ini_max_line = CONFIG_LINE_MAX_BYTES + 1;
    int line = ini_parse_stream(next_line, parse, take_setting, parse);
    if (line && line != parse->failed_line)
        return error_set(error, -EINVAL, "%s:%d: expected KEY = VALUE", path, line);
    if (parse->failed_line)
        return error_set(error, -EINVAL, "%s:%d: %s", path, parse->failed_line, parse->cause.text);
    return 0;
}

int config_file_read(const char *path, config_setter *set, void *context, struct error *error)
{
    AUTO(free_text) char *text = malloc(CONFIG_FILE_MAX_BYTES + 1);
    ssize_t length = text ? read_small_file(path, text, CONFIG_FILE_MAX_BYTES + 1) : -ENOMEM;

    if (length == -EFBIG)
        return error_set(error, -EINVAL, "%s is longer than %d bytes", path, CONFIG_FILE_MAX_BYTES);
    if (length < 0)
        return error_set(error, length == -ENOENT ? -ENOENT : -EINVAL, "cannot read %s: %s", path,
                         strerror(-length));
    if (strlen(text) != (size_t)length)
        return error_set(error, -EINVAL, "%s holds a NUL byte; save it as UTF-8, not UTF-16", path);
    return parse_text(path, &(struct parse){set, context, .file = path, .rest = text}, error);
}

int config_entry_path(const struct config_entry *entry, char path[PATH_MAX], struct error *error)
{
    const char *name = entry->value, *home = getenv("HOME"), *slash = strrchr(entry->file, '/');
    int folder_length = slash && *name != '/' ? slash + 1 - entry->file : 0;
    int length = home && *home && strncmp(name, "~/", 2) == 0
                     ? snprintf(path, PATH_MAX, "%s%s", home, name + 1)
                     : snprintf(path, PATH_MAX, "%.*s%s", folder_length, entry->file, name);

    return length < PATH_MAX ? 0
                             : error_set(error, -EINVAL, "the value of %s is too long", entry->key);
}
