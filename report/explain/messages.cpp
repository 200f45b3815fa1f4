#include "report/explain/messages.h"

#include <algorithm>
#include <vector>

#include "report/explain/characters.h"

namespace whyoom::report::explain {
namespace {

using enum Kind;
using enum Source;

constexpr int64_t kBytes = 1;

constexpr Message guarded(Guard guard, Kind kind, Source source, std::string_view wording) {
  Message message(kind, source, wording);
  message.guard = guard;
  return message;
}

constexpr Message shows(Setting setting, std::string_view wording) {
  Message message(kSetting, kAny, wording);
  message.setting = setting;
  return message;
}

constexpr Message showing(Setting setting, Message message) {
  message.setting = setting;
  return message;
}

// A short anchor that ordinary text is full of would slow the scan.
// `<...>` skips text, and `<..>` a few words. Scanning resumes after a match, so a row that runs
// over another's words hides them, and a row whose anchor ends sooner is tried sooner.
constexpr Message kMessages[] = {
    // PyTorch's pool.
    {kFault, kPyTorch, "CUDA out of memory|. Tried to allocate more than 1EB memory"},
    {kFault, kPyTorch, "Tried to allocate| more than 1EB memory"},
    {kInPool, kPyTorch, "CUDA out of memory|. Tried to allocate <request>"},
    {kInPool, kPyTorch, "Tried to allocate <request>"},
    guarded(Guard::kAfterColon, kInPool, kPyTorch, "CUDA out of memory"),
    {kInPool, kPyTorch, "cuda runtime error (2) : out of memory"},
    {kDetail, kPyTorch,
     "(GPU <gpu>; <capacity> total capacity; <tensors> already allocated; <free> free; <limit> "
     "allowed; <reserved> reserved"},
    {kDetail, kPyTorch,
     "(GPU <gpu>; <capacity> total capacity; <tensors> already allocated; <free> free; <reserved> "
     "reserved"},
    {kDetail, kPyTorch,
     "(GPU <gpu>; <capacity> total capacity; <tensors> already allocated; <free> free; <idle> "
     "cached"},
    {kDetail, kPyTorch,
     "(GPU <gpu>; <capacity> total capacity; <tensors> already allocated; <free> free"},
    {kDetail, kPyTorch, "(GPU <gpu>; <capacity> total capacity; <tensors> already allocated"},
    {kDetail, kPyTorch, "(GPU <gpu>; <capacity> total capacity"},
    {kDetail, kPyTorch, "GPU <gpu> has a total capacity of <capacity>"},
    {kDetail, kPyTorch, "GPU <gpu> has a total capacty of <capacity>"},
    {kDetail, kPyTorch, "of which <free> is free. <limit> allowed"},
    {kDetail, kPyTorch, "of which <free> is free"},
    {kDetail, kPyTorch, "Process <pid> has <process> memory in use. <limit> allowed"},
    {kDetail, kPyTorch, "Process <pid> has <process> memory in use"},
    {kDetail, kPyTorch, "this process has <own> memory in use. <limit> allowed"},
    {kDetail, kPyTorch, "this process has <own> memory in use"},
    {kDetail, kPyTorch, "Of the allocated memory <tensors> is allocated by PyTorch"},
    {kDetail, kPyTorch, ", and <idle> is reserved by PyTorch but unallocated"},

    // PyTorch's async backend, and what lies outside its pool.
    {kInPool, kPyTorch, "Allocation on device <gpu> would exceed allowed memory"},
    guarded(Guard::kAfterColon, kInPool, kPyTorch, "Allocation on device"),
    {kDetail, kPyTorch, "Currently allocated : <tensors>"},
    {kDetail, kPyTorch, "Requested : <request>"},
    {kDetail, kPyTorch, "Device limit : <capacity>"},
    {kDetail, kPyTorch, "Free (according to CUDA): <free>"},
    {kDetail, kPyTorch, "user-supplied memory fraction) : <limit>"},
    {kOutsidePool, kAny, "CUDA error: out of memory"},

    // The allocator of TensorFlow and JAX, with its dump.
    {kWarning, kXla,
     "Allocator (<..>) ran out of memory trying to allocate<..>with freed_by_count"},
    {kWarning, kXla,
     "Allocator (<..>) ran out of memory trying to allocate<..>The caller indicates"},
    {kWarning, kXla, "an out of memory trying to allocate<..>The caller indicates"},
    {kWarning, kXla, "an out of memory trying to allocate<..>with freed_by_count"},
    {kInPool, kTensorFlow,
     "Allocator (<allocator>) ran out of memory trying to allocate <request>"},
    {kInPool, kTensorFlow, "an out of memory trying to allocate <request>"},
    {kDetail, kXla, "(rounded to <rounded>)", kBytes},
    {kDetail, kXla, "requested by op <node>"},
    {kDetail, kXla, "Next region of size <region>", kBytes},
    {kDetail, kXla, "Chunks of size <chunk> totalling", kBytes},
    {kDetail, kXla, "Sum Total of in-use chunks: <in use>"},
    {kDetail, kXla, "Total bytes in pool: <reserved>", kBytes},
    {kDetail, kXla, "total_region_allocated_bytes_: <reserved>", kBytes},
    {kDetail, kXla, ", pool size <reserved>, pool limit <limit>"},
    {kDetail, kXla, "memory_limit_: <limit>", kBytes},
    {kDetail, kXla, "Limit: <limit> InUse: <tensors>", kBytes},
    {kDetail, kXla, "Limit: <limit>", kBytes},
    {kIgnored, kXla, "MaxInUse:"},
    {kDetail, kXla, "InUse: <tensors>", kBytes},
    {kInPool, kTensorFlow, "cuMemAllocAsync failed to allocate <request>"},
    {kDetail, kXla, "Free memory/Total memory: <free>/<capacity>", kBytes},
    {kRetried, kXla, "failed to allocate <..>(<request>) from device:<..>CUDA_ERROR_OUT_OF_MEMORY"},
    {kRetried, kXla, "failed to allocate <..>(<request>) from device"},

    // TensorFlow's exceptions.
    {kInPool, kTensorFlow,
     "OOM when allocating tensor| with shape[<shape>] and type <dtype> on<...>by allocator "
     "<allocator>"},
    {kInPool, kTensorFlow, "OOM when allocating tensor| with shape[<shape>] and type <dtype>"},
    {kInPool, kTensorFlow, "OOM when allocating tensor| with shape[<shape>]"},
    {kInPool, kTensorFlow, "OOM when allocating tensor| of shape [<shape>] and type <dtype>"},
    {kInPool, kTensorFlow, "OOM when allocating tensor| of shape [<shape>]"},
    guarded(Guard::kAfterColon, kInPool, kTensorFlow, "OOM when allocating tensor"),
    {kInPool, kXla, "failed to allocate| memory [Op:<op>]"},
    {kInPool, kXla, "failed to allocate| memory [[{{node <node>}}"},
    {kInPool, kXla, "failed to allocate| memory [[node <node>"},
    {kInPool, kXla, "RESOURCE_EXHAUSTED: failed to allocate| memory"},
    {kInPool, kXla, "Resource exhausted: failed to allocate| memory"},
    {kInPool, kXla, "in order to run <op>: Dst tensor is not initialized"},
    {kInPool, kXla, "Dst tensor is not initialized"},
    {kDetail, kXla, "[[{{node <node>}} = <op>[T=DT_<dtype>,"},
    {kDetail, kXla, "[[{{node <node>}}"},
    {kDetail, kXla, "[[node <node>(defined at <file>:<line>)"},
    {kDetail, kXla, "[[node <node>"},
    {kDetail, kXla, "[[Node: <node> = <op>[T=DT_<dtype>,"},
    {kDetail, kXla, "[[Node: <node> = <op>["},
    {kDetail, kXla, "[Op:<op>]"},

    // XLA's exceptions.
    {kScratch, kCudnn, "Profiling failure on<...>Out of memory while trying to allocate <request>"},
    {kInPool, kXla, "Out of memory while trying to allocate <request>"},
    {kInPool, kXla, "Failed to allocate request for <..>(<request>) on device ordinal <gpu>"},
    {kDetail, kXla, "parameter allocation: <inputs>"},
    {kDetail, kXla, "preallocated temp allocation: <temporaries>"},
    {kDetail, kXla, "Buffer 1:<...>Size: <buffer><...>hape: <dtype>[<shape>]"},  // or Subshape
    {kDetail, kXla, "Buffer 1:<...>Size: <buffer>"},
    {kOutsidePool, kAny, "Out of memory allocating <request> (allocated so far"},  // CuPy
    {kOnHost, kXla, "Out of memory allocating <request>"},

    // llama.cpp and Ollama.
    {kOutsidePool, kLlama,
     ": allocating <request> on device <gpu>: cudaMalloc failed: out of memory"},
    {kOnHost, kLlama, "cpu_buffer_type_alloc_buffer: failed to allocate| buffer of size <request>",
     kBytes},
    {kOutsidePool, kLlama, "failed to allocate| CUDA<gpu> buffer of size <request>", kBytes},
    showing(Setting::kLacksWeights, {kOutsidePool, kLlama, "unable to allocate CUDA<gpu> buffer"}),
    shows(Setting::kLacksWeights, "unable to allocate backend buffer"),
    shows(Setting::kLacksCache, "failed to allocate| buffer for kv cache"),
    shows(Setting::kLacksCache, "llama_kv_cache_init() failed"),
    shows(Setting::kLacksScratch, "failed to allocate| compute"),
    {kRecovery, kLlama, "retrying without pipeline parallelism"},
    {kOnHost, kLlama, "model requires more system memory (<request>) than is available"},
    {kOutsidePool, kLlama, "memory layout cannot be allocated"},
    shows(Setting::kLlama, "ggml-cuda"),
    shows(Setting::kLlama, "ggml_cuda_init"),
    showing(Setting::kOllama, {kCrash, kLlama, "llama runner process has terminated"}),
    showing(Setting::kOllama, {kCrash, kLlama, "model runner has unexpectedly stopped"}),
    shows(Setting::kOllama, "source=server.go"),
    {kError, kLlama, "error loading model"},
    {kError, kLlama, "failed to load model"},

    // ONNX Runtime and TensorRT.
    showing(Setting::kArenaLimit,
            {kOutsidePool, kOnnx,
             "Available memory of <..>is smaller than requested bytes of <request>", kBytes}),
    {kOutsidePool, kOnnx, "Failed to allocate memory for requested buffer of size <request>",
     kBytes},
    {kOutsidePool, kOnnx, "CUDA failure 2: out of memory"},
    {kLookAlike, kCublas, "CUBLAS failure 3:"},
    {kOutsidePool, kTensorRt, "Requested amount of GPU memory (<request>) could not be allocated"},
    {kOutsidePool, kTensorRt, "OutOfMemory (Requested size was <request>"},
    {kOutsidePool, kTensorRt, "Error Code 2: OutOfMemory| (no further"},
    {kOutsidePool, kTensorRt, "Cuda Runtime (out of memory)"},
    {kOutsidePool, kTensorRt, "Cuda Error in <..>: 2 (out of memory)"},
    showing(Setting::kSmallWorkspace,
            {kOutsidePool, kTensorRt,
             "any implementation for node <...>due to insufficient workspace"}),
    {kError, kTensorRt, "Could not find any implementation"},
    {kError, kTensorRt, "&&&& FAILED"},
    {kRecovery, kTensorRt, "Engine generation completed"},
    {kRecovery, kTensorRt, "&&&& PASSED"},

    // Triton's shared memory is on the chip. Its autotuner drops a choice that needs too much.
    {kIgnored, kTriton, "out of resource:<...>Ignoring this choice"},
    {kFault, kTriton, "out of resource:<..>Required: <count><..>Hardware limit: <count>"},

    // NVIDIA's libraries and the driver.
    {kOutsidePool, kNccl, "Failed to CUDA calloc <request>"},
    {kOutsidePool, kNccl, "Failed to CUDA calloc async <request>"},
    {kOutsidePool, kNccl, "Failed to CUDA malloc <request>"},
    {kOutsidePool, kNccl, "Cuda failure| 'out of memory'"},
    {kOutsidePool, kNccl, "Cuda failure <count> 'out of memory'"},
    {kOnHost, kNccl, "Failed to CUDA host alloc <request>"},
    {kOnHost, kXla, "failed to alloc <request> on host:<..>CUDA_ERROR_OUT_OF_MEMORY"},
    {kOnHost, kXla, "bytes on host:<..>CUDA_ERROR_OUT_OF_MEMORY"},
    {kOutsidePool, kAny, "CUDA_ERROR_OUT_OF_MEMORY"},
    {kOutsidePool, kAny, "cudaErrorMemoryAllocation"},
    {kOutsidePool, kAny, "CUDA driver error: out of memory"},
    {kOutsidePool, kAny, "[CUDA]: out of memory"},  // Triton
    {kOutsidePool, kAny, "cudaMalloc failed: out of memory"},
    {kOutsidePool, kAny, "failed. Status: out of memory"},
    // It fails as it writes the OOM's message, where NVML may not list processes, as on MIG.
    {kInPool, kPyTorch, "NVML_SUCCESS ==<...>INTERNAL ASSERT FAILED at<...>CUDACachingAllocator"},
    {kOutsidePool, kCudnn, "CUDNN_STATUS_INTERNAL_ERROR|_DEVICE_ALLOCATION_FAILED"},
    {kOnHost, kCudnn, "CUDNN_STATUS_INTERNAL_ERROR|_HOST_ALLOCATION_FAILED"},
    {kOutsidePool, kCusolver, "CUSOLVER_STATUS_ALLOC_FAILED"},
    {kOutsidePool, kCusolver, "cuSolver allocation failed"},
    {kOutsidePool, kCufft, "CUFFT_ALLOC_FAILED"},
    {kOutsidePool, kCufft, "cuFFT allocation failed"},
    {kLookAlike, kCusolver, "CUSOLVER_STATUS_INTERNAL_ERROR"},
    {kLookAlike, kCusolver, "cuSolver internal error"},
    {kLookAlike, kCufft, "CUFFT_INTERNAL_ERROR"},
    {kLookAlike, kNccl, "ncclUnhandledCudaError"},
    {kLookAlike, kNccl, "unhandled cuda error"},
    {kLookAlike, kCublas, "CUBLAS_STATUS_ALLOC_FAILED"},
    {kLookAlike, kCublas, "CUBLAS_STATUS_NOT_INITIALIZED"},
    {kLookAlike, kCublas, "cublas runtime error : resource allocation failed"},
    {kLookAlike, kCublas, "cublas runtime error : library not initialized"},
    {kLookAlike, kCudnn, "CUDNN_STATUS_ALLOC_FAILED"},
    {kLookAlike, kCudnn, "CUDNN_STATUS_INTERNAL_ERROR"},
    {kLookAlike, kCudnn, "CUDNN_STATUS_NOT_INITIALIZED"},
    {kLookAlike, kCudnn, "Could not create cudnn handle"},
    {kLookAlike, kCudnn, "Failed to get convolution algorithm"},
    {kLookAlike, kCudnn, "No algorithm worked!"},
    {kLookAlike, kCudnn, "Unable to find a valid cuDNN algorithm"},
    {kLookAlike, kCudnn, "was unable to find an engine"},
    {kLookAlike, kCudnn, "Failed to determine best cudnn convolution algorithm"},
    {kFact, kCudnn, "Memory usage: <free> free, <capacity> total"},

    // Errors that are not memory.
    {kFault, kAny, "device-side assert triggered"},
    {kFault, kAny, "thread: [<..>] Assertion<...>failed"},
    {kFault, kAny, "illegal memory access"},
    {kFault, kAny, "CUDA_ERROR_ILLEGAL_ADDRESS"},
    {kFault, kAny, "an illegal instruction was encountered"},
    {kFault, kAny, "misaligned address"},
    {kFault, kAny, "unspecified launch failure"},
    {kFault, kAny, "uncorrectable ECC error"},
    {kFault, kAny, "GPU->CPU Memcpy failed"},
    {kFault, kAny, "no kernel image is available"},
    {kFault, kAny, "driver version is insufficient"},
    {kFault, kCudnn, "Loaded runtime CuDNN library:<..>but source was compiled with"},
    {kStopped, kSlurm, "DUE TO TIME LIMIT"},
    {kStopped, kSlurm, "DUE TO PREEMPTION"},
    {kStopped, kSlurm, "DUE TO NODE FAILURE"},
    {kStopped, kSlurm, "JOB <count> ON<..>CANCELLED AT<..>DUE TO TIME LIMIT"},
    {kStopped, kSlurm, "JOB <count> ON<..>CANCELLED"},
    {kStopped, kLsf, "TERM_RUNLIMIT"},
    {kStopped, kLsf, "TERM_OWNER"},

    // The host.
    {kOnHost, kPyTorch, "DefaultCPUAllocator:<..>you tried to allocate <request>"},
    {kOnHost, kPyTorch, "DefaultCPUAllocator:| can't allocate memory"},
    {kOnHost, kPyTorch, "not enough memory: you tried to allocate <request>"},
    {kOnHost, kXla, "could not allocate pinned host memory| of size: <request>", kBytes},
    {kOnHost, kXla, "could not allocate pinned host memory"},
    {kOnHost, kAny, "Unable to allocate <request> for an array"},
    {kOnHost, kAny, "[Errno 12] Cannot allocate memory"},
    {kOnHost, kAny, "std::bad_alloc"},
    guarded(Guard::kWholeWord, kOnHost, kAny, "MemoryError"),
    {kSharedMemory, kAny, "is killed by signal: Bus error"},
    {kSharedMemory, kAny, "out of shared memory"},
    {kSharedMemory, kAny, "insufficient shared memory"},
    {kSharedMemory, kPyTorch, "unable to write to file </torch_"},
    {kSharedMemory, kPyTorch, "unable to allocate shared memory(shm)"},
    {kSharedMemory, kNccl, "failed to extend /dev/shm/nccl"},
    {kSharedMemory, kNccl, "Error while creating shared memory segment"},
    {kSharedMemory, kNccl, "posix_fallocate failed : No space left on device"},
    {kBusError, kAny, "Bus error"},
    {kBusError, kAny, "SIGBUS"},
    guarded(Guard::kWholeWord, kBusError, kAny, "exits with return code =| -7"),
    guarded(Guard::kWholeWord, kBusError, kAny, "exitcode: -|7"),
    {kBusError, kAny, "xit code 135"},
    {kHostKill, kRay, "killed due to the node running low on memory"},
    {kHostKill, kRay, "killed due to memory pressure (OOM)"},
    {kHostKill, kRay, "RayOutOfMemoryError"},
    {kHostKill, kRay, "in object store because it is full"},
    {kFact, kRay, "was running was <host used> / <host limit>"},
    {kFact, kRay, "Memory on the node (IP:<...>) was <host used> / <host limit>"},
    {kHostKill, kSlurm, "Detected <count> oom-kill event"},
    {kHostKill, kSlurm, "Detected <count> oom_kill event"},
    {kHostKill, kSlurm, "task <count>: Out Of Memory"},
    {kHostKill, kSlurm, "tasks <..>: Out Of Memory"},
    {kHostKill, kSlurm, "exceeded memory limit (<..>), being killed"},
    {kHostKill, kSlurm, "Exceeded job memory limit"},
    {kHostKill, kSlurm, "Exceeded step memory limit"},
    {kHostKill, kSlurm, "State: OUT_OF_MEMORY"},
    {kHostKill, kLsf, "TERM_MEMLIMIT"},
    {kFact, kLsf, "Max Memory : <host used>"},
    {kFact, kLsf, "Total Requested Memory : <host limit>"},
    {kHostKill, kKernel, "Memory cgroup out of memory"},
    {kHostKill, kKernel, "Out of memory: Killed| process"},
    {kHostKill, kKernel, "Out of memory: Kill process"},
    {kHostKill, kKernel, "invoked oom-killer"},
    {kHostKill, kKernel, "Reason: OOMKilled"},
    {kFact, kKernel, "anon-rss:<host used>"},
    {kFact, kKernel, "memory: usage<..>, limit <host limit>"},
    {kKill, kAny, "is killed by signal: Killed"},
    guarded(Guard::kShellNotice, kKill, kAny, "Killed"),
    guarded(Guard::kWholeWord, kKill, kAny, "return code = -9"),
    guarded(Guard::kWholeWord, kKill, kAny, "exitcode: -9"),
    guarded(Guard::kWholeWord, kKill, kAny, "exit code -9"),
    {kKill, kAny, "xit code 137"},
    {kKill, kAny, "xit code: 137"},
    {kKill, kAny, "xit status 137"},
    {kKill, kAny, "xited with code 137"},
    guarded(Guard::kWholeWord, kKill, kAny, "exit 137"),
    {kKill, kAny, "signal SIGKILL"},
    {kKill, kAny, "Signals.SIGKILL"},
    {kKill, kAny, "Signal 9 (SIGKILL)"},
    {kKill, kAny, "signal 9 (Killed)"},

    // Ends that have many causes.
    {kCrash, kAny, "Segmentation fault"},
    {kCrash, kAny, "(core dumped)"},
    {kCrash, kNccl, "Watchdog caught collective operation timeout"},
    {kCrash, kSlurm, "task <count>: Exited"},
    {kCrash, kAny, "exits with return code = -<count>"},
    {kCrash, kAny, "exits with return code = <count>"},
    {kCrash, kAny, "exitcode: -<count>"},
    {kCrash, kAny, "terminate called"},
    {kCrash, kAny, "Fatal Python error"},
    {kCrash, kAny, "Check failed:"},
    {kCrash, kAny, "panicked at"},
    {kError, kAny, "[ONNXRuntimeError]"},
    {kError, kAny, "level=ERROR"},
    {kError, kAny, "[TRT] [E]"},
    {kError, kAny, "[E] Error["},
    {kError, kAny, "[ERROR]"},
    {kError, kAny, "[FATAL]"},
    {kError, kAny, "ERROR:"},
    {kError, kAny, "FATAL:"},

    // Work that goes on.
    guarded(Guard::kHasFigure, kProgress, kAny, "loss"),
    guarded(Guard::kHasFigure, kProgress, kAny, "Loss"),
    {kProgress, kAny, "it/s"},
    {kProgress, kAny, "s/it"},
    {kProgress, kAny, "s/step"},

    // Start-up lines and settings.
    {kFact, kTensorFlow, "device:GPU:<gpu> with <pool> memory"},
    {kFact, kTensorFlow, "deviceMemorySize: <capacity>"},
    {kFact, kTensorFlow, "totalMemory: <capacity>"},
    {kFact, kTensorFlow, "freeMemory: <free at start>"},
    {kIgnored, kPyTorch, "try setting<..>expandable_segments:True"},
    shows(Setting::kHasMaxSplitSize, "try setting| max_split_size_mb"),
    shows(Setting::kExpandableSegments, "expandable_segments:True"),
    shows(Setting::kNoExpandableSegments, "expandable_segments not supported"),
    shows(Setting::kMaxSplitSize, "max_split_size_mb:<count>"),
    {kIgnored, kXla, "variable 'TF_GPU_ALLOCATOR=cuda_malloc_async"},
    shows(Setting::kAsyncAllocator, "TF_GPU_ALLOCATOR=cuda_malloc_async"),
    shows(Setting::kAsyncAllocator, "Using CUDA malloc Async allocator"),
    shows(Setting::kMemoryGrowth, "TF_FORCE_GPU_ALLOW_GROWTH=true"),
    shows(Setting::kMemoryGrowth, "because the TF_FORCE_GPU_ALLOW_GROWTH"),
    shows(Setting::kMemoryGrowth, "XLA_PYTHON_CLIENT_PREALLOCATE=false"),
    shows(Setting::kMemoryGrowth, "XLA_PYTHON_CLIENT_PREALLOCATE=False"),
    shows(Setting::kMemoryGrowth, "XLA_PYTHON_CLIENT_PREALLOCATE=0"),
    shows(Setting::kNcclDebug, "NCCL INFO"),
    {kIgnored, kPyTorch, "consider passing CUDA_LAUNCH_BLOCKING=1"},
    shows(Setting::kLaunchBlocking, "CUDA_LAUNCH_BLOCKING=1"),
    shows(Setting::kJax, "jaxlib"),
    shows(Setting::kJax, "jax.errors"),
    shows(Setting::kJax, "XlaRuntime"),

    // Tracebacks, from Python, IPython and Rich.
    {kTraceback, kAny, "Traceback (most recent call last)"},
    {kDefinition, kXla, "Detected at node <node> defined at"},
    {kDefinition, kXla, "Caused by op <node>, defined at"},
    {kFrame, kAny, "File \"<file>\", line <line>, in <function>"},
    {kFrame, kAny, "File \"<file>\", line <line>"},
    {kFrame, kAny, ".py:<line>, in <function>"},
    {kFrame, kAny, ".py:<line> in <function>"},
    {kFrame, kAny, ".py in <function>"},
    {kFrame, kAny, "Cell In[<count>], line <line>, in <function>"},
    {kFrame, kAny, "Cell In[<count>], line <line>"},
    {kFrame, kAny, "<ipython-input-<count>-<..>> in <function>"},
    {kInFrame, kAny, "--> <line>"},
    {kInFrame, kAny, "return F.<op>"},
    guarded(Guard::kEndsExceptionName, kException, kAny, "Error"),
    guarded(Guard::kEndsExceptionName, kException, kAny, "Exception"),
    {kLabel, kAny, "[rank<rank>]"},
};

bool is_space(char c) { return c == ' ' || c == '\n' || c == '\t'; }

std::string_view without_trailing_space(std::string_view text) {
  return text.substr(0, text.size() - trailing(text, is_filler).size());
}

// `Killed` as a shell prints it: after a process id, or with no sentence going on from it.
bool is_shell_notice(std::string_view before, std::string_view after) {
  if ((!before.empty() && is_letter(before.back())) || (!after.empty() && !is_space(after[0]))) {
    return false;
  }
  const size_t gap = leading(after, [](char c) { return c == ' '; });
  if (gap != 1 || after.size() == 1 || !(is_lower(after[1]) || is_digit(after[1]))) return true;
  return !after.starts_with(" process") &&
         trailing(without_trailing_space(before), is_digit).size() > 2;
}

}  // namespace

std::span<const Message> known_messages() {
  static const std::vector<Message> all = [] {
    std::vector<Message> messages(std::begin(kMessages), std::end(kMessages));
    for (const journal::EngineMessage& one : journal::engine_messages()) {
      // A log's ranks are known by their prefixes, and such short anchors would slow the scan.
      if (std::ranges::count(one.steps, journal::Engine::kRank,
                             &journal::EngineMessage::Step::figure) != 0)
        continue;
      messages
          .emplace_back(one.refusal != journal::Engine::Refusal::kNone ? kRefusal : kEngine, kAny,
                        one.anchor)
          .of_engine = &one;
    }
    return messages;
  }();
  return all;
}

bool fits_context(const Message& message, std::string_view before, std::string_view after) {
  switch (message.guard) {
    case Guard::kNone:
      // A traceback quotes code such as `if "CUDA error: out of memory" in str(error)`.
      return !after.starts_with("\" in ") && !after.starts_with("' in ");
    case Guard::kAfterColon:
      return without_trailing_space(before).ends_with(':');
    case Guard::kWholeWord: {
      // `OutOfMemoryError` may have been wrapped, and code names exceptions without raising them.
      const std::string_view earlier = without_trailing_space(before);
      return (before.empty() || !is_in_word(before.back())) && !earlier.ends_with("Of") &&
             !earlier.ends_with("except") && (after.empty() || !is_in_word(after[0]));
    }
    case Guard::kHasFigure: {
      // `loss 0.4`, `'loss': 0.4` or `loss=0.4`, and not a line of code in a traceback.
      const size_t gap = leading(after, CharacterSet(" :='\""));
      return gap > 0 && after.size() > gap + 1 && is_digit(after[gap]) &&
             after.substr(gap, 8).find('.') != std::string_view::npos;
    }
    case Guard::kShellNotice:
      return is_shell_notice(before, after);
    case Guard::kEndsExceptionName:
      return after.starts_with(':') || after.starts_with('\n') || after.starts_with(" (see above");
  }
  return false;
}

}  // namespace whyoom::report::explain
