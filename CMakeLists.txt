cmake_minimum_required(VERSION 3.18)
project(berth VERSION 0.1.0 LANGUAGES C)

set(BERTH_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")
option(BERTH_WERROR "Treat compiler warnings as errors" OFF)
option(BERTH_TESTS "Build the unit tests and the test tools" OFF)
option(BERTH_FUZZ "Build the fuzzers, which needs clang and fuzzer-no-link in BERTH_SANITIZE" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Assertions stay on: a broken invariant must stop the server before it reaches a disk.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_FLAGS_RELEASE "-O2")

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE BERTH_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wmissing-prototypes -Wstrict-prototypes -Wvla
                    -Wformat-security -fstack-protector-strong)
if(BERTH_WERROR)
  add_compile_options(-Werror)
endif()
if(BERTH_SANITIZE)
  add_compile_options(-fsanitize=${BERTH_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${BERTH_SANITIZE})
endif()

# An IO passes through several libraries, so they are optimised as one where that counts. The objects
# keep their ordinary code, for every other program and for the installed library.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT BERTH_SANITIZE)
  set(whole_program_compile -flto -ffat-lto-objects)
  add_link_options($<IF:$<BOOL:$<TARGET_PROPERTY:WHOLE_PROGRAM>>,-flto=auto,-fno-lto>)
endif()

# Where programs are installed is written into the units, so set the prefix when configuring.
include(GNUInstallDirs)

# berth_program(TARGET COMPONENT SECTION ARGUMENT) installs a program, and the man page that it
# prints for that argument.
function(berth_program target component section argument)
  set(manuals ${PROJECT_BINARY_DIR}/share/man/man${section})
  add_custom_command(TARGET ${target} POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E make_directory ${manuals}
    COMMAND ${target} ${argument} > ${manuals}/${target}.${section}
    BYPRODUCTS ${manuals}/${target}.${section})
  install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_BINDIR} COMPONENT ${component})
  install(FILES ${manuals}/${target}.${section} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section}
          COMPONENT ${component})
endfunction()

# berth_embed(SOURCE FILE...) is for a source that builds those files in; see common/embed.h.
function(berth_embed source)
  set_source_files_properties(${source} PROPERTIES
    OBJECT_DEPENDS "${ARGN}" COMPILE_DEFINITIONS "SOURCE_PATH=\"${PROJECT_SOURCE_DIR}\"")
endfunction()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(library blkid gnutls inih jansson libcurl libibverbs libisal libkeyutils libmicrohttpd
                libnbd libnghttp2 libnl-genl-3.0 libpq libprotobuf-c librdmacm libsystemd liburing
                mount numa sqlite3)
  pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()

foreach(folder common quota model auth transport blockd api client host cli deploy)
  add_subdirectory(${folder})
endforeach()
foreach(library berth_datapath berth_disk berth_guard berth_quota berth_ring berth_store
                berth_transport)
  target_compile_options(${library} PRIVATE ${whole_program_compile})
endforeach()
set_property(TARGET berth-blockd PROPERTY WHOLE_PROGRAM ON)
if(BERTH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
