cmake_minimum_required(VERSION 3.22)
project(whyoom VERSION 0.1.0 LANGUAGES CXX ASM)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "whyoom builds on x86-64 Linux only.")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(WHYOOM_TESTS "Build the test programs" OFF)
option(WHYOOM_WERROR "Treat warnings as errors" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${WHYOOM_WERROR}>:-Werror> -ffunction-sections
                    -fdata-sections)
# GCC 12 sees overlapping copies inside std::string that are not there.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
# Every binary carries its C++ runtime, so it runs where it was not built and never decides which
# libstdc++ a job gets.
add_link_options(-static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL LINKER:--gc-sections
                 LINKER:--as-needed)
# Before glibc 2.34, std::mutex does nothing unless libpthread is loaded.
link_libraries(-Wl,--push-state,--no-as-needed,-lpthread,--pop-state)
include_directories(${PROJECT_SOURCE_DIR})

include(cmake/Download.cmake)
include(cmake/Dependencies.cmake)
include(cmake/CudaHeaders.cmake)

add_subdirectory(journal)
add_subdirectory(preload)
add_subdirectory(report)
if(TARGET cuda_headers)
  add_subdirectory(sim)
endif()
if(TARGET cuda_headers AND NOT SKBUILD)
  add_subdirectory(check)
endif()
add_subdirectory(python)
if(WHYOOM_TESTS)
  add_subdirectory(tests)
endif()

include(cmake/Install.cmake)
