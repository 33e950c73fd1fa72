/* Builds a file into the program. */
#pragma once

/* Defines `const char symbol[]` with the file's bytes and a NUL. The path is from the top of the
 * source tree, and CMake has to be told with berth_embed(). */
#define EMBED_TEXT(symbol, path)                                                                   \
    __asm__(".pushsection .rodata\n.global " #symbol "\n" #symbol ": .incbin \"" SOURCE_PATH       \
            "/" path "\"\n.byte 0\n.popsection");                                                  \
    extern const char symbol[] // NOLINT(bugprone-macro-parentheses)
