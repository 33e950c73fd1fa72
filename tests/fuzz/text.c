/* The small parsers, config files, a pool's marker, and berth-agent's options. */
#include <stdio.h>
#include <sys/stat.h>

#include "auth/export.h"
#include "auth/token.h"
#include "blockd/store/file/type.h"
#include "common/config/ini.h"
#include "common/net/listener.h"
#include "host/agent/api_calls.h"
#include "quota/qos_json.h"
#include "tests/fuzz/fuzz.h"
#include "transport/rtrs.h"

static struct error error;

void fuzz_set_up(void)
{
    mkdir("pool", 0700);
}

static void take_numbers(const char *text)
{
    char shown[SIZE_TEXT_SIZE];
    uint64_t number;

    if (parse_count(text, 1, INT64_MAX, &number) == 0)
        assert(number == strtoull(text, NULL, 10));
    if (parse_duration(text, &number) == 0)
        assert(number <= DURATION_MAX_SECONDS);
    if (parse_size(text, &number) == 0)
        assert(number <= INT64_MAX && *format_size(shown, number));
}

static void take_addresses(const char *text)
{
    char shown[RTRS_ADDRESS_TEXT_SIZE];
    union endpoint endpoint, again;
    struct listen_address listener;
    struct rtrs_address address;

    listen_address_parse(text, 1, &listener);
    if (rtrs_address_parse(text, &address) == 0)
        rtrs_address_format(shown, &address);
    if (endpoint_parse(text, 1, &endpoint) < 0)
        return;
    int r = endpoint_parse(endpoint_format(shown, &endpoint), 2, &again);
    assert(r == 0 && endpoint_is_same_host(&endpoint, &again) &&
           endpoint_port(&endpoint) == endpoint_port(&again));
}

/* No input can have the proof that goes with this key. */
static void take_secrets(const char *text)
{
    static const struct credential_key key = {1, {1}};
    char id[ID_SIZE], hash[TOKEN_HASH_SIZE], token[CLIENT_TOKEN_SIZE];
    struct credential_claim claim;
    bool passes = credential_verify(&key, text, &claim) == 0 || export_verify(&key, text, id) == 0;

    assert(!passes && (!id_is_valid(text, NULL) || strlen(text) == ID_SIZE - 1));
    token_hash(hash, text);
    if (client_token_parse(token, text, "it", &error) == 0)
        assert(!strpbrk(token, "\r\n "));
}

static void take_qos(const char *text)
{
    char stored[QOS_TEXT_SIZE];
    struct qos_capacity capacity;
    struct qos qos, again;

    qos_parse_capacity(text, &capacity);
    if (qos_parse(text, &qos) < 0)
        return;
    int r = qos_format(stored, qos_to_json(&qos)) ?: qos_parse(stored, &again);
    assert(r == 0 && memcmp(&qos, &again, sizeof(qos)) == 0); // NOLINT: as the API compares them
    qos_resolve_stored(text, "", UINT64_C(1) << 50, &qos);
    qos_check(&qos, &error);
}

static int take_setting(UNUSED void *context, const struct config_entry *entry,
                        UNUSED struct error *unused)
{
    assert(*entry->value && strlen(entry->key) + strlen(entry->value) <= CONFIG_LINE_MAX_BYTES);
    return 0;
}

static void take_marker(struct input input)
{
    const struct pool_config config = {"pool", "pool", &file_pool_type,
                                       .options[FILE_BUFFERED] = "buffered"};
    struct pool *pool;

    input_file(input, "pool/berth-pool");
    if (file_pool_open(&config, &(struct pool_context){0}, &pool, &error) == 0)
        pool->ops->close(pool);
}

void fuzz_one(unsigned choice, struct input input)
{
    static void (*const parsers[])(const char *) = {take_numbers, take_addresses, take_secrets,
                                                    take_qos};
    AUTO(free_text) char *text = input_text(input);

    if (choice < ARRAY_COUNT(parsers))
        parsers[choice](text);
    else if (choice == 4)
        config_file_read(input_file(input, "config"), take_setting, NULL, &error);
    else if (choice == 5)
        take_marker(input);
    else
        fuzz_settings(&agent_program, input);
}
