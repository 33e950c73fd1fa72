add_library(berth_client STATIC client.c settings_text.c token.c)
target_link_libraries(berth_client PUBLIC berth_http_client PRIVATE PkgConfig::libcurl)
