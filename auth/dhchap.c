#include "auth/dhchap.h"

#include <assert.h>
#include <endian.h>
#include <gnutls/crypto.h>
#include <string.h>

#include "common/id.h"
#include "common/macros.h"

enum {
    TYPE_COMMON = 0,
    TYPE_DHCHAP = 1,

    MESSAGE_NEGOTIATE = 0x00,
    MESSAGE_CHALLENGE = 0x01,
    MESSAGE_REPLY = 0x02,
    MESSAGE_SUCCESS_1 = 0x03,
    MESSAGE_SUCCESS_2 = 0x04,
    MESSAGE_FAILURE_2 = 0xf0,
    MESSAGE_FAILURE_1 = 0xf1,

    PROTOCOL_DHCHAP = 1,
    GROUP_NULL = 0,
    MAX_CHOICES = 30,
    REASON_FAILED = 1,
};

enum explanation {
    WRONG_SECRET = 1,
    NO_USABLE_PROTOCOL = 2,
    NO_SECURE_CHANNEL = 3,
    NO_USABLE_HASH = 4,
    NO_USABLE_GROUP = 5,
    WRONG_PAYLOAD = 6,
    WRONG_MESSAGE = 7,
};

struct header {
    uint8_t type, id;
    uint16_t reserved, transaction;
    union __attribute__((packed)) {
        struct {
            uint8_t secure_channel, offer_count;
        };
        struct {
            uint8_t reason, explanation;
        };
        uint8_t hash_bytes;
    };
};

/* The header of a Challenge, Reply or Success1 message. Values of the hash's length follow it. */
struct exchange {
    struct header header;
    union {
        uint8_t hash;      /* in a challenge */
        uint8_t is_mutual; /* in the other two */
    };
    uint8_t group;
    uint16_t public_key_bytes;
    uint32_t sequence;
};

struct offer {
    uint8_t protocol, reserved, hash_count, group_count;
    uint8_t hashes[MAX_CHOICES], groups[MAX_CHOICES];
};

static_assert(sizeof(struct header) == 8 && sizeof(struct exchange) == DHCHAP_HEADER_BYTES, "");

/* Indexed by the hashes' numbers on the wire. */
static const gnutls_mac_algorithm_t hashes[] = {
    [1] = GNUTLS_MAC_SHA256, [2] = GNUTLS_MAC_SHA384, [3] = GNUTLS_MAC_SHA512};

static size_t hash_bytes(const struct dhchap *chap)
{
    return gnutls_hmac_get_len(hashes[chap->hash]);
}

static enum dhchap_outcome fail(struct dhchap *chap, enum explanation explanation)
{
    const struct header failure = {TYPE_COMMON, MESSAGE_FAILURE_1,
                                   .transaction = htole16(chap->transaction),
                                   .reason = REASON_FAILED, .explanation = explanation};

    chap->stage = DHCHAP_FAILURE_DUE;
    chap->message_bytes = sizeof(failure);
    memcpy(chap->message, &failure, sizeof(failure));
    return DHCHAP_FAILED;
}

static enum dhchap_outcome prepare(struct dhchap *chap, enum dhchap_stage stage,
                                   struct exchange exchange, const uint8_t *value)
{
    exchange.header.type = TYPE_DHCHAP;
    exchange.header.transaction = htole16(chap->transaction);
    exchange.header.hash_bytes = hash_bytes(chap);
    chap->stage = stage;
    chap->message_bytes = sizeof(exchange) + hash_bytes(chap);
    memcpy(chap->message, &exchange, sizeof(exchange));
    memcpy(chap->message + sizeof(exchange), value, hash_bytes(chap));
    return DHCHAP_GOES_ON;
}

static enum dhchap_outcome challenge(struct dhchap *chap, const struct offer *offer)
{
    if (offer->hash_count > MAX_CHOICES || offer->group_count > MAX_CHOICES)
        return fail(chap, WRONG_PAYLOAD);
    chap->hash = 1;
    while (chap->hash < ARRAY_COUNT(hashes) &&
           !memchr(offer->hashes, chap->hash, offer->hash_count))
        chap->hash++;
    if (chap->hash == ARRAY_COUNT(hashes))
        return fail(chap, NO_USABLE_HASH);
    if (!memchr(offer->groups, GROUP_NULL, offer->group_count))
        return fail(chap, NO_USABLE_GROUP);
    random_bytes(chap->challenge, sizeof(chap->challenge));
    random_bytes(&chap->sequence, sizeof(chap->sequence));
    chap->sequence = chap->sequence ?: 1;
    return prepare(chap, DHCHAP_CHALLENGE_DUE,
                   (struct exchange){.header.id = MESSAGE_CHALLENGE,
                                     .hash = chap->hash,
                                     .group = GROUP_NULL,
                                     .sequence = htole32(chap->sequence)},
                   chap->challenge);
}

static enum dhchap_outcome negotiate(struct dhchap *chap, const struct header *header,
                                     const uint8_t *offers, size_t bytes)
{
    chap->transaction = le16toh(header->transaction);
    if (header->secure_channel)
        return fail(chap, NO_SECURE_CHANNEL);
    if (bytes < header->offer_count * sizeof(struct offer))
        return fail(chap, WRONG_PAYLOAD);
    for (size_t i = 0; i < header->offer_count; i++) {
        const struct offer *offer = (const struct offer *)offers + i;
        if (offer->protocol == PROTOCOL_DHCHAP)
            return challenge(chap, offer);
    }
    return fail(chap, NO_USABLE_PROTOCOL);
}

struct proof {
    const uint8_t *secret, *challenge;
    uint32_t sequence;
    const char *role, *own_name, *other_name;
};

static bool compute(const struct dhchap *chap, struct proof proof, uint8_t *result)
{
    const uint32_t sequence = htole32(proof.sequence);
    const uint16_t transaction = htole16(chap->transaction);
    const uint8_t no_secure_channel = 0;
    gnutls_hmac_hd_t hmac;

    if (gnutls_hmac_init(&hmac, hashes[chap->hash], proof.secret, DHCHAP_SECRET_BYTES))
        return false;
    int failed = gnutls_hmac(hmac, proof.challenge, hash_bytes(chap));
    failed |= gnutls_hmac(hmac, &sequence, sizeof(sequence));
    failed |= gnutls_hmac(hmac, &transaction, sizeof(transaction));
    failed |= gnutls_hmac(hmac, &no_secure_channel, sizeof(no_secure_channel));
    failed |= gnutls_hmac(hmac, proof.role, strlen(proof.role));
    failed |= gnutls_hmac(hmac, proof.own_name, strlen(proof.own_name) + 1);
    failed |= gnutls_hmac(hmac, proof.other_name, strlen(proof.other_name));
    gnutls_hmac_deinit(hmac, result);
    return !failed;
}

static const struct dhchap_secrets *
find_shown(const struct dhchap *chap, const struct dhchap_parties *parties, const uint8_t *response)
{
    uint8_t expected[DHCHAP_MAX_HASH_BYTES];

    for (size_t i = 0; i < parties->secret_count; i++) {
        const struct proof proof = {parties->secrets[i].host, chap->challenge,
                                    chap->sequence,           "HostHost",
                                    parties->host_nqn,        parties->subsystem_nqn};
        if (compute(chap, proof, expected) &&
            gnutls_memcmp(expected, response, hash_bytes(chap)) == 0)
            return &parties->secrets[i];
    }
    return NULL;
}

static enum dhchap_outcome check_reply(struct dhchap *chap, const struct dhchap_parties *parties,
                                       const uint8_t *message, size_t bytes)
{
    uint8_t own_response[DHCHAP_MAX_HASH_BYTES] = {0};
    size_t length = hash_bytes(chap);
    struct exchange reply;

    if (bytes < sizeof(reply) + 2 * length)
        return fail(chap, WRONG_PAYLOAD);
    memcpy(&reply, message, sizeof(reply));
    if (reply.header.hash_bytes != length || reply.public_key_bytes)
        return fail(chap, WRONG_PAYLOAD);
    const uint8_t *response = message + sizeof(reply), *their_challenge = response + length;
    const struct dhchap_secrets *shown = find_shown(chap, parties, response);
    chap->is_mutual = reply.is_mutual;
    if (!shown || (chap->is_mutual && memcmp(their_challenge, chap->challenge, length) == 0))
        return fail(chap, WRONG_SECRET);

    const struct proof proof = {shown->controller, their_challenge,        le32toh(reply.sequence),
                                "Controller",      parties->subsystem_nqn, parties->host_nqn};
    if (chap->is_mutual && !compute(chap, proof, own_response))
        return fail(chap, WRONG_SECRET);
    chap->generation = shown->generation;
    return prepare(chap, DHCHAP_SUCCESS_DUE,
                   (struct exchange){.header.id = MESSAGE_SUCCESS_1, .is_mutual = chap->is_mutual},
                   own_response);
}

enum dhchap_outcome dhchap_handle_send(struct dhchap *chap, const struct dhchap_parties *parties,
                                       const uint8_t *message, size_t bytes)
{
    struct header header;

    if (bytes < sizeof(header))
        return fail(chap, WRONG_PAYLOAD);
    memcpy(&header, message, sizeof(header));
    if (header.type == TYPE_COMMON && header.id == MESSAGE_NEGOTIATE)
        return negotiate(chap, &header, message + sizeof(header), bytes - sizeof(header));
    if (header.type == TYPE_COMMON && header.id == MESSAGE_FAILURE_2) {
        chap->stage = DHCHAP_IDLE;
        return DHCHAP_GOES_ON;
    }
    if (header.type != TYPE_DHCHAP || le16toh(header.transaction) != chap->transaction)
        return fail(chap, WRONG_MESSAGE);
    if (header.id == MESSAGE_REPLY && chap->stage == DHCHAP_CHALLENGED)
        return check_reply(chap, parties, message, bytes);
    if (header.id != MESSAGE_SUCCESS_2 || chap->stage != DHCHAP_ANSWERED)
        return fail(chap, WRONG_MESSAGE);
    chap->stage = DHCHAP_IDLE;
    return DHCHAP_SUCCEEDED;
}

enum dhchap_outcome dhchap_handle_receive(struct dhchap *chap, uint8_t *buffer, size_t bytes)
{
    enum dhchap_stage stage = chap->stage;

    if (stage == DHCHAP_CHALLENGE_DUE)
        chap->stage = DHCHAP_CHALLENGED;
    else if (stage == DHCHAP_SUCCESS_DUE)
        chap->stage = chap->is_mutual ? DHCHAP_ANSWERED : DHCHAP_IDLE;
    else if (stage == DHCHAP_FAILURE_DUE)
        chap->stage = DHCHAP_IDLE;
    else
        return DHCHAP_OUT_OF_TURN;
    memset(buffer, 0, bytes);
    memcpy(buffer, chap->message, MIN(bytes, chap->message_bytes));
    return stage == DHCHAP_SUCCESS_DUE && !chap->is_mutual ? DHCHAP_SUCCEEDED : DHCHAP_GOES_ON;
}
