# Names that hosts and nodes both work out.
add_library(berth_names STATIC nvme_names.c)
target_link_libraries(berth_names PUBLIC berth_common)

# The objects that the API and the nodes exchange.
add_library(berth_model STATIC nvme_access.c)
target_link_libraries(berth_model PUBLIC berth_json berth_names)

add_library(berth_catalog_backup_file STATIC catalog_backup_file.c)
target_link_libraries(berth_catalog_backup_file PUBLIC berth_sqlite)
