#include "api/catalog/catalog.h"

#include "api/catalog/freshness.h"
#include "api/catalog/header.h"
#include "api/catalog/schema.h"
#include "common/clock.h"
#include "common/lock.h"
#include "common/os/cpus.h"
#include "common/sql/postgres.h"
#include "common/sql/sqlite.h"

#define SQLITE_SCHEME "sqlite:"

int catalog_find_place(const char *uri, const char **place, struct error *error)
{
    /* The messages leave the URI out, since it may hold a password. */
    *place = uri;
    if (postgres_is_uri(uri))
        return postgres_check_uri(uri, error);
    if (strncmp(uri, SQLITE_SCHEME, strlen(SQLITE_SCHEME)) == 0)
        *place += strlen(SQLITE_SCHEME);
    else if (uri[strcspn(uri, ":/")] == ':' || strstr(uri, "password="))
        return error_set(error, -EINVAL, "it takes a path, sqlite:PATH or a postgresql:// URI");
    /* SQLite gives these names a meaning of their own, such as a database in memory. */
    if (!**place || **place == ':' || strncmp(*place, "file:", strlen("file:")) == 0)
        return error_set(error, -EINVAL, "it needs the path of a file");
    return 0;
}

int catalog_open_tables(const char *place, struct sql_db **db, struct error *error)
{
    return (postgres_is_uri(place) ? postgres_open : sqlite_open)(place, &catalog_schema, db,
                                                                  error);
}

/* With PostgreSQL, a reader connects only when it is first used. */
static int open_reader(const struct catalog *catalog, struct sql_db **db, struct error *error)
{
    return catalog->is_shared ? postgres_open_reader(catalog->place, &catalog_schema, db, error)
                              : sqlite_open_as_is(catalog->place, SQLITE_OPEN_READONLY, db, error);
}

/* A reader keeps a CPU busy, so one party gets at most half of the readers and half of the CPUs. */
static void init_turns(struct catalog *catalog)
{
    unsigned readers_each = MAX(MIN(usable_cpus(), CATALOG_READERS) / 2, 1);

    party_init(&catalog->server, true);
    party_init(&catalog->watchdog, true);
    turns_init(&catalog->writing, (struct turn_rules){1, .most_each = 1, .has_rests = true});
    turns_init(&catalog->reading, (struct turn_rules){CATALOG_READERS, .most_each = readers_each});
    turns_init(&catalog->listing, (struct turn_rules){readers_each + 1, .most_each = readers_each});
}

static struct party *find_payer(struct catalog *catalog)
{
    return party_of_thread() ?: &catalog->server;
}

int catalog_open(struct catalog *catalog, const char *place, struct error *error)
{
    *catalog = (struct catalog){.place = place,
                                .is_shared = postgres_is_uri(place),
                                .readers_lock = PTHREAD_MUTEX_INITIALIZER};
    init_turns(catalog);
    int r = (catalog->is_shared ? postgres_open : sqlite_open_with_reserve)(
        place, &catalog_schema, &catalog->writer, error);

    if (r == 0)
        catalog->writer_session = catalog->writer->session;
    for (size_t i = 0; r == 0 && i < CATALOG_READERS; i++)
        r = open_reader(catalog, &catalog->readers[i].db, error);
    return r;
}

int catalog_start(struct sql_db *db)
{
    return header_create_if_missing(db) ?: freshness_mark_unverified(db);
}

/* The writer goes last, since SQLite's last connection tidies up the log. */
void catalog_close(struct catalog *catalog)
{
    for (size_t i = 0; i < CATALOG_READERS; i++)
        sql_close(&catalog->readers[i].db);
    sql_close(&catalog->writer);
}

/* A new connection may lead to a restored database, or to a standby that had fallen behind. */
static int begin_on_writer(struct catalog *catalog)
{
    struct sql_db *db = catalog->writer;
    int r;

    while ((r = sql_begin(db)) == 0 && db->session != catalog->writer_session) {
        r = sql_end(db, freshness_mark_unverified(db));
        if (r < 0)
            break;
        catalog->writer_session = db->session;
    }
    /* A writer that has only waited too long for the lock still has its server. */
    catalog->is_writer_down = catalog->is_shared && !postgres_is_connected(db);
    return r;
}

int catalog_begin_writing(struct catalog *catalog, struct sql_db **db)
{
    turn_take(&catalog->writing, &find_payer(catalog)->writing, TURNS_NO_DEADLINE,
              &catalog->writer_turn);
    int r = begin_on_writer(catalog);
    if (r < 0)
        turn_end(&catalog->writer_turn);
    else
        *db = catalog->writer;
    return r;
}

/* There are as many turns as readers, so a thread that has a turn finds one free. */
static struct catalog_reader *take_reader(struct catalog *catalog, bool is_listing)
{
    struct catalog_reader *reader = catalog->readers;
    struct party *payer = find_payer(catalog);
    struct turn turn, listing_turn = {0};

    if (is_listing)
        turn_take(&catalog->listing, &payer->listing, TURNS_NO_DEADLINE, &listing_turn);
    turn_take(&catalog->reading, &payer->reading, TURNS_NO_DEADLINE, &turn);
    LOCKED(&catalog->readers_lock);
    while (reader->is_taken)
        reader++;
    reader->is_taken = true;
    reader->turn = turn;
    reader->listing_turn = listing_turn;
    return reader;
}

static void return_reader(struct catalog *catalog, const struct sql_db *db)
{
    struct catalog_reader *reader = catalog->readers;

    while (reader->db != db)
        reader++;
    struct turn turn = reader->turn, listing_turn = reader->listing_turn;
    pthread_mutex_lock(&catalog->readers_lock);
    reader->is_taken = false;
    pthread_mutex_unlock(&catalog->readers_lock);
    turn_end(&turn);
    turn_end(&listing_turn);
}

static bool gives_turn(struct turns *turns, struct turn_account *account, uint64_t deadline_ns)
{
    AUTO(turn_end) struct turn turn = {0};

    return turn_take(turns, account, deadline_ns, &turn) == 0;
}

bool catalog_gives_turns(struct catalog *catalog, unsigned within_ms)
{
    uint64_t deadline_ns = monotonic_ns() + within_ms * NS_PER_MS;

    return gives_turn(&catalog->reading, &catalog->watchdog.reading, deadline_ns) &&
           gives_turn(&catalog->writing, &catalog->watchdog.writing, deadline_ns);
}

/* Only the writer marks the catalog as unverified when the database may have been replaced. So a
 * reader is trusted only once it has seen the writer's session on its own server. Returns -ESTALE
 * if that is not there. SQLite's sessions are all 0, and need no check. */
static int begin_on_reader(struct catalog *catalog, struct catalog_reader *reader)
{
    uint32_t writer_session = catalog->writer_session;
    bool has_writer_changed = writer_session != reader->checked_writer_session;
    struct sql_db *db = reader->db;

    /* If the writer's old server has vanished, asking it would take a whole timeout. */
    if (has_writer_changed)
        postgres_disconnect(db);
    int r = sql_begin(db);
    if (r < 0 || (!has_writer_changed && db->session == reader->checked_session))
        return r;
    r = postgres_has_session(db, writer_session);
    if (r <= 0) {
        reader->checked_writer_session = 0;
        return sql_end(db, r ?: -ESTALE);
    }
    reader->checked_session = db->session;
    reader->checked_writer_session = writer_session;
    return 0;
}

static int begin_reading(struct catalog *catalog, struct catalog_reader *reader, struct sql_db **db)
{
    /* Without the writer, nothing says that the reader's server is still the primary. */
    int r = catalog->is_writer_down ? -ESTALE : begin_on_reader(catalog, reader);

    /* Either connection may be the outdated one, so the writer too gets a chance to reconnect. */
    if (r == -ESTALE) {
        struct sql_db *writer;

        r = catalog_begin_writing(catalog, &writer) ?: catalog_end(catalog, writer, 0);
        r = r ?: begin_on_reader(catalog, reader);
    }
    if (r < 0)
        return_reader(catalog, reader->db);
    else
        *db = reader->db;
    return r == -ESTALE ? -ENOLINK : r;
}

int catalog_begin_reading(struct catalog *catalog, struct sql_db **db)
{
    return begin_reading(catalog, take_reader(catalog, false), db);
}

int catalog_begin_listing(struct catalog *catalog, struct sql_db **db)
{
    return begin_reading(catalog, take_reader(catalog, true), db);
}

int catalog_end(struct catalog *catalog, struct sql_db *db, int result)
{
    int r = sql_end(db, result);

    if (db == catalog->writer)
        turn_end(&catalog->writer_turn);
    else
        return_reader(catalog, db);
    return r;
}

bool catalog_is_full(struct catalog *catalog)
{
    bool is_full = (catalog->is_shared ? postgres_is_full : sqlite_is_full)(catalog->writer);

    if (!atomic_exchange(&catalog->is_short, is_full) && is_full)
        catalog->shortages++;
    return is_full;
}

int catalog_has_other_instance(struct catalog *catalog, uint32_t session)
{
    return catalog->is_shared ? postgres_has_session(catalog->writer, session) : 0;
}

int catalog_try_role(struct catalog *catalog, enum catalog_role role)
{
    return catalog->is_shared ? postgres_try_lock(catalog->writer, role) : 1;
}

bool catalog_has_role(struct catalog *catalog, enum catalog_role role)
{
    return !catalog->is_shared || postgres_has_lock(catalog->writer, role);
}

int catalog_leave_role(struct catalog *catalog, enum catalog_role role)
{
    return catalog->is_shared ? postgres_unlock(catalog->writer, role) : 0;
}
