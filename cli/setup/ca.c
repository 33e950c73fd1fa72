#include "cli/setup/ca.h"

#include <gnutls/x509.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <string.h>
#include <time.h>

#include "common/id.h"
#include "common/net/endpoint.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

enum {
    DAY_SECONDS = 24 * 60 * 60,
    CA_DAYS = 20 * 365,
    CERTIFICATE_DAYS = 825, /* the most that Apple's systems accept */
    RENEWAL_DAYS = 90,
    SERIAL_BYTES = 16,
    NAME_SIZE = 254,
    ADDRESSES_MAX = 64,
};

struct pair {
    gnutls_x509_privkey_t key;
    gnutls_x509_crt_t certificate;
};

static void pair_done(struct pair *pair)
{
    gnutls_x509_privkey_deinit(pair->key);
    gnutls_x509_crt_deinit(pair->certificate);
}

static int explain(const struct setup *setup, int code, const char *name)
{
    return code < 0 ? error_set(setup->error, -EIO, "%s: %s", setup_path(setup, name).text,
                                gnutls_strerror(code))
                    : 0;
}

static gnutls_datum_t datum_of(char *text)
{
    return (gnutls_datum_t){(unsigned char *)text, strlen(text)};
}

static int provide_key(struct setup *setup, const char *name, gnutls_x509_privkey_t *key)
{
    char pem[SETUP_TEXT_SIZE];
    size_t size = sizeof(pem);
    int code = gnutls_x509_privkey_init(key);

    if (code == 0 && setup_has(setup, name)) {
        int r = setup_read(setup, name, pem);
        const gnutls_datum_t text = r < 0 ? (gnutls_datum_t){0} : datum_of(pem);
        return r
                   ?: explain(
                          setup,
                          gnutls_x509_privkey_import2(*key, &text, GNUTLS_X509_FMT_PEM, NULL, 0),
                          name);
    }
    code = code
               ?: gnutls_x509_privkey_generate(*key, GNUTLS_PK_ECDSA,
                                               GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0);
    code = code
               ?: gnutls_x509_privkey_export_pkcs8(*key, GNUTLS_X509_FMT_PEM, NULL,
                                                   GNUTLS_PKCS_PLAIN, pem, &size);
    return explain(setup, code, name) ?: setup_write(setup, name, pem, 0600);
}

static int read_certificate(const struct setup *setup, const char *name,
                            gnutls_x509_crt_t *certificate)
{
    char pem[SETUP_TEXT_SIZE];
    int r = setup_read(setup, name, pem);

    if (r < 0)
        return r;
    const gnutls_datum_t text = datum_of(pem);
    return explain(setup,
                   gnutls_x509_crt_init(certificate)
                       ?: gnutls_x509_crt_import(*certificate, &text, GNUTLS_X509_FMT_PEM),
                   name);
}

/* These return the codes of GnuTLS. */

static int begin_certificate(struct pair *pair, const char *role, time_t days)
{
    uint8_t serial[SERIAL_BYTES], key_id[64];
    size_t key_id_bytes = sizeof(key_id);
    char subject[64];
    int code = gnutls_x509_crt_init(&pair->certificate);
    gnutls_x509_crt_t made = pair->certificate;

    random_bytes(serial, sizeof(serial));
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, and of the full length */
    snprintf(subject, sizeof(subject), "Berth %s", role);
    /* The certificate is valid from a day ago, for hosts whose clock is behind. */
    int r = code ?: gnutls_x509_crt_set_version(made, 3);
    r = r ?: gnutls_x509_crt_set_serial(made, serial, sizeof(serial));
    r = r
            ?: gnutls_x509_crt_set_dn_by_oid(made, GNUTLS_OID_X520_COMMON_NAME, 0, subject,
                                             strlen(subject));
    r = r ?: gnutls_x509_crt_set_activation_time(made, time(NULL) - DAY_SECONDS);
    r = r ?: gnutls_x509_crt_set_expiration_time(made, time(NULL) + (days - 1) * DAY_SECONDS);
    r = r ?: gnutls_x509_crt_set_key(made, pair->key);
    r = r ?: gnutls_x509_crt_get_key_id(made, 0, key_id, &key_id_bytes);
    return r ?: gnutls_x509_crt_set_subject_key_id(made, key_id, key_id_bytes);
}

static int sign(gnutls_x509_crt_t certificate, const struct pair *issuer, char pem[SETUP_TEXT_SIZE])
{
    uint8_t key_id[64];
    size_t key_id_bytes = sizeof(key_id), size = SETUP_TEXT_SIZE;

    int r = gnutls_x509_crt_get_subject_key_id(issuer->certificate, key_id, &key_id_bytes, NULL);
    r = r ?: gnutls_x509_crt_set_authority_key_id(certificate, key_id, key_id_bytes);
    r = r
            ?: gnutls_x509_crt_sign2(certificate, issuer->certificate, issuer->key,
                                     GNUTLS_DIG_SHA256, 0);
    return r ?: gnutls_x509_crt_export(certificate, GNUTLS_X509_FMT_PEM, pem, &size);
}

static int add_address(gnutls_x509_crt_t certificate, const union endpoint *endpoint)
{
    bool is_ipv4 = endpoint->any.sa_family == AF_INET;

    return gnutls_x509_crt_set_subject_alt_name(
        certificate, GNUTLS_SAN_IPADDRESS,
        is_ipv4 ? (const void *)&endpoint->ipv4.sin_addr : &endpoint->ipv6.sin6_addr,
        is_ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr), GNUTLS_FSAN_APPEND);
}

static int add_name(gnutls_x509_crt_t certificate, const char *name)
{
    union endpoint endpoint;

    if (gnutls_x509_crt_check_hostname(certificate, name))
        return 0;
    if (endpoint_parse(name, 1, &endpoint) == 0)
        return add_address(certificate, &endpoint);
    return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME, name, strlen(name),
                                                GNUTLS_FSAN_APPEND);
}

static bool is_name(const char *text)
{
    union endpoint endpoint;

    if (strchr(text, ':') != strrchr(text, ':') && *text != '[')
        return endpoint_parse(text, 1, &endpoint) == 0;
    return *text && strlen(text) < NAME_SIZE && !text[strspn(text, NAME_CHARACTERS)];
}

static int add_own_names(gnutls_x509_crt_t certificate)
{
    char name[NAME_SIZE] = "";
    struct ifaddrs *interfaces = NULL;
    int code = add_name(certificate, "localhost"), count = 0;

    gethostname(name, sizeof(name) - 1);
    if (code == 0 && is_name(name))
        code = add_name(certificate, name);
    getifaddrs(&interfaces);
    for (struct ifaddrs *i = interfaces; code == 0 && i && count < ADDRESSES_MAX; i = i->ifa_next) {
        /* A link-local address comes with a "%", and cannot be a name in a certificate. */
        if (i->ifa_addr &&
            getnameinfo(i->ifa_addr, sizeof(union endpoint), name, sizeof(name), NULL, 0,
                        NI_NUMERICHOST) == 0 &&
            is_name(name)) {
            code = add_name(certificate, name);
            count++;
        }
    }
    freeifaddrs(interfaces);
    return code;
}

static int inherit_names(gnutls_x509_crt_t certificate, gnutls_x509_crt_t old)
{
    for (unsigned index = 0; old; index++) {
        char name[NAME_SIZE + 1];
        size_t size = sizeof(name);
        int kind = gnutls_x509_crt_get_subject_alt_name(old, index, name, &size, NULL);
        if (kind < 0)
            break;
        int code =
            gnutls_x509_crt_set_subject_alt_name(certificate, kind, name, size, GNUTLS_FSAN_APPEND);
        if (code < 0)
            return code;
    }
    return 0;
}

static int issue(struct pair *server, const struct pair *ca, gnutls_x509_crt_t old,
                 const char *const *names, char pem[SETUP_TEXT_SIZE])
{
    int code = begin_certificate(server, "API", CERTIFICATE_DAYS);
    gnutls_x509_crt_t made = server->certificate;

    code = code ?: gnutls_x509_crt_set_basic_constraints(made, false, -1)
                ?: gnutls_x509_crt_set_key_usage(made, GNUTLS_KEY_DIGITAL_SIGNATURE)
                ?: gnutls_x509_crt_set_key_purpose_oid(made, GNUTLS_KP_TLS_WWW_SERVER, false)
                ?: inherit_names(made, old) ?: add_own_names(made);
    for (; code == 0 && *names; names++)
        code = add_name(made, *names);
    return code ?: sign(made, ca, pem);
}

static int provide_ca(struct setup *setup, struct pair *ca)
{
    char pem[SETUP_TEXT_SIZE];

    if (setup_has(setup, "ca.crt") && !setup_has(setup, "ca.key"))
        return error_set(setup->error, -EEXIST,
                         "%s has no ca.key beside it; put that back, or remove it and tls.crt, and "
                         "give every host the new one",
                         setup_path(setup, "ca.crt").text);
    int r = provide_key(setup, "ca.key", &ca->key);
    if (r < 0 || setup_has(setup, "ca.crt"))
        return r ?: read_certificate(setup, "ca.crt", &ca->certificate);
    int code = begin_certificate(ca, "authority", CA_DAYS)
        ?: gnutls_x509_crt_set_basic_constraints(ca->certificate, true, 0)
        ?: gnutls_x509_crt_set_key_usage(ca->certificate, GNUTLS_KEY_KEY_CERT_SIGN)
        ?: sign(ca->certificate, ca, pem);
    return explain(setup, code, "ca.crt") ?: setup_write(setup, "ca.crt", pem, 0644);
}

static bool is_ours(const struct setup *setup, gnutls_x509_crt_t certificate)
{
    AUTO(pair_done) struct pair ca = {0};

    return setup_has(setup, "ca.crt") && read_certificate(setup, "ca.crt", &ca.certificate) == 0 &&
           gnutls_x509_crt_check_issuer(certificate, ca.certificate);
}

/* Returns 1 if the certificate is to be replaced. */
static int needs_renewal(const struct setup *setup, gnutls_x509_crt_t certificate,
                         const char *const *names)
{
    time_t left = gnutls_x509_crt_get_expiration_time(certificate) - time(NULL);

    while (*names && gnutls_x509_crt_check_hostname(certificate, *names))
        names++;
    if (is_ours(setup, certificate))
        return *names || left < (time_t)RENEWAL_DAYS * DAY_SECONDS;
    if (*names)
        return error_set(setup->error, -EEXIST,
                         "%s lacks the name %s, and is from another authority",
                         setup_path(setup, "tls.crt").text, *names);
    return 0;
}

int ca_provide_certificates(struct setup *setup, const char *const *names)
{
    AUTO(pair_done) struct pair ca = {0}, server = {0}, old = {0};
    char pem[SETUP_TEXT_SIZE];

    for (const char *const *name = names; *name; name++) {
        if (!is_name(*name))
            return error_set(setup->error, -EINVAL, "'%s' is not a DNS name or an IP address",
                             *name);
    }
    if (setup_has(setup, "tls.crt")) {
        int r = read_certificate(setup, "tls.crt", &old.certificate)
                    ?: needs_renewal(setup, old.certificate, names);
        if (r < 0 || (r == 0 && (setup_has(setup, "tls.key") || !is_ours(setup, old.certificate))))
            return r;
    }
    return provide_ca(setup, &ca) ?: provide_key(setup, "tls.key", &server.key)
        ?: explain(setup, issue(&server, &ca, old.certificate, names, pem), "tls.crt")
        ?: setup_write(setup, "tls.crt", pem, 0644);
}
