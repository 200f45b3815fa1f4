add_library(whyoom SHARED
  adapters.cpp blocks.cpp driver.cpp ending.cpp engine.cpp error_stream.cpp launch.cpp linker.cpp
  loaded_objects.cpp loader.cpp message.cpp native_stack.cpp placement.cpp pool.cpp private_heap.cpp
  recorder.cpp scope.S scope.cpp secrets.cpp short_lock.cpp steps.cpp thread_state.cpp unwinder.cpp
  sleep.cpp unrecorded.cpp watcher.cpp
  ../cupti/library.cpp ../cupti/source.cpp
  cuda/arrays.cpp cuda/driver_state.cpp cuda/contexts.cpp cuda/faults.cpp cuda/graphs.cpp cuda/hooks.cpp
  cuda/imports.cpp cuda/plain.cpp cuda/stream_ordered.cpp cuda/virtual_memory.cpp
  holders/dominators.cpp holders/graph.cpp holders/paths.cpp holders/search.cpp holders/source.cpp
  holders/steps.cpp holders/walk.cpp
  hooks/dlsym.S hooks/dlsym.cpp hooks/process.cpp hooks/weak.cpp
  jax/adapter.cpp jax/holders.cpp jax/hooks.cpp jax/pjrt.cpp jax/values.cpp
  python/api.cpp python/frame.cpp python/heap.cpp python/layout.cpp python/lines.cpp python/stack.cpp
  tensorflow/adapter.cpp tensorflow/building.cpp tensorflow/calls.cpp tensorflow/failures.cpp tensorflow/graphs.cpp
  tensorflow/holders.cpp tensorflow/hooks.cpp tensorflow/library.cpp tensorflow/marks.cpp tensorflow/names.cpp
  tensorflow/observer.cpp tensorflow/pools.cpp tensorflow/programs.cpp tensorflow/progress.cpp
  tensorflow/sites.cpp tensorflow/variables.cpp
  torch/adapter.cpp torch/autograd.cpp torch/census.cpp torch/compiled_layers.cpp
  torch/context.cpp torch/generated_code.cpp torch/holders.cpp torch/hooks.cpp
  torch/marks.cpp torch/modules.cpp torch/operators.cpp torch/peek.cpp torch/plain_stacks.cpp
  torch/progress.cpp torch/sharding.cpp torch/tensors.cpp
  xla/assignment.cpp xla/module.cpp xla/peak.cpp xla/program.cpp xla/refusal.cpp)

# The job's exceptions pass through our frames, and its unwinder must find no handler of our
# private C++ runtime there. scope.S does the only clean-up that is needed.
target_compile_options(whyoom PRIVATE
  $<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions -fasynchronous-unwind-tables -fvisibility=hidden -fno-plt>)
target_link_libraries(whyoom PRIVATE journal_writer ${CMAKE_DL_LIBS})
target_link_options(whyoom PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:-z,nodelete LINKER:-z,now LINKER:-z,defs LINKER:-Bsymbolic-functions)
set_target_properties(whyoom PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

target_link_options(whyoom PRIVATE LINKER:--wrap=_Unwind_Find_FDE LINKER:--wrap=dl_iterate_phdr)

# A tensor's path crosses many files. What the linker alone refers to is left out of that.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_optimize_whole LANGUAGES CXX)
set_target_properties(whyoom journal_writer PROPERTIES
                      INTERPROCEDURAL_OPTIMIZATION_RELEASE ${can_optimize_whole})
set_source_files_properties(private_heap.cpp unwinder.cpp PROPERTIES COMPILE_OPTIONS -fno-lto)
# That path is fetched anew for most tensors, so shorter code beats unrolled and padded code. A vector
# load would wait for the narrower stores that have just filled a tag.
foreach(target whyoom journal_writer)
  target_compile_options(${target} PRIVATE
    $<$<AND:$<CONFIG:Release>,$<COMPILE_LANG_AND_ID:CXX,GNU>>:-O2 -fno-tree-vectorize -falign-jumps=1 -falign-loops=1>)
endforeach()

# A sanitizer calls dlsym while it starts, before instrumented code can run.
set_source_files_properties(hooks/dlsym.cpp linker.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
