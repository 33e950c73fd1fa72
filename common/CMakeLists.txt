add_library(berth_common STATIC endpoint.c error.c file.c hex.c id.c log.c mailbox.c units.c)
target_link_libraries(berth_common PUBLIC Threads::Threads)
