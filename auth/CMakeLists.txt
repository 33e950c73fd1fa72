add_library(berth_auth STATIC credential.c dhchap.c export.c interchange.c nvme_tls.c
  subsystem.c token.c)
target_link_libraries(berth_auth PUBLIC berth_names PRIVATE PkgConfig::gnutls)
