#include "cli/setup/config_draft.h"

#include <string.h>

#include "common/config/ini.h"
#include "common/file.h"
#include "common/os/process.h"
#include "common/text.h"

enum {
    REPLACEMENTS_MAX = 8,
    LINES_MAX = 256, /* more than the settings that a daemon accepts */
};

/* What the present file says about one key. */
struct key_state {
    int lines[LINES_MAX];
    size_t count;
    bool differs, is_written;
};

struct edit {
    const struct replacement *list;
    struct key_state keys[REPLACEMENTS_MAX];
};

static int note_entry(void *context, const struct config_entry *entry, struct error *error)
{
    struct edit *edit = context;

    for (size_t i = 0; edit->list[i].key; i++) {
        const struct replacement *wanted = &edit->list[i];
        struct key_state *key = &edit->keys[i];
        if (!*wanted->values || strcmp(entry->key, wanted->key) != 0 ||
            !text_starts_with(entry->value, wanted->prefix ?: ""))
            continue;
        if (key->count == LINES_MAX)
            return error_set(error, -EINVAL, "there are too many of these");
        key->differs = key->differs || !wanted->values[key->count] ||
                       strcmp(wanted->values[key->count], entry->value) != 0;
        key->lines[key->count++] = entry->line;
    }
    return 0;
}

/* With `skips_additions`, it passes over a key that is only being added, and may be. */
static const char *find_changed_key(const struct edit *edit, bool skips_additions)
{
    for (size_t i = 0; edit->list[i].key; i++) {
        if (skips_additions && edit->list[i].may_add && !edit->keys[i].count)
            continue;
        if (edit->keys[i].differs || edit->list[i].values[edit->keys[i].count])
            return edit->list[i].key;
    }
    return NULL;
}

/* Whether the value, written into a config file, would be read back unchanged. */
static bool is_plain(const char *value)
{
    size_t length = strlen(value);

    for (size_t i = 0; i < length; i++) {
        if ((unsigned char)value[i] < ' ' ||
            (strchr("#;", value[i]) && (!i || value[i - 1] == ' ')))
            return false;
    }
    return length && length < CONFIG_LINE_MAX_BYTES - SETUP_NAME_SIZE && !strchr(" \"'", *value) &&
           value[length - 1] != ' ';
}

static int check_values(const struct replacement *list, struct error *error)
{
    for (; list->key; list++) {
        for (const char *const *value = list->values; *value; value++) {
            if (!is_plain(*value))
                return error_set(error, -EINVAL, "a config file cannot hold '%s' as its %s", *value,
                                 list->key);
        }
    }
    return 0;
}

/* Whether the key belongs on this line. A key that the file does not set goes where the template
 * mentions it, even in a comment. */
static bool is_place_of(const struct replacement *wanted, const struct key_state *key,
                        const char *line, int number)
{
    for (size_t i = 0; i < key->count; i++) {
        if (key->lines[i] == number)
            return true;
    }
    line += *line == '#';
    if (key->count || key->is_written || !*wanted->values || !text_starts_with(line, wanted->key))
        return false;
    line += strlen(wanted->key);
    return text_starts_with(line, " =") &&
           text_starts_with(line + strspn(line, " ="), wanted->prefix ?: "");
}

static void write_once(FILE *stream, const struct replacement *wanted, struct key_state *key)
{
    for (const char *const *value = wanted->values; *value && !key->is_written; value++)
        fprintf(stream, "%s = %s\n", wanted->key, *value);
    key->is_written = true;
}

static void write_line(FILE *stream, struct edit *edit, const char *line, int number)
{
    size_t i = 0;

    while (edit->list[i].key && !is_place_of(&edit->list[i], &edit->keys[i], line, number))
        i++;
    if (edit->list[i].key)
        write_once(stream, &edit->list[i], &edit->keys[i]);
    else
        fprintf(stream, "%.*s\n", (int)strcspn(line, "\n"), line);
}

static int render(char text[SETUP_TEXT_SIZE], const char *base, struct edit *edit,
                  struct error *error)
{
    FILE *stream = fmemopen(text, SETUP_TEXT_SIZE, "w");

    if (!stream)
        return error_set(error, -ENOMEM, "out of memory");
    for (int number = 1; *base; number++) {
        write_line(stream, edit, base, number);
        base += strcspn(base, "\n");
        base += *base == '\n';
    }
    for (size_t i = 0; edit->list[i].key; i++)
        write_once(stream, &edit->list[i], &edit->keys[i]);
    bool has_overflown = ferror(stream);
    if (fclose(stream) != 0 || has_overflown)
        return error_set(error, -EINVAL, "the values are too long for a config file");
    return 0;
}

int config_draft_make(struct config_draft *draft, const struct setup *setup, const char *name,
                      const char *template, const struct replacement *replacements)
{
    const struct setup_path path = setup_path(setup, name);
    struct edit edit = {.list = replacements};
    char present[SETUP_TEXT_SIZE];
    int r = check_values(replacements, setup->error);

    draft->name = name;
    if (r < 0 || !setup_has(setup, name))
        return r ?: render(draft->text, template, &edit, setup->error);
    r = config_file_read(path.text, note_entry, &edit, setup->error)
            ?: setup_read(setup, name, present);
    if (r < 0)
        return r;
    const char *key = find_changed_key(&edit, true);
    if (key && !setup->may_replace)
        return error_set(setup->error, -EEXIST,
                         "%s has another %s; edit it, or replace that with --force", path.text,
                         key);
    if (find_changed_key(&edit, false))
        return render(draft->text, present, &edit, setup->error);
    memcpy(draft->text, present, sizeof(present));
    return 0;
}

int config_draft_check(const struct config_draft *draft, const struct setup *setup,
                       const char *daemon)
{
    char name[SETUP_NAME_SIZE], program[PATH_MAX], output[sizeof(setup->error->text)];

    snprintf(name, sizeof(name), "%s.new", draft->name);
    const struct setup_path path = setup_path(setup, name);
    int r = write_private_file(path.text, draft->text, strlen(draft->text));
    if (r < 0)
        return setup_explain(setup, r, "write", name);
    r = process_run(
        LIST(process_find_sibling(program, daemon), "--check-config", "--config", path.text),
        output, sizeof(output));
    unlink(path.text);
    if (r < 0)
        return error_set(setup->error, -EIO, "cannot run %s: %s; is its package installed?", daemon,
                         strerror(-r));
    return r ? error_set(setup->error, -EINVAL, "%s", output) : 0;
}

int config_draft_write(const struct config_draft *draft, struct setup *setup, const char *daemon)
{
    char old_name[SETUP_NAME_SIZE], old[SETUP_TEXT_SIZE];
    bool exists = setup_has(setup, draft->name);
    int r = config_draft_check(draft, setup, daemon)
                ?: (exists ? setup_read(setup, draft->name, old) : 0);

    snprintf(old_name, sizeof(old_name), "%s.old", draft->name);
    if (r == 0 && exists && strcmp(old, draft->text) != 0)
        r = setup_write(setup, old_name, old, 0600);
    return r ?: setup_write(setup, draft->name, draft->text, 0644);
}
