#include "cli/output/terminal.h"

#include <stdarg.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum {
    ESCAPE_COLUMNS = 4,
    NOTE_SIZE = 1024,
};

/* Returns the length in bytes of the visible character at `text`, or 0 if there is none. */
static size_t visible_character(const char *text, int *columns)
{
    size_t available = strnlen(text, MB_CUR_MAX);
    mbstate_t state = {0};
    wchar_t character;
    size_t length = mbrtowc(&character, text, available, &state);

    if (length > available)
        return 0;
    /* Characters of width 0 include those that reverse the direction of text, which must be
     * escaped. They also include the accents and vowel signs that many scripts need, which are let
     * through. */
    *columns = wcwidth(character);
    bool is_mark = *columns == 0 && iswctype(character, wctype("combining"));
    return *columns > 0 || is_mark ? length : 0;
}

int terminal_write(FILE *stream, const char *text)
{
    int total = 0;

    while (*text) {
        int columns = 0;
        size_t length = visible_character(text, &columns);
        if (stream && length)
            fwrite(text, 1, length, stream);
        else if (stream)
            fprintf(stream, "\\x%02x", (unsigned char)*text);
        total += length ? columns : ESCAPE_COLUMNS;
        text += length ? length : 1;
    }
    return total;
}

void terminal_line(const char *text)
{
    terminal_write(stdout, text);
    putchar('\n');
}

void terminal_note(const char *format, ...)
{
    char text[NOTE_SIZE];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    fputs("berthctl: ", stderr);
    terminal_write(stderr, text);
    fputc('\n', stderr);
}

void terminal_plain_note(const char *sentence)
{
    terminal_note("%s", sentence);
}

void terminal_error(const struct client_error *error)
{
    if (*error->code)
        terminal_note("error: %s [%s]", error->message.text, error->code);
    else
        terminal_note("error: %s", error->message.text);
}
