set(probes ${PROJECT_BINARY_DIR}/lib/whyoom-check)

add_executable(whyoom-gpu-check child.cpp checks.cpp fit_check.cpp ledger_checks.cpp main.cpp
               observe.cpp)
target_link_libraries(whyoom-gpu-check PRIVATE formatting nlohmann_json::nlohmann_json
                      CLI11::CLI11)
target_compile_definitions(whyoom-gpu-check PRIVATE WHYOOM_VERSION="${PROJECT_VERSION}")

# The probes keep their line tables: finding their lines is part of the check.
function(as_probe target)
  set_target_properties(${target} PROPERTIES PREFIX "" RUNTIME_OUTPUT_DIRECTORY ${probes}
                        LIBRARY_OUTPUT_DIRECTORY ${probes})
  target_compile_options(${target} PRIVATE -g1)
  target_link_libraries(${target} PRIVATE cuda_headers ${CMAKE_DL_LIBS})
endfunction()

add_executable(route-probe probes/routes.cpp)
as_probe(route-probe)
add_executable(kind-probe probes/kinds.cpp)
as_probe(kind-probe)
add_executable(fact-probe probes/facts.cpp)
as_probe(fact-probe)
add_library(linked-calls MODULE probes/linked_calls.cpp)
as_probe(linked-calls)
target_link_options(linked-calls PRIVATE LINKER:-z,lazy)

find_library(WHYOOM_STATIC_RUNTIME libcudart_static.a
             HINTS ${WHYOOM_CUDA_INCLUDE}/../lib64 ${WHYOOM_CUDA_INCLUDE}/../lib)
if(WHYOOM_STATIC_RUNTIME)
  add_executable(static-probe probes/static_runtime.cpp)
  as_probe(static-probe)
  target_link_libraries(static-probe PRIVATE ${WHYOOM_STATIC_RUNTIME} rt pthread)
endif()

foreach(job pytorch_job.py tensorflow_job.py jax_job.py profiler_job.py fit_job.py)
  configure_file(probes/${job} ${probes}/${job} COPYONLY)
endforeach()
