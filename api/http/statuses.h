#pragma once

/* The HTTP status for the code of a refusal. */
unsigned status_of_code(const char *code);
