add_library(whyoom SHARED
  blocks.cpp driver.cpp ending.cpp linker.cpp loaded_objects.cpp message.cpp native_stack.cpp
  private_heap.cpp recorder.cpp scope.S scope.cpp thread_state.cpp watcher.cpp
  hooks/cuda.cpp hooks/dlsym.S hooks/dlsym.cpp hooks/process.cpp
  python/api.cpp python/frame.cpp python/stack.cpp
  torch/adapter.cpp torch/autograd.cpp torch/census.cpp torch/context.cpp torch/hooks.cpp
  torch/marks.cpp torch/modules.cpp torch/operators.cpp torch/progress.cpp
  torch/steps.cpp torch/tensors.cpp)

# The job's exceptions pass through our frames, and its unwinder must find no handler of our
# private C++ runtime there. scope.S does the only clean-up that is needed.
target_compile_options(whyoom PRIVATE
  $<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions -fasynchronous-unwind-tables -fvisibility=hidden>)
target_link_libraries(whyoom PRIVATE journal_writer ${CMAKE_DL_LIBS})
target_link_options(whyoom PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:-z,nodelete LINKER:-z,now LINKER:-z,defs LINKER:-Bsymbolic-functions)
set_target_properties(whyoom PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
