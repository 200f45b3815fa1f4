# An install has the build's layout, whatever the system's custom: the program and the library find
# each other by it.

install(TARGETS whyoom_program RUNTIME DESTINATION bin)
install(TARGETS whyoom LIBRARY DESTINATION lib)
# For an elfutils that is shared, and in a folder that the loader does not search.
set_target_properties(whyoom_program PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(FILES README.md DESTINATION share/whyoom)
install(DIRECTORY docs DESTINATION share/whyoom)
install(FILES LICENSE DESTINATION share/whyoom)
install(DIRECTORY licenses DESTINATION share/whyoom)

if(TARGET sim_driver)
  get_directory_property(stand_ins DIRECTORY sim BUILDSYSTEM_TARGETS)
  install(TARGETS ${stand_ins} LIBRARY DESTINATION lib/whyoom-sim)
  # A wheel cannot hold a symbolic link: see python/CMakeLists.txt.
  if(NOT SKBUILD)
    install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/whyoom-sim DESTINATION lib
            FILES_MATCHING REGEX "/libcuda(rt)?\\.so$")
  endif()
endif()
