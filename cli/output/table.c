#include "cli/output/table.h"

#include <assert.h>
#include <string.h>

#include "cli/output/terminal.h"
#include "common/units.h"

enum {
    COLUMN_LIMIT = 24,
    CELL_TEXT_SIZE = 4096, /* holds all labels; longer cells are cut */
    GAP_COLUMNS = 2,
};

static const char *format_integer(char text[SIZE_TEXT_SIZE], json_int_t number,
                                  enum cell_format format)
{
    if (format == CELL_SIZE && number >= 0)
        return format_size(text, number);
    snprintf(text, SIZE_TEXT_SIZE, "%" JSON_INTEGER_FORMAT "%s", number,
             format == CELL_PERCENT ? "%" : "");
    return text;
}

static const char *format_number(char text[SIZE_TEXT_SIZE], const json_t *value,
                                 enum cell_format format)
{
    if (format == CELL_GIB)
        snprintf(text, SIZE_TEXT_SIZE, "%.3f", json_number_value(value) / GIB);
    else if (json_is_real(value))
        snprintf(text, SIZE_TEXT_SIZE, "%g", json_real_value(value));
    else
        format_integer(text, json_integer_value(value), format);
    return text;
}

static void append_scalar(char cell[CELL_TEXT_SIZE], const json_t *value, enum cell_format format)
{
    const char *text = json_string_value(value);
    char number[SIZE_TEXT_SIZE];
    size_t used = strlen(cell);

    if (json_is_boolean(value))
        text = json_is_true(value) ? "yes" : "no";
    if (json_is_number(value))
        text = format_number(number, value, format);
    if (text)
        snprintf(cell + used, CELL_TEXT_SIZE - used, "%s%s", used ? "," : "", text);
}

static void append_value(char cell[CELL_TEXT_SIZE], const json_t *value, enum cell_format format)
{
    append_scalar(cell, value, format);
    for (size_t i = 0; i < json_array_size(value); i++)
        append_scalar(cell, json_array_get(value, i), format);
}

/* A size is written with a unit only if that is exact, so that a user can type the same value back
 * in. */
static void append_settings(char cell[CELL_TEXT_SIZE], json_t *object, const char *outer)
{
    char path[64], number[SIZE_TEXT_SIZE];
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        json_int_t count = json_integer_value(value);
        size_t used = strlen(cell);
        snprintf(path, sizeof(path), "%s%s%s", outer, *outer ? "." : "", key);
        bool in_mib = strstr(path, "bytes") && count && count % MIB == 0;
        if (json_is_object(value) && !*outer)
            append_settings(cell, value, path);
        else
            snprintf(cell + used, CELL_TEXT_SIZE - used, "%s%s=%s%s", used ? "," : "", path,
                     format_integer(number, in_mib ? count / (json_int_t)MIB : count, CELL_PLAIN),
                     in_mib ? "MiB" : "");
    }
}

static void append_labels(char cell[CELL_TEXT_SIZE], json_t *labels)
{
    const char *key;
    json_t *value;

    json_object_foreach (labels, key, value) {
        size_t used = strlen(cell);
        snprintf(cell + used, CELL_TEXT_SIZE - used, "%s%s=%s", used ? "," : "", key,
                 json_string_value(value) ?: "");
    }
}

json_t *json_lookup(const json_t *object, const char *key)
{
    for (const char *dot; (dot = strchr(key, '.')); key = dot + 1)
        object = json_object_getn(object, key, dot - key);
    return json_object_get(object, key);
}

static const char *format_cell(char cell[CELL_TEXT_SIZE], const struct column *column,
                               const json_t *object)
{
    const char *dot = strchrnul(column->key, '.');
    json_t *outer = json_object_getn(object, column->key, dot - column->key);
    size_t count = json_is_array(outer) ? json_array_size(outer) : 1;

    cell[0] = '\0';
    if (column->format == CELL_SETTINGS)
        append_settings(cell, outer, "");
    if (column->format == CELL_LABELS)
        append_labels(cell, outer);
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_is_array(outer) ? json_array_get(outer, i) : outer;
        const json_t *value = *dot ? json_lookup(item, dot + 1) : item;
        if (column->sibling && (!value || json_is_null(value)))
            value = json_object_get(*dot ? item : object, column->sibling);
        append_value(cell, value, column->format);
    }
    if (*cell)
        return cell;
    return column->absent ? column->absent : "-";
}

/* Row 0 holds the titles. */
static const char *cell_at(char cell[CELL_TEXT_SIZE], const struct column *column,
                           const json_t *items, size_t row)
{
    return row ? format_cell(cell, column, json_array_get(items, row - 1)) : column->title;
}

static void print_padded(const char *text, int width)
{
    printf("%*s", width + GAP_COLUMNS - terminal_write(stdout, text), "");
}

void table_print(const struct column *columns, const json_t *items)
{
    size_t rows = json_array_size(items) + 1;
    int widths[COLUMN_LIMIT] = {0};
    char cell[CELL_TEXT_SIZE];

    for (size_t i = 0; columns[i].title; i++) {
        assert(i < COLUMN_LIMIT);
        for (size_t row = 0; row < rows; row++) {
            int width = terminal_write(NULL, cell_at(cell, &columns[i], items, row));
            widths[i] = MAX(widths[i], width);
        }
    }
    for (size_t row = 0; row < rows; row++) {
        size_t i = 0;
        for (; columns[i + 1].title; i++)
            print_padded(cell_at(cell, &columns[i], items, row), widths[i]);
        terminal_line(cell_at(cell, &columns[i], items, row));
    }
}

void table_print_one(const struct column *columns, const json_t *object)
{
    char cell[CELL_TEXT_SIZE];
    size_t width = 0;

    for (const struct column *column = columns; column->title; column++)
        width = MAX(width, strlen(column->title));
    for (const struct column *column = columns; column->title; column++) {
        print_padded(column->title, width);
        terminal_line(format_cell(cell, column, object));
    }
}

void json_print(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
}
