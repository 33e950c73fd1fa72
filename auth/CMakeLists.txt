add_library(berth_auth STATIC token.c)
target_link_libraries(berth_auth PUBLIC berth_common PRIVATE PkgConfig::gnutls)
