add_library(card MODULE device.c events.c objects.c post.c profile.c queues.c report.c rings.c
  silence.c states.c)
target_link_libraries(card PRIVATE PkgConfig::librdmacm PkgConfig::libibverbs ${CMAKE_DL_LIBS})
set_target_properties(card PROPERTIES C_VISIBILITY_PRESET hidden
                                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(card-mistakes mistakes.c)
target_link_libraries(card-mistakes PRIVATE PkgConfig::libibverbs)
