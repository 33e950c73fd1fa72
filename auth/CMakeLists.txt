add_library(berth_auth STATIC token.c)
target_link_libraries(berth_auth PUBLIC berth_common PRIVATE PkgConfig::gnutls)
target_sources(berth_auth PRIVATE credential.c export.c)
