#include "api/core/audit_trim.h"

#include "api/catalog/audit.h"
#include "api/core/catalog_share.h"
#include "common/log.h"
#include "model/record_json.h"
#include "model/token.h"

enum {
    BATCH_EVENTS = 256,
    BATCHES_PER_GROUP = 8, /* a small group loses no more than that part at once */
    REFUSALS_PER_SHARE = 4,
    OPERATOR_SHARES = 4,
    HOLDING_EVENTS = 2, /* removed for each new event, to keep a series from growing */
};

static uint64_t bound_of(const struct audit_series_name *name, uint64_t share_bytes)
{
    if (name->has_refusals)
        return share_bytes / REFUSALS_PER_SHARE;
    return text_equals(name->role, role_names[ROLE_OPERATOR]) ? share_bytes * OPERATOR_SHARES
                                                              : share_bytes;
}

/* Returns the earlier or the later of two times. `known` is in RFC 3339, or NULL. */
static json_t *extend(json_t *known, int64_t at, bool wants_later)
{
    json_auto_t *new = time_to_json(at);

    if (!known || !new)
        return json_incref(new);
    bool is_later = strcmp(json_string_value(new), json_string_value(known)) > 0;
    return json_incref(is_later == wants_later ? new : known);
}

static int add_to_note(struct audit_event *note, const struct audit_series_name *name,
                       const struct audit_removal *removal)
{
    json_auto_t *old = json_loads(note->body, 0, NULL);
    json_auto_t *new =
        json_pack("{ss? ss sI so so}", "role", text_if_any(name->role), "series",
                  name->has_refusals ? "refusals" : "changes", "events",
                  json_integer_value(json_object_get(old, "events")) + removal->events, "from",
                  extend(json_object_get(old, "from"), removal->first_at, false), "to",
                  extend(json_object_get(old, "to"), removal->last_at, true));

    audit_event_set_body(note, new);
    return new ? 0 : -ENOMEM;
}

/* A series has one note a day, so the notes are bounded too. */
static int note_removal(struct sql_db *db, const char *series, const char *last_note,
                        const struct audit_removal *removal)
{
    const struct audit_series_name name = audit_series_parse(series);
    struct audit_event note = {0};
    int r = ignore_missing(audit_load(db, last_note, &note));

    if (r < 0 || note.at / AUDIT_DAY_SECONDS == time(NULL) / AUDIT_DAY_SECONDS)
        return r ?: add_to_note(&note, &name, removal) ?: audit_set_body(db, last_note, note.body);
    note = (struct audit_event){.role = "server", .action = AUDIT_TRIM, .outcome = OUTCOME_DONE};
    text_set(kind_of(name.owner_id) == KIND_HOST ? note.host_id : note.tenant_id, ID_SIZE,
             name.owner_id);
    log_warning(
        "the audit trail is full for the series '%s', so it loses some of the events that it "
        "has most of",
        series);
    return add_to_note(&note, &name, removal) ?: audit_record(db, &note)
               ?: audit_usage_set_note(db, series, note.position);
}

/* A series can be far beyond the default share after an upgrade, or on a disk that has shrunk. That
 * is no reason to erase its history, unless that is of requests without a token. Only a share that
 * the operator has set is. The margin covers what the server adds between two rounds. */
static bool may_cut_down(const struct service *service, const struct audit_series_name *name,
                         uint64_t bytes, uint64_t bound)
{
    return service->settings->catalog_share_bytes || !*name->role ||
           bytes <= bound + MAX(bound / 8, MIB);
}

/* Returns how many events the series may lose now, which is 0 while it is within its bound. */
static int load_excess(struct service *service, struct sql_db *db, const char *series,
                       bool has_grown, struct audit_series *usage)
{
    const struct audit_series_name name = audit_series_parse(series);
    uint64_t bound = bound_of(&name, catalog_share_bytes(service));
    int r = audit_usage_load(db, series, usage);

    if (r < 0 || usage->bytes <= bound)
        return ignore_missing(r);
    if (may_cut_down(service, &name, usage->bytes, bound))
        return BATCH_EVENTS;
    return has_grown ? HOLDING_EVENTS : 0;
}

static int trim(struct service *service, struct sql_db *db, const char *series, bool has_grown)
{
    struct audit_removal removal;
    struct audit_series usage;
    struct audit_group group;
    int most = load_excess(service, db, series, has_grown, &usage);

    if (most <= 0)
        return most;
    int r = audit_usage_load_largest_group(db, series, &group);
    if (r < 0)
        return ignore_missing(r);
    /* Finding the middle takes a scan, which is too slow to repeat for each event. */
    int64_t count = MIN(howmany(group.events, BATCHES_PER_GROUP), most);
    r = audit_remove_from_group(db, &group, group.events / 2, count, &removal);
    if (r < 0 || !removal.events)
        return r;
    service->trimmed_events += removal.events;
    return note_removal(db, series, usage.note, &removal) ?: 1;
}

int audit_trim(struct service *service, struct sql_db *db, const char *series)
{
    return trim(service, db, series, true);
}

/* Most large series have nothing to lose, and finding that out must not take the write lock. */
static int trim_if_due(struct service *service, const char *series)
{
    struct audit_series usage;
    int r = catalog_read(&service->catalog, load_excess(service, db, series, false, &usage));

    return r <= 0 ? r : catalog_write(&service->catalog, trim(service, db, series, false));
}

int audit_trim_all(struct service *service)
{
    uint64_t least_bound = catalog_share_bytes(service) / REFUSALS_PER_SHARE;
    json_auto_t *large = NULL;
    int r = catalog_read(&service->catalog, audit_usage_list_series_over(db, least_bound, &large));

    for_each_id (series, large) {
        int trimmed = r < 0 ? r : trim_if_due(service, series);

        r = trimmed ?: r;
    }
    return r;
}
