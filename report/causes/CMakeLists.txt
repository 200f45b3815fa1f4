# Each cause has a file here, and a row in causes.h.
target_sources(analyzer PRIVATE
  activations.cpp case.cpp causes.cpp checkpoint_on_gpu.cpp dataset_on_gpu.cpp eval_with_grad.cpp
  fragmentation.cpp growing_tensors.cpp held_by_exception.cpp host_memory.cpp huge_tensor.cpp
  kept_graphs.cpp  kv_cache.cpp memory_cap.cpp not_oom.cpp one_layer.cpp optimizer_state.cpp other_process.cpp
  outlier_batch.cpp outside_pool.cpp preallocation.cpp stale_models.cpp two_frameworks.cpp
  weights.cpp workspace.cpp wrong_device.cpp)
