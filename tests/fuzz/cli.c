/* berthctl's command line and its values, images' headers, and what it prints of the API's answers.
 */
#include <locale.h>

#include "cli/commands/label_options.h"
#include "cli/commands/qos_options.h"
#include "cli/image/source.h"
#include "cli/output/terminal.h"
#include "tests/fuzz/fuzz.h"

void fuzz_set_up(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
}

static void take_command_line(struct input input)
{
    AUTO(free_text) char *text = input_text(input);
    json_auto_t *body = json_object();
    char *arguments[ARGUMENTS_MAX + 1];
    struct command_line line;
    struct invocation call = {.line = &line};

    if (command_line_parse(&line, fuzz_arguments(text, arguments), arguments, &call.error.message) <
        0)
        return;
    qos_options(&call, body);
    label_options(&call, body);
    settings_option(&call, OPTION_RATES, body, "capacity");
}

static void take_image(struct input input)
{
    AUTO(source_close) struct source source = {.fd = -1};
    struct error error;

    source_open(&source, input_file(input, "image"), false, &error);
}

static void take_text(struct input input)
{
    AUTO(free_text) char *text = input_text(input), *shown = NULL;
    size_t length;
    FILE *stream = open_memstream(&shown, &length);

    terminal_write(stream, text);
    fclose(stream);
    for (size_t i = 0; i < length; i++)
        assert((unsigned char)shown[i] >= ' ' && shown[i] != 0x7f);
}

static void take_answer(struct input input)
{
    static const struct column columns[] = {{"A", "a.b", .sibling = "c"},
                                            {"B", "b", .format = CELL_SIZE},
                                            {"C", "c", .format = CELL_SETTINGS},
                                            {"D", "d", .format = CELL_LABELS},
                                            {"E", "e", .format = CELL_GIB},
                                            {"F", "f", .format = CELL_PERCENT},
                                            {0}};
    json_auto_t *answer = json_loadb((const char *)input.bytes, input.count, 0, NULL);

    table_print(columns, answer);
    table_print_one(columns, answer);
}

void fuzz_one(unsigned choice, struct input input)
{
    static void (*const parsers[])(struct input) = {take_command_line, take_image, take_text,
                                                    take_answer};

    parsers[choice % ARRAY_COUNT(parsers)](input);
}
