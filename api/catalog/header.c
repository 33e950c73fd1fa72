#include "api/catalog/header.h"

int header_create_if_missing(struct sql_db *db)
{
    char epoch[ID_SIZE];

    id_generate(epoch, "epo");
    return sql_run(db,
                   "INSERT INTO catalog (epoch, generation)"
                   " SELECT $1, 0 WHERE NOT EXISTS (SELECT 1 FROM catalog)",
                   SQL_TEXT(epoch));
}

int header_load(struct sql_db *db, struct catalog_header *header)
{
    return sql_select(db,
                      SQL_TARGETS(INTO(header->epoch), INTO(header->generation),
                                  INTO(header->restores), INTO(header->pin),
                                  INTO(header->is_outdated)),
                      "SELECT epoch, generation, restores, pin, outdated FROM catalog");
}

int header_next_generation(struct sql_db *db)
{
    return sql_run(db, "UPDATE catalog SET generation = generation + 1");
}

int header_catch_up_with_outbox(struct sql_db *db)
{
    return sql_run(db, "UPDATE catalog SET generation = (SELECT max(generation) FROM changes)"
                       " WHERE generation < (SELECT max(generation) FROM changes)");
}

int header_set_pin_once(struct sql_db *db, const char *pin)
{
    return sql_run(db, "UPDATE catalog SET pin = $1 WHERE pin IS NULL", SQL_TEXT(pin));
}

int header_mark_unverified(struct sql_db *db)
{
    return sql_run(db, "UPDATE catalog SET unchecked_at = coalesce(unchecked_at, generation)");
}

int header_mark_verified(struct sql_db *db)
{
    return sql_run(db, "UPDATE catalog SET unchecked_at = NULL WHERE unchecked_at IS NOT NULL");
}

int header_set_outdated(struct sql_db *db, bool is_outdated)
{
    return sql_run(db, "UPDATE catalog SET outdated = $1 WHERE outdated <> $1",
                   SQL_BOOL(is_outdated));
}

int header_adopt(struct sql_db *db, const struct adoption *adoption)
{
    return adoption_run(
        db, adoption,
        LIST("UPDATE catalog SET restores = $2,"
             " generation = CASE WHEN generation < $3 THEN $3 ELSE generation END"));
}
