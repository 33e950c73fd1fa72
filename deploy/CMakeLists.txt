# What is installed beside the programs. Each component is a Debian package.
set(BERTH_SYSTEM_LIBDIR lib CACHE STRING "Where systemd/system/ and udev/rules.d/ go")
set(units ${BERTH_SYSTEM_LIBDIR}/systemd/system)
set(data ${CMAKE_INSTALL_DATADIR}/berth)

# Substituted into the units: @bin@ is the programs' folder, and @sandbox@ the settings that confine
# berth-api and berth-blockd.
set(bin ${CMAKE_INSTALL_FULL_BINDIR})
file(READ systemd/sandbox.conf sandbox)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS systemd/sandbox.conf)
foreach(name agent api blockd)
  configure_file(systemd/berth-${name}.service.in berth-${name}.service @ONLY)
endforeach()
set(made ${CMAKE_CURRENT_BINARY_DIR})

install(FILES systemd/berth-soft-roce@.service DESTINATION ${units} COMPONENT cli)
install(DIRECTORY config DESTINATION ${data} COMPONENT cli)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT cli)
install(FILES ${PROJECT_SOURCE_DIR}/CHANGELOG.md ${PROJECT_SOURCE_DIR}/README.md
              ${PROJECT_SOURCE_DIR}/openapi.yaml
        DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT cli)

install(FILES ${made}/berth-api.service systemd/berth-api.socket ${made}/berth-blockd.service
        DESTINATION ${units} COMPONENT server)
install(FILES systemd/berth-server.sysusers DESTINATION lib/sysusers.d RENAME berth-server.conf
        COMPONENT server)
install(DIRECTORY monitoring DESTINATION ${data} COMPONENT server)

install(FILES ${made}/berth-agent.service DESTINATION ${units} COMPONENT host)
install(FILES host/57-berth.rules DESTINATION ${BERTH_SYSTEM_LIBDIR}/udev/rules.d COMPONENT host)
install(FILES host/lvmlocal.conf DESTINATION ${data} COMPONENT host)

install(DIRECTORY kubernetes nomad DESTINATION ${data} COMPONENT csi)
