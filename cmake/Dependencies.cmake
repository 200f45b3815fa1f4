# Third-party code. Everything is header-only or linked statically.

function(whyoom_require found package)
  if(NOT ${found})
    message(FATAL_ERROR "${package} is missing. scripts/install-deps installs what the build needs.")
  endif()
endfunction()

find_package(spdlog QUIET)
whyoom_require(spdlog_FOUND spdlog)
find_package(fmt QUIET)
whyoom_require(fmt_FOUND fmt)
find_package(CLI11 QUIET)
whyoom_require(CLI11_FOUND CLI11)
find_package(nlohmann_json QUIET)
whyoom_require(nlohmann_json_FOUND nlohmann-json)

# spdlog's own header-only target would still link the shared fmt.
add_library(logging INTERFACE)
target_include_directories(logging SYSTEM INTERFACE
  $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(logging INTERFACE SPDLOG_FMT_EXTERNAL)
target_link_libraries(logging INTERFACE fmt::fmt-header-only)

add_library(elfutils INTERFACE)
foreach(name dw elf z lzma bz2 zstd)
  find_library(WHYOOM_LIB_${name} NAMES lib${name}.a ${name})
  whyoom_require(WHYOOM_LIB_${name} lib${name})
  target_link_libraries(elfutils INTERFACE ${WHYOOM_LIB_${name}})
endforeach()
target_link_libraries(elfutils INTERFACE ${CMAKE_DL_LIBS})

add_library(zlib INTERFACE)
target_link_libraries(zlib INTERFACE ${WHYOOM_LIB_z})

# Only the simulator and the GPU check need NVIDIA's headers: CUDA 13's, with cuBLAS, cuDNN
# and CUPTI.
set(WHYOOM_CUDA_HEADERS "" CACHE STRING "Folders with the CUDA 13, cuBLAS, cuDNN and CUPTI headers")
set(cuda_hints ${WHYOOM_CUDA_HEADERS} $ENV{CUDA_HOME}/include /usr/local/cuda/include
    $ENV{CUDA_HOME}/extras/CUPTI/include /usr/local/cuda/extras/CUPTI/include)
set(cuda_folders "")
set(cuda_problem "")
foreach(header cuda.h crt/host_defines.h cublasLt.h cudnn.h cupti_driver_cbid.h)
  unset(folder)
  find_path(folder ${header} HINTS ${cuda_hints} NO_CACHE)
  if(NOT folder)
    set(cuda_problem "${header} was not found")
    break()
  endif()
  list(APPEND cuda_folders ${folder})
endforeach()
if(NOT cuda_problem)
  list(GET cuda_folders 0 folder)
  set(WHYOOM_CUDA_INCLUDE ${folder} CACHE INTERNAL "The folder of cuda.h")
  file(STRINGS ${WHYOOM_CUDA_INCLUDE}/cuda.h is_13 REGEX "^#define CUDA_VERSION 13")
  if(NOT is_13)
    set(cuda_problem "${WHYOOM_CUDA_INCLUDE}/cuda.h is not from CUDA 13")
  endif()
endif()

if(cuda_problem)
  message(WARNING "The simulator and the GPU check are not built: ${cuda_problem}. "
                  "scripts/build fetches the headers.")
else()
  list(REMOVE_DUPLICATES cuda_folders)
  add_library(cuda_headers INTERFACE)
  target_include_directories(cuda_headers SYSTEM INTERFACE ${cuda_folders})
endif()
