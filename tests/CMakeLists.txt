if(NOT TARGET sim_driver)
  message(FATAL_ERROR "The tests need the simulator. scripts/build --tests fetches its headers.")
endif()
find_package(GTest REQUIRED)
find_library(WHYOOM_LIB_rapidcheck rapidcheck REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(unit-tests unit/journal_test.cpp unit/reader_test.cpp unit/report_test.cpp)
target_link_libraries(unit-tests PRIVATE journal_writer analyzer GTest::gtest_main
                      ${WHYOOM_LIB_rapidcheck})
target_compile_options(unit-tests PRIVATE -O1)

# Stand-ins for users' programs, which the Python tests run under the library.
add_compile_options(-g -O2)
link_libraries(cuda_headers ${CMAKE_DL_LIBS})

add_executable(cuda-program programs/cuda_program.cpp)
target_link_libraries(cuda-program PRIVATE sim_cudart13 sim_driver pthread)

add_executable(lookups programs/lookups.cpp)
add_library(interposer MODULE programs/interposer.cpp)
foreach(major 12 13)
  add_library(plugin${major} MODULE programs/plugin.cpp)
  target_link_libraries(plugin${major} PRIVATE sim_cudart${major})
endforeach()

add_library(unknown-tensorflow SHARED programs/unknown_tensorflow.cpp)
set_target_properties(unknown-tensorflow PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(unknown-tensorflow PRIVATE ${CMAKE_DL_LIBS})
