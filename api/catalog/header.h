/* The one row of the table `catalog`, apart from its clock, which run_time.h keeps. */
#pragma once

#include "api/catalog/sql/adoption.h"
#include "model/storage_node.h"

struct catalog_header {
    char epoch[ID_SIZE]; /* tells this catalog, and its copies, from all others */
    uint64_t generation; /* the last that was given to a change */
    uint64_t restores;
    char pin[NODE_PIN_SIZE]; /* of the cluster's key; empty until the first join */
    bool is_outdated;
};

int header_create_if_missing(struct sql_db *db);
int header_load(struct sql_db *db, struct catalog_header *header);
int header_next_generation(struct sql_db *db);

/* After changes have been given generations by other means. */
int header_catch_up_with_outbox(struct sql_db *db);

int header_set_pin_once(struct sql_db *db, const char *pin);

/* For freshness.h. */
int header_mark_unverified(struct sql_db *db);
int header_mark_verified(struct sql_db *db);
int header_set_outdated(struct sql_db *db, bool is_outdated);

int header_adopt(struct sql_db *db, const struct adoption *adoption);
