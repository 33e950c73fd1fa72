# The transport's server in a simulated storm of reconnects; see storm.h.
# These objects are linked whole and first, since they replace libibverbs and librdmacm.
add_library(berth_storm OBJECT client.c cm.c events.c storm.c timeline.c verbs.c)
target_link_libraries(berth_storm PUBLIC berth_common berth_transport
  -Wl,--wrap=clock_gettime,--wrap=epoll_wait,--wrap=timerfd_create,--wrap=timerfd_settime)

add_executable(test_storm ../unit/test_storm.c)
target_link_libraries(test_storm PRIVATE berth_storm PkgConfig::cmocka)
add_test(NAME storm COMMAND test_storm)
set_tests_properties(storm PROPERTIES LABELS one_thread)

add_executable(reconnect-storm ../bench/storm.c)
target_link_libraries(reconnect-storm PRIVATE berth_storm)
