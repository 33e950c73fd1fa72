/* The tables `hosts`, and `host_tenants`, which says which tenants may attach to each host. */
#pragma once

#include "api/catalog/sql/adoption.h"
#include "model/host.h"

/* The scope of host_list_of_tenant is a tenant's ID. */
extern const struct paged_list host_list, host_list_of_tenant;

/* By its name or its ID, registered or not. */
int hosts_load(struct sql_db *db, const char *name, struct host *host);

int hosts_insert(struct sql_db *db, const struct host *host);
int hosts_update(struct sql_db *db, const struct host *old, const struct host *new);
int hosts_register(struct sql_db *db, const char *id);

/* Its tokens go with it. */
int hosts_remove(struct sql_db *db, const char *id);

/* Removes only an unregistered host without sessions. */
int hosts_remove_if_unused(struct sql_db *db, const char *id);

int hosts_allows(struct sql_db *db, const char *id, const char *tenant_id);
int hosts_allow(struct sql_db *db, const char *id, const char *tenant_id);
int hosts_disallow(struct sql_db *db, const char *id, const char *tenant_id);

/* The text is as nvme_access_format() makes it, and empty if the host has to authenticate. */
int hosts_load_nvme_access(struct sql_db *db, const char *id, const char *tenant_id,
                           char text[NVME_ACCESS_TEXT_SIZE]);
int hosts_store_nvme_access(struct sql_db *db, const char *id, const char *tenant_id,
                            const char *text);

/* Runs before the sessions are adopted. */
int hosts_adopt(struct sql_db *db, const struct adoption *adoption);

/* Runs after the sessions are adopted. */
int hosts_adopt_tenants(struct sql_db *db, const struct adoption *adoption);
