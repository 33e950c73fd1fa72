pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# berth_unit_test(NAME LIBRARY...) builds unit/test_NAME.c and registers it with CTest.
function(berth_unit_test name)
  add_executable(test_${name} unit/test_${name}.c)
  target_link_libraries(test_${name} PRIVATE PkgConfig::cmocka ${ARGN})
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

berth_unit_test(common berth_common)
berth_unit_test(http_client berth_http_client)
berth_unit_test(rnbd_errors berth_host)
