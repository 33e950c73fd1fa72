add_library(berth_common STATIC endpoint.c error.c file.c hex.c id.c log.c mailbox.c units.c)
target_link_libraries(berth_common PUBLIC Threads::Threads)

add_library(berth_http_client STATIC http_client.c)
target_link_libraries(berth_http_client PUBLIC berth_common PkgConfig::jansson PRIVATE PkgConfig::libcurl)
