# The engine of disk pools on a simulated machine; see world.h.
# Its objects are linked whole and first, since they replace some of the libraries' objects.
add_library(berth_simulation OBJECT drive.c sample.c world.c)
target_link_libraries(berth_simulation PUBLIC berth_disk
  -Wl,--wrap=pthread_create,--wrap=pthread_join,--wrap=pthread_mutex_lock,--wrap=clock_gettime,--wrap=log_message
  -Wl,--wrap=tree_read_entry)

add_executable(disk-power-cuts changes.c checks.c faults.c load.c model.c power_cuts.c)
target_link_libraries(disk-power-cuts PRIVATE berth_simulation)
add_test(NAME disk_power_cuts COMMAND disk-power-cuts 3000)
set_tests_properties(disk_power_cuts PROPERTIES LABELS one_thread)

foreach(name damage failures objects)
  add_executable(disk-${name} test_${name}.c)
  target_link_libraries(disk-${name} PRIVATE berth_simulation)
  add_test(NAME disk_${name} COMMAND disk-${name})
  set_tests_properties(disk_${name} PROPERTIES LABELS one_thread)
endforeach()
