#include "common/id.h"

#include <assert.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/random.h>

#include "common/hex.h"
#include "common/log.h"

enum {
    KIND_LENGTH = 3,
    RANDOM_BYTES = 12,
};
static_assert(ID_SIZE == KIND_LENGTH + 1 + 2 * RANDOM_BYTES + 1, "an ID fills its buffer");

void random_bytes(void *buffer, size_t count)
{
    for (size_t filled = 0; filled < count;) {
        ssize_t got = getrandom((char *)buffer + filled, count - filled, 0);
        if (got < 0 && errno != EINTR) {
            log_error("the kernel gives no random numbers: %m");
            abort();
        }
        filled += MAX(got, 0);
    }
}

void id_generate(char id[ID_SIZE], const char *kind)
{
    uint8_t bits[RANDOM_BYTES];

    assert(strlen(kind) == KIND_LENGTH);
    random_bytes(bits, sizeof(bits));
    memcpy(id, kind, KIND_LENGTH);
    id[KIND_LENGTH] = '_';
    hex_encode(id + KIND_LENGTH + 1, bits, sizeof(bits));
}

bool id_is_valid(const char *text, const char *kind)
{
    uint8_t bits[RANDOM_BYTES];

    if (strspn(text, "abcdefghijklmnopqrstuvwxyz") != KIND_LENGTH || text[KIND_LENGTH] != '_')
        return false;
    if (kind && strncmp(text, kind, KIND_LENGTH) != 0)
        return false;
    return hex_decode(bits, sizeof(bits), text + KIND_LENGTH + 1) == 0;
}

bool text_holds_token(const char *text)
{
    enum {
        SECRET_DIGITS = 32
    };

    for (const char *start = text; (start = strstr(start, "berth_")); start++) {
        if (strspn(start + strlen("berth_"), "0123456789abcdef") >= SECRET_DIGITS)
            return true;
    }
    return false;
}
