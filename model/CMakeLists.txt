# Names that hosts and nodes both work out.
add_library(berth_names STATIC nvme_names.c)
target_link_libraries(berth_names PUBLIC berth_common)

# The protocols, and which of them a host can use.
add_library(berth_protocols STATIC abilities.c protocol.c)
target_link_libraries(berth_protocols PUBLIC berth_json berth_names)

# The objects that the API and the nodes exchange.
add_library(berth_model STATIC attachment.c audit_event.c field.c host.c kind.c labels.c
                               nvme_access.c policy.c pool.c record_json.c session.c
                               storage_node.c tenant.c tenant_defaults.c token.c volume.c)
target_link_libraries(berth_model PUBLIC berth_protocols berth_quota_json)

add_library(berth_catalog_backup_file STATIC catalog_backup_file.c)
target_link_libraries(berth_catalog_backup_file PUBLIC berth_sqlite)
