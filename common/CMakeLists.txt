add_library(berth_common STATIC endpoint.c error.c file.c hex.c id.c listener.c log.c mailbox.c
                                pages.c tournament.c units.c watch.c)
target_link_libraries(berth_common PUBLIC Threads::Threads)

add_library(berth_http_client STATIC http_client.c)
target_link_libraries(berth_http_client PUBLIC berth_common PkgConfig::jansson PRIVATE PkgConfig::libcurl)

add_library(berth_json STATIC json_fields.c)
target_link_libraries(berth_json PUBLIC berth_common PkgConfig::jansson)

add_library(berth_http_server STATIC http_exchange.c http_server.c problem.c watchdog.c)
target_link_libraries(berth_http_server PUBLIC berth_json PRIVATE PkgConfig::libmicrohttpd)

add_library(berth_sqlite STATIC sqlite.c)
target_link_libraries(berth_sqlite PUBLIC berth_common PkgConfig::sqlite3)
