#include "common/sql/postgres.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <libpq-fe.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/id.h"
#include "common/log.h"
#include "common/sql/postgres_values.h"

enum {
    OLDEST_SERVER = 140000,
    /* Longer than the server lets another connection hold up this one. */
    ANSWER_TIMEOUT_MS = 40 * 1000,
    RECONNECT_PAUSE_MS = 500,
    READ_AGAIN_MS = 5,
    FULL_FOR_MS = 60 * 1000,
};

/* The second keys of advisory locks. The first is the schema's. */
enum {
    TRANSACTION_KEY = POSTGRES_LOCKS_MAX,
    FIRST_SESSION_KEY,
};

#define SELECT_VERSION "SELECT application_id, version FROM berth_version"

struct connection {
    struct sql_db db;
    const char *uri;
    const struct sql_schema *schema;
    PGconn *handle; /* NULL while there is none */
    int32_t schema_key;
    uint32_t locks; /* a bit for each advisory lock that it has */
    int changes;
    uint64_t next_attempt_ms;
    _Atomic uint64_t full_until_ms;
    bool is_read_only, is_outage_logged;
};

static struct connection *connection_of(struct sql_db *db)
{
    return CONTAINER_OF(db, struct connection, db);
}

static void clear_result(PGresult **result)
{
    PQclear(*result);
}

static int disconnect(struct connection *connection)
{
    PQfinish(connection->handle);
    connection->handle = NULL;
    connection->locks = 0;
    return -ENOLINK;
}

static int explain(struct error *error, int code, const char *message)
{
    return error_set(error, code, "%.*s", (int)strcspn(message, "\n"), message);
}

static int lose(struct connection *connection, struct error *error)
{
    explain(error, 0, PQerrorMessage(connection->handle));
    return disconnect(connection);
}

/* libpq's own waits have no bound. It reads only as much of a TLS record as its buffer takes, and
 * the socket does not tell of the rest, so this also reads when nothing seems to have come. */
static int await_result(struct connection *connection, struct error *error)
{
    PGconn *handle = connection->handle;
    uint64_t heard_ms = monotonic_ms();

    for (;;) {
        int unsent = PQflush(handle);
        if (unsent < 0)
            return lose(connection, error);
        if (!unsent && !PQisBusy(handle))
            return 0;
        struct pollfd wanted = {PQsocket(handle), POLLIN | (unsent ? POLLOUT : 0), 0};
        if (poll(&wanted, 1, READ_AGAIN_MS) > 0)
            heard_ms = monotonic_ms();
        else if (monotonic_ms() - heard_ms >= ANSWER_TIMEOUT_MS)
            return error_set(error, disconnect(connection), "the server has stopped answering");
        if (!PQconsumeInput(handle))
            return lose(connection, error);
    }
}

/* Only the first line of a message is kept, since the others can quote values. */
static int check_result(struct connection *connection, const PGresult *result, struct error *error)
{
    static const struct {
        const char *state;
        int code;
    } causes[] = {{"23", -EEXIST}, {"53100", -ENOSPC}, {"53200", -ENOMEM}, {"55P03", -EBUSY}};
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE) ?: "08";

    if (PQresultStatus(result) != PGRES_FATAL_ERROR)
        return 0;
    explain(error, 0,
            PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) ?: PQresultErrorMessage(result));
    for (size_t i = 0; i < ARRAY_COUNT(causes); i++) {
        if (strncmp(state, causes[i].state, strlen(causes[i].state)) == 0)
            return causes[i].code;
    }
    /* The connection has failed, or the server is stopping or has become a standby. */
    if (!strncmp(state, "08", 2) || !strncmp(state, "57", 2) || !strncmp(state, "25", 2))
        return disconnect(connection);
    return -EIO;
}

/* Without values, `sql` may hold several statements, and the last gives the result. */
static int execute(struct connection *connection, const char *sql, const struct sql_value *values,
                   PGresult **result, struct error *error)
{
    PGresult *next;
    int r;

    if (!connection->handle)
        return error_set(error, -ENOLINK, "the connection has broken");
    if (!(values ? postgres_send(connection->handle, sql, values)
                 : PQsendQuery(connection->handle, sql)))
        return lose(connection, error);
    while ((r = await_result(connection, error)) == 0 && (next = PQgetResult(connection->handle))) {
        PQclear(*result);
        *result = next;
    }
    return r < 0 ? r : check_result(connection, *result, error);
}

static int run_script(struct connection *connection, const char *script, struct error *error)
{
    AUTO(clear_result) PGresult *result = NULL;

    return execute(connection, script, NULL, &result, error);
}

static int64_t number_in(const PGresult *result, int column)
{
    return PQntuples(result) ? strtoll(PQgetvalue(result, 0, column), NULL, 10) : 0;
}

static int log_outage(struct connection *connection, int code, const struct error *error)
{
    if (!connection->is_outage_logged)
        log_error("the database is out of reach: %s", error->text);
    connection->is_outage_logged = true;
    return code;
}

/* Logs the statement without its values, which may be secret. */
static int query(struct sql_db *db, const char *sql, const struct sql_value *values,
                 struct sql_row **row)
{
    struct connection *connection = connection_of(db);
    struct postgres_cursor *cursor = calloc(1, sizeof(*cursor));
    struct error error;

    if (!cursor)
        return -ENOMEM;
    cursor->row.db = db;
    *row = &cursor->row;
    int r = execute(connection, sql, values, &cursor->result, &error);
    if (r == -ENOLINK)
        return log_outage(connection, r, &error);
    if (r == -ENOSPC)
        connection->full_until_ms = monotonic_ms() + FULL_FOR_MS;
    /* That is how the server answers the commit of a transaction in which something has failed. */
    if (r == 0 && !strcmp(sql, "COMMIT") && strcmp(PQcmdStatus(cursor->result), sql) != 0)
        r = error_set(&error, -EIO, "the transaction has failed");
    if (r < 0)
        log_error("database: %s, in: %.200s", error.text, sql);
    else
        connection->changes = (int)strtol(PQcmdTuples(cursor->result), NULL, 10);
    return r;
}

static void ignore_notice(UNUSED void *context, UNUSED const char *message)
{
}

/* A writer's session number is the key of a lock, which the server drops when the connection ends.
 * So the server soon ends an idle writer, whose instance must have hung. It ends an idle reader
 * only to free its slot, and before a firewall would forget the connection. */
static int start_session(struct connection *connection, struct error *error)
{
    AUTO(clear_result) PGresult *result = NULL;
    char script[1024];
    uint32_t chance;

    random_bytes(&chance, sizeof(chance));
    connection->db.session = FIRST_SESSION_KEY + chance % (INT32_MAX - FIRST_SESSION_KEY);
    snprintf(script, sizeof(script),
             "SET idle_in_transaction_session_timeout = '15s'; SET idle_session_timeout = '%ds';"
             "SET lock_timeout = '20s'; SET default_transaction_isolation = 'read committed';"
             "SET jit = off; SELECT set_config('synchronous_commit', 'on', false)"
             " WHERE current_setting('synchronous_commit') = 'off';"
             "SELECT oid::int, CASE WHEN %s THEN pg_advisory_lock(oid::int, %" PRIu32 ") END"
             " FROM pg_namespace WHERE nspname = current_schema()",
             connection->is_read_only ? 60 : 15, connection->is_read_only ? "FALSE" : "TRUE",
             connection->db.session);
    int r = execute(connection, script, NULL, &result, error);
    if (r == 0 && !PQntuples(result))
        return error_set(error, -EACCES, "the user has no schema in its search_path");
    connection->schema_key = r < 0 ? 0 : (int32_t)number_in(result, 0);
    return r;
}

static int check_server(PGconn *handle, struct error *error)
{
    if (PQstatus(handle) != CONNECTION_OK || PQsetnonblocking(handle, 1) < 0)
        return explain(error, -ENOLINK, PQerrorMessage(handle));
    if (PQserverVersion(handle) < OLDEST_SERVER)
        return error_set(error, -EPROTO, "it needs PostgreSQL %d or newer", OLDEST_SERVER / 10000);
    if (strcmp(PQparameterStatus(handle, "server_encoding") ?: "", "UTF8") != 0)
        return error_set(error, -EINVAL, "the database's encoding has to be UTF8");
    return 0;
}

/* The URI overrides what comes before it. */
static int connect_anew(struct connection *connection, struct error *error)
{
    connection->handle =
        PQconnectdbParams(LIST("connect_timeout", "tcp_user_timeout", "target_session_attrs",
                               "fallback_application_name", "dbname", "client_encoding"),
                          LIST("5", "10000", "read-write", "berth", connection->uri, "UTF8"), 1);
    int r = check_server(connection->handle, error);

    if (r == 0) {
        PQsetNoticeProcessor(connection->handle, ignore_notice, NULL);
        r = start_session(connection, error);
    }
    if (r == 0)
        return 0;
    connection->next_attempt_ms = monotonic_ms() + RECONNECT_PAUSE_MS;
    disconnect(connection);
    return r;
}

static int begin_writing(struct connection *connection, const char *then, PGresult **result,
                         struct error *error)
{
    char script[512];

    snprintf(script, sizeof(script), "BEGIN; SELECT pg_advisory_xact_lock(%" PRId32 ", %d); %s",
             connection->schema_key, TRANSACTION_KEY, then);
    return execute(connection, script, NULL, result, error);
}

/* A newer program may have changed the tables since this one opened them. */
static int try_to_begin(struct connection *connection, struct error *error)
{
    AUTO(clear_result) PGresult *result = NULL;
    int r =
        connection->is_read_only
            ? execute(connection, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;" SELECT_VERSION,
                      NULL, &result, error)
            : begin_writing(connection, SELECT_VERSION, &result, error);

    if (r == 0)
        r = sql_check_version(connection->schema, false, number_in(result, 0), number_in(result, 1),
                              error);
    if (r == 0 && (size_t)number_in(result, 1) < connection->schema->migration_count)
        r = error_set(error, -EPROTO, "it has gone back to an older version; restart this program");
    return r;
}

static void roll_back(struct sql_db *db)
{
    struct connection *connection = connection_of(db);
    struct error error;

    if (run_script(connection, "ROLLBACK", &error) < 0)
        disconnect(connection);
}

/* A connection may have broken unnoticed, so that costs no transaction. */
static int begin(struct sql_db *db)
{
    struct connection *connection = connection_of(db);
    struct error error;
    int r = try_to_begin(connection, &error);

    if (r == -ENOLINK && monotonic_ms() >= connection->next_attempt_ms)
        r = connect_anew(connection, &error) ?: try_to_begin(connection, &error);
    if (r < 0) {
        roll_back(db);
        return log_outage(connection, -ENOLINK, &error);
    }
    if (connection->is_outage_logged)
        log_info("the database answers");
    connection->is_outage_logged = false;
    return 0;
}

static int changes(struct sql_db *db)
{
    return connection_of(db)->changes;
}

static void close_connection(struct sql_db *db)
{
    disconnect(connection_of(db));
    free(db);
}

static const struct sql_driver driver = {
    query, changes, begin, roll_back, close_connection, &postgres_rows,
};

static int read_version(struct connection *connection, size_t *version, struct error *error)
{
    AUTO(clear_result) PGresult *result = NULL;
    int r = begin_writing(connection,
                          "SELECT count(*), count(*) FILTER (WHERE tablename = 'berth_version')"
                          " FROM pg_tables WHERE schemaname = current_schema()",
                          &result, error);

    if (r < 0)
        return r;
    if (!number_in(result, 1))
        return sql_check_version(connection->schema, !number_in(result, 0), 0, 0, error);
    r = execute(connection, SELECT_VERSION, NULL, &result, error);
    *version = r < 0 ? 0 : number_in(result, 1);
    return r ?: sql_check_version(connection->schema, false, number_in(result, 0), *version, error);
}

/* Whatever the database's locale, so that lists come in the same order as from SQLite. */
static const char sort_by_bytes[] =
    "DO $$ DECLARE c record; BEGIN FOR c IN SELECT table_name, column_name"
    " FROM information_schema.columns WHERE table_schema = current_schema()"
    " AND data_type = 'text' AND collation_name IS NULL LOOP"
    " EXECUTE format('ALTER TABLE %I ALTER %I TYPE text COLLATE \"C\"', c.table_name, "
    "c.column_name);"
    " END LOOP; END $$";

static int migrate(struct connection *connection, struct error *error)
{
    const struct sql_schema *schema = connection->schema;
    char stamp[256];
    size_t version = 0;
    int r = read_version(connection, &version, error);

    if (r < 0 || version == schema->migration_count)
        return r;
    while (r == 0 && version < schema->migration_count)
        r = run_script(connection, schema->migrations[version++], error);
    snprintf(stamp, sizeof(stamp),
             "CREATE TABLE IF NOT EXISTS berth_version (application_id INTEGER, version INTEGER);"
             "DELETE FROM berth_version; INSERT INTO berth_version VALUES (%" PRId32 ", %zu)",
             schema->application_id, version);
    if (r == 0)
        r = run_script(connection, sort_by_bytes, error);
    return r < 0 ? r : run_script(connection, stamp, error);
}

static int make_connection(const char *uri, const struct sql_schema *schema, bool is_read_only,
                           struct sql_db **db, struct error *error)
{
    struct connection *connection = malloc(sizeof(*connection));

    if (!connection)
        return error_set(error, -ENOMEM, "out of memory");
    *connection = (struct connection){
        .db.driver = &driver, .uri = uri, .schema = schema, .is_read_only = is_read_only};
    *db = &connection->db;
    return 0;
}

int postgres_open(const char *uri, const struct sql_schema *schema, struct sql_db **db,
                  struct error *error)
{
    if (make_connection(uri, schema, false, db, error) < 0)
        return -ENOMEM;
    struct connection *connection = connection_of(*db);
    int r = connect_anew(connection, error) ?: migrate(connection, error);
    r = r ?: run_script(connection, "COMMIT", error);
    if (r == 0)
        return 0;
    sql_close(db);
    return error_set(error, r, "cannot open the PostgreSQL database as %s: %s", schema->description,
                     error->text);
}

int postgres_open_reader(const char *uri, const struct sql_schema *schema, struct sql_db **db,
                         struct error *error)
{
    return make_connection(uri, schema, true, db, error);
}

bool postgres_is_connected(struct sql_db *db)
{
    return connection_of(db)->handle;
}

void postgres_disconnect(struct sql_db *db)
{
    disconnect(connection_of(db));
}

bool postgres_is_uri(const char *text)
{
    return !strncmp(text, "postgresql://", strlen("postgresql://")) ||
           !strncmp(text, "postgres://", strlen("postgres://"));
}

/* With a stray '@', libpq takes the rest of a password for the host, which its errors quote. */
int postgres_check_uri(const char *uri, struct error *error)
{
    PQconninfoOption *options = PQconninfoParse(uri, NULL);
    bool is_valid = options;

    for (const PQconninfoOption *each = options; each && each->keyword; each++) {
        if (!strcmp(each->keyword, "host") || !strcmp(each->keyword, "dbname"))
            is_valid &= !each->val || !strchr(each->val, '@');
    }
    PQconninfoFree(options);
    return is_valid ? 0
                    : error_set(error, -EINVAL,
                                "it is no URI that libpq takes; in a password, write %%40 for '@', "
                                "%%2F for '/' and %%25 for '%%'");
}

static int ask(struct sql_db *db, const char *sql, uint32_t key)
{
    uint64_t answer;
    int r = sql_get_count(db, &answer, sql, SQL_INT(connection_of(db)->schema_key), SQL_INT(key),
                          SQL_INT(FIRST_SESSION_KEY));

    return r < 0 ? r : answer != 0;
}

int postgres_has_session(struct sql_db *db, uint32_t session)
{
    return ask(db,
               "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"
               " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
               " AND classid = $1::int::oid AND objid::bigint >= $3 AND $2 IN (0, objid::bigint)"
               " AND pid <> pg_backend_pid()",
               session);
}

bool postgres_is_full(struct sql_db *db)
{
    return monotonic_ms() < connection_of(db)->full_until_ms;
}

bool postgres_has_lock(struct sql_db *db, unsigned number)
{
    assert(number < POSTGRES_LOCKS_MAX);
    return connection_of(db)->locks >> number & 1;
}

int postgres_try_lock(struct sql_db *db, unsigned number)
{
    int r = postgres_has_lock(db, number)
                ? 1
                : ask(db, "SELECT pg_try_advisory_lock($1::int, $2::int)", number);

    if (r > 0)
        connection_of(db)->locks |= 1U << number;
    return r;
}

int postgres_unlock(struct sql_db *db, unsigned number)
{
    if (!postgres_has_lock(db, number))
        return 0;
    connection_of(db)->locks &= ~(1U << number);
    int r = ask(db, "SELECT pg_advisory_unlock($1::int, $2::int)", number);
    return MIN(r, 0);
}
