add_library(berth_common STATIC
  atomic_file.c error.c file.c hex.c id.c keyed_jobs.c log.c log_limit.c mailbox.c problem.c
  turns.c units.c config/roff.c http/prometheus.c net/endpoint.c net/interfaces.c
  net/listener.c os/epoll_watch.c os/job.c os/pages.c os/process.c)
target_link_libraries(berth_common PUBLIC Threads::Threads PRIVATE PkgConfig::libsystemd)

add_library(berth_http_client STATIC http/client.c)
target_link_libraries(berth_http_client PUBLIC berth_common PkgConfig::jansson PRIVATE PkgConfig::libcurl)

add_library(berth_json STATIC json/fields.c)
target_link_libraries(berth_json PUBLIC berth_common PkgConfig::jansson)

add_library(berth_pinned_key STATIC net/pinned_key.c)
target_link_libraries(berth_pinned_key PUBLIC berth_common PRIVATE PkgConfig::gnutls)

add_library(berth_http_server STATIC http/connections.c http/exchange.c http/response.c http/server.c
                                     net/server_certificate.c net/socket_deadline.c)
target_link_libraries(berth_http_server PUBLIC berth_json berth_pinned_key
                                        PRIVATE PkgConfig::gnutls PkgConfig::libmicrohttpd)

add_library(berth_sql STATIC sql/sql.c)
target_link_libraries(berth_sql PUBLIC berth_common)

add_library(berth_sqlite STATIC sql/sqlite.c sql/sqlite_reserve.c sql/sqlite_statements.c)
target_link_libraries(berth_sqlite PUBLIC berth_sql PkgConfig::sqlite3)

add_library(berth_postgres STATIC sql/postgres.c sql/postgres_values.c)
target_link_libraries(berth_postgres PUBLIC berth_sql PRIVATE berth_json PkgConfig::libpq)

add_library(berth_config STATIC config/ini.c)
target_link_libraries(berth_config PUBLIC berth_common PRIVATE PkgConfig::inih)

add_library(berth_daemon STATIC config/help.c config/settings.c config/value_types.c daemon/daemon.c
                                daemon/watchdog.c)
target_link_libraries(berth_daemon PUBLIC berth_config PRIVATE PkgConfig::libsystemd)
