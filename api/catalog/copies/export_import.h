/* Copying a whole catalog between SQLite and PostgreSQL. */
#pragma once

#include "common/sql/sql.h"

/* Writes the state of one instant into a new SQLite file, and keeps no writer waiting. */
int catalog_export(const char *uri, const char *path, struct error *error);

/* Fills an empty PostgreSQL database in one transaction. */
int catalog_import(struct sql_db *from, const char *uri, struct error *error);

/* While no server runs: imports the file, and renames it so that nothing uses it again. */
int catalog_move(const char *path, const char *uri, struct error *error);
