// The driver's start, and its contexts.
#include <dlfcn.h>

#include "sim/driver/card.h"
#include "sim/driver/tracing.h"

using whyoom::sim::current_context;
using whyoom::sim::Machine;

namespace {

void empty(CUcontext context) {
  whyoom::sim::trace_end_of(context);
  Machine::get().free_all_in(context);
}

std::vector<CUcontext>& pushed_contexts() {
  thread_local std::vector<CUcontext> contexts;
  return contexts;
}

bool load_injection() {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  void* tool = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
  void* start = tool != nullptr ? dlsym(tool, "InitializeInjection") : nullptr;
  return start != nullptr && reinterpret_cast<int (*)()>(start)() != 0;
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned /*flags*/) {
  [[maybe_unused]] static const bool has_tool = load_injection();
  return Machine::get().device_count() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  SIM_TRACE(cuDevicePrimaryCtxRetain, context, device);
  if (!Machine::get().has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  if (!Machine::get().retain(Machine::get().primary_context(device)))
    return CUDA_ERROR_OUT_OF_MEMORY;
  *context = Machine::get().primary_context(device);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  if (!Machine::get().has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  CUcontext context = Machine::get().primary_context(device);
  if (Machine::get().release(context)) empty(context);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  whyoom::sim::check_not_in_callback();
  if (!Machine::get().has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  *flags = 0;
  *active = Machine::get().exists(Machine::get().primary_context(device)) ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  if (!Machine::get().has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  empty(Machine::get().primary_context(device));
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams* parameters, unsigned flags,
                     CUdevice device) {
  SIM_TRACE(cuCtxCreate, context, parameters, flags, device);
  if (!Machine::get().has_device(device)) return CUDA_ERROR_INVALID_DEVICE;
  auto* made = new CUctx_st{device};  // never freed: other threads may still name it
  if (!Machine::get().retain(made)) {
    delete made;
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return cuCtxPushCurrent(*context = made);
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned flags, CUdevice device) {
  SIM_TRACE(cuCtxCreate_v2, context, flags, device);
  return cuCtxCreate(context, nullptr, flags, device);
}

CUresult cuCtxCreate_v3(CUcontext* context, CUexecAffinityParam* affinities, int count,
                        unsigned flags, CUdevice device) {
  SIM_TRACE(cuCtxCreate_v3, context, affinities, count, flags, device);
  return cuCtxCreate(context, nullptr, flags, device);
}

CUresult cuCtxDestroy(CUcontext context) {
  if (context == nullptr || !Machine::get().release(context)) return CUDA_ERROR_INVALID_CONTEXT;
  empty(context);
  if (current_context() == context) cuCtxPopCurrent(nullptr);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  whyoom::sim::check_not_in_callback();
  *context = current_context();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current_context() = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  pushed_contexts().push_back(current_context());
  return cuCtxSetCurrent(context);
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (pushed_contexts().empty()) return CUDA_ERROR_INVALID_CONTEXT;
  if (context != nullptr) *context = current_context();
  current_context() = pushed_contexts().back();
  pushed_contexts().pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  whyoom::sim::check_not_in_callback();
  if (context == nullptr) context = current_context();
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *device = context->device;
  return CUDA_SUCCESS;
}

}  // extern "C"
