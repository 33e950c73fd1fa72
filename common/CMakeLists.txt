add_library(berth_common STATIC endpoint.c error.c file.c hex.c id.c listener.c log.c mailbox.c
                                nvme_names.c pages.c process.c roff.c tournament.c units.c watch.c)
target_link_libraries(berth_common PUBLIC Threads::Threads PRIVATE PkgConfig::libsystemd)

add_library(berth_http_client STATIC http_client.c)
target_link_libraries(berth_http_client PUBLIC berth_common PkgConfig::jansson PRIVATE PkgConfig::libcurl)

add_library(berth_json STATIC json_fields.c nvme_access.c)
target_link_libraries(berth_json PUBLIC berth_common PkgConfig::jansson)

add_library(berth_http_server STATIC certificate.c http_exchange.c http_response.c http_server.c
                                     peer_key.c problem.c socket_timer.c)
target_link_libraries(berth_http_server PUBLIC berth_json
                                        PRIVATE PkgConfig::gnutls PkgConfig::libmicrohttpd)

add_library(berth_sqlite STATIC backup_file.c sql.c sqlite.c sqlite_reserve.c)
target_link_libraries(berth_sqlite PUBLIC berth_common PkgConfig::sqlite3)

add_library(berth_postgres STATIC postgres.c postgres_values.c)
target_link_libraries(berth_postgres PUBLIC berth_sqlite PRIVATE berth_json PkgConfig::libpq)

add_library(berth_config STATIC config_file.c)
target_link_libraries(berth_config PUBLIC berth_common PRIVATE PkgConfig::inih)

add_library(berth_daemon STATIC configuration.c configuration_help.c daemon.c setting_kinds.c
                                watchdog.c)
target_link_libraries(berth_daemon PUBLIC berth_config PRIVATE PkgConfig::libsystemd)
