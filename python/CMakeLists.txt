# What only the wheel has.

# Every build compiles it, so that warnings and lint cover it.
add_executable(launcher launcher.cpp)
set_target_properties(launcher PROPERTIES OUTPUT_NAME whyoom
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(launcher PRIVATE WHYOOM_VERSION="${PROJECT_VERSION}")
if(NOT SKBUILD)
  return()
endif()
install(TARGETS launcher RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})

# A wheel turns a symbolic link into a copy, and a copy of a stand-in would be a second GPU. So each
# short name is an empty library that depends on the real one, where dlsym looks next.
function(add_short_name name target)
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(${target}_short MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  set_target_properties(${target}_short PROPERTIES OUTPUT_NAME ${name} INSTALL_RPATH $ORIGIN
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_options(${target}_short PRIVATE LINKER:--no-as-needed)
  target_link_libraries(${target}_short PRIVATE ${target})
  install(TARGETS ${target}_short LIBRARY DESTINATION lib/whyoom-sim)
endfunction()

if(TARGET sim_driver)
  add_short_name(cuda sim_driver)
  add_short_name(cudart sim_cudart13)
endif()
