#include "report/explain/programs.h"

namespace whyoom::report::explain {
namespace {

struct Row {
  Source source;
  Setting sign;  // that the log also shows, or none
  CauseId id;
  std::string_view evidence;
  std::string_view advice;
  std::string_view in_ollama{};
};

// The first that applies.
constexpr Row kRows[] = {
    {Source::kLlama, Setting::kLacksCache, CauseId::kKvCache,
     "llama.cpp had no room for its KV cache.",
     "Lower the context with -c, or halve the cache with -ctk q8_0 -ctv q8_0.",
     "Lower num_ctx or OLLAMA_NUM_PARALLEL, or set OLLAMA_KV_CACHE_TYPE=q8_0 for the server."},
    {Source::kLlama, Setting::kLacksScratch, CauseId::kWorkspace,
     "llama.cpp had no room for its compute buffers.",
     "Lower -ub or the context with -c, or put fewer layers on the GPU with -ngl.",
     "Lower num_ctx, num_batch or num_gpu, or raise OLLAMA_GPU_OVERHEAD for the server."},
    {Source::kLlama, Setting::kLacksWeights, CauseId::kWeights,
     "llama.cpp had no room for the model's weights.",
     "Put fewer layers on the GPU with -ngl, or use a smaller quantization.",
     "Lower num_gpu, or use a smaller quantization."},
    {Source::kLlama, Setting::kNone, CauseId::kOutsidePool,
     "The card refused llama.cpp more memory.",
     "Put fewer layers on the GPU with -ngl, or lower the context with -c.",
     "Lower num_gpu or num_ctx, or raise OLLAMA_GPU_OVERHEAD for the server."},
    {Source::kOnnx, Setting::kArenaLimit, CauseId::kMemoryCap,
     "ONNX Runtime's arena reached its limit.",
     "Raise or remove the provider's gpu_mem_limit, and set "
     "arena_extend_strategy=kSameAsRequested."},
    {Source::kOnnx, Setting::kNone, CauseId::kActivations,
     "ONNX Runtime's arena could not grow for a node.",
     "Use a smaller batch or input, and set arena_extend_strategy=kSameAsRequested and "
     "cudnn_conv_use_max_workspace=0."},
    {Source::kTensorRt, Setting::kSmallWorkspace, CauseId::kMemoryCap,
     "TensorRT found no way to run a node within its workspace.",
     "Raise the workspace, as with --memPoolSize=workspace:4096 or set_memory_pool_limit()."},
    {Source::kTensorRt, Setting::kNone, CauseId::kWorkspace,
     "The card refused TensorRT more memory.",
     "Lower the profile's largest shapes, or the workspace, as with --memPoolSize=workspace:1024."},
};

}  // namespace

std::optional<LikelyCause> programs_cause(const Event& event, const Findings& findings) {
  // Their own line for a failure may be only the driver's words.
  Source source = event.message->source;
  if (source == Source::kAny &&
      (findings.shows(Setting::kLlama) || findings.shows(Setting::kOllama)))
    source = Source::kLlama;
  for (const Row& row : kRows) {
    if (row.source != source || (row.sign != Setting::kNone && !findings.shows(row.sign))) continue;
    const bool is_ollamas = findings.shows(Setting::kOllama) && !row.in_ollama.empty();
    return LikelyCause{row.id, std::string(row.evidence),
                       std::string(is_ollamas ? row.in_ollama : row.advice)};
  }
  return std::nullopt;
}

}  // namespace whyoom::report::explain
