include(GenerateStubs.cmake)

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/whyoom-sim)

# Like NVIDIA's libraries, a stand-in binds its own functions directly.
function(add_stand_in target file)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file})
  target_link_libraries(${target} PRIVATE cuda_headers ${CMAKE_DL_LIBS})
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic LINKER:-z,nodelete)
endfunction()

function(export_only target version patterns)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "${version} { global: ${patterns}; local: *; };\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
endfunction()

function(link_as name file)
  file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  file(CREATE_LINK ${file} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${name} SYMBOLIC)
endfunction()

# Calls that would take device memory. One that is not modelled fails instead of doing nothing.
set(allocating "Malloc|MemAlloc|HostAlloc|MemCreate|MemMap|AddressReserve|ArrayCreate|Import")
string(APPEND allocating "|IpcOpenMem|GetMappedBuffer|GetMappedMipmapped|GraphAddNode|ExportTable")

generate_stubs(driver_stubs.cpp HEADERS cuda.h PREFIX "cu[A-Z]" REFUSE ${allocating}
               DEFINE __CUDA_API_VERSION_INTERNAL TABLE)
# So that profilers start. They get no records.
generate_stubs(cupti_stubs.cpp HEADERS cupti.h PREFIX "cupti[A-Z]" REFUSE "^$")
get_target_property(header_folders cuda_headers INTERFACE_INCLUDE_DIRECTORIES)
find_file(callback_ids cupti_driver_cbid.h HINTS ${header_folders} NO_CACHE REQUIRED)
file(STRINGS ${callback_ids} callbacks REGEX "CUPTI_DRIVER_TRACE_CBID_cu")
list(TRANSFORM callbacks REPLACE ".*CBID_([A-Za-z0-9_]+).*" "SIM_CALLBACK(\\1)")
list(JOIN callbacks "\n" callbacks)
file(CONFIGURE OUTPUT callback_names.inc CONTENT "${callbacks}\n")
add_stand_in(sim_driver libcuda.so.1 driver/card.cpp driver/contexts.cpp driver/cupti.cpp
             cupti_stubs.cpp driver/devices.cpp driver/errors.cpp driver/other_memory.cpp
             driver/graphs.cpp driver/kernels.cpp driver/lookup.cpp driver/memory.cpp driver/modules.cpp driver/pools.cpp
             driver/streams.cpp driver/virtual_memory.cpp driver_stubs.cpp notes.cpp)
target_include_directories(sim_driver PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
export_only(sim_driver "" "cu*")
link_as(libcuda.so libcuda.so.1)

add_stand_in(sim_nvml libnvidia-ml.so.1 libraries/nvml.cpp)
export_only(sim_nvml "" "nvml*")

file(STRINGS runtime/other_functions.txt other_runtime_functions REGEX "^[a-z_]")
generate_stubs(runtime_stubs.cpp HEADERS cuda_runtime_api.h PREFIX "cuda[A-Z]"
               REFUSE ${allocating} EXTRA ${other_runtime_functions} STREAM_TWINS)
add_library(sim_runtime OBJECT runtime/devices.cpp runtime/driver_link.cpp runtime/kernels.cpp
            runtime/memory.cpp runtime/other_memory.cpp runtime/static_runtime.cpp
            runtime/kernel_names.cpp notes.cpp runtime/streams.cpp runtime/values.cpp
            runtime_stubs.cpp)
target_link_libraries(sim_runtime PRIVATE cuda_headers)
foreach(version 10.2 11.0 12 13)
  string(REGEX MATCH "^[0-9]+" major ${version})
  add_stand_in(sim_cudart${major} libcudart.so.${version} runtime/properties.cpp
               $<TARGET_OBJECTS:sim_runtime>)
  target_compile_definitions(sim_cudart${major} PRIVATE SIM_RUNTIME_MAJOR=${major}
                             SIM_RUNTIME_FILE="libcudart.so.${version}")
  export_only(sim_cudart${major} libcudart.so.${version} "cuda*; __cuda*")
endforeach()
link_as(libcudart.so libcudart.so.13)

# These shadow NVIDIA's libraries instead of replacing them. The real ones still load, satisfy each
# other's private imports and answer for their own versions.
generate_stubs(library_stubs.cpp HEADERS cublas_v2.h cublasLt.h cudnn.h PREFIX "cu(blas|dnn)[A-Z]"
               OMIT "Version|GetProperty|ErrorString|GetStatus"
               EXTRA cudnnSetRNNDescriptor_v6 cudnnGetRNNParamsSize
               REFUSE "RNNDescriptor_v6|RNNParamsSize")
set(sources "")
foreach(name values start frames loops)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS interpreter/whyoom_sim_${name}.py)
  file(READ interpreter/whyoom_sim_${name}.py text)
  string(APPEND sources "{\"${name}\", R\"source(${text})source\"},\n")
endforeach()
file(CONFIGURE OUTPUT python_sources.cpp @ONLY CONTENT "#include \"sim/interpreter/sources.h\"
const whyoom::sim::python::Source whyoom::sim::python::kSources[] = {@sources@{}};\n")
add_stand_in(sim_libraries libwhyoom-sim-libraries.so interpreter/operators.cpp
             interpreter/python.cpp interpreter/steps.cpp interpreter/survey.cpp interpreter/written.cpp
             python_sources.cpp notes.cpp libraries/cufft.cpp libraries/cusolver.cpp libraries/cublas.cpp libraries/cudnn_graph.cpp
             libraries/cudnn_layers.cpp libraries/cudnn_legacy.cpp libraries/device_file.cpp
             libraries/dlopen.S libraries/nccl.cpp
             libraries/opening.cpp libraries/signals.cpp library_stubs.cpp)
export_only(sim_libraries "" "cublas*; cudnn*; cufft*; cusolver*; nccl*; whyoom_sim_*;
            *reportMemoryUsageToProfiler*; dlopen; kill; killpg; stat64; __xstat64; statx")

# TensorFlow and XLA look each function up on a library's handle, which skips the shadows.
# libraries/opening.cpp gives them one of these instead.
foreach(major 8 9)
  add_stand_in(sim_opened${major} libwhyoom-sim-opened-${major}.so libraries/opened.cpp)
  target_compile_definitions(sim_opened${major} PRIVATE SIM_CUDNN_MAJOR=${major})
  target_link_options(sim_opened${major} PRIVATE LINKER:--no-as-needed)
  target_link_libraries(sim_opened${major} PRIVATE sim_libraries)
  set_target_properties(sim_opened${major} PROPERTIES SKIP_BUILD_RPATH ON)
  export_only(sim_opened${major} "" "cu*; nccl*")
endforeach()
