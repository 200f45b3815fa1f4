// CUPTI's callbacks, for one subscriber. It is part of the driver here, and shadows the real one.
#include <cupti.h>

#include <cstdio>

#include "sim/driver/card.h"
#include "sim/driver/tracing.h"

struct CUpti_Subscriber_st {
  CUpti_CallbackFunc callback;
  void* data;
  std::array<std::atomic<bool>, CUPTI_DRIVER_TRACE_CBID_SIZE> wanted{};
  std::atomic<bool> wants_context_ends = false;
};

namespace {

std::atomic<CUpti_SubscriberHandle> subscriber = nullptr;
thread_local bool is_in_driver = false;
thread_local bool is_in_callback = false;

const char* name_of(unsigned id) {
  switch (id) {
#define SIM_CALLBACK(name)             \
  case CUPTI_DRIVER_TRACE_CBID_##name: \
    return #name;
#include "callback_names.inc"
    default:
      return nullptr;
  }
}

void call_back(CUpti_SubscriberHandle to, CUpti_CallbackDomain domain, unsigned id,
               const void* data) {
  is_in_callback = true;
  to->callback(to->data, domain, id, data);
  is_in_callback = false;
}

}  // namespace

namespace whyoom::sim {

void check_not_in_callback() {
  if (!is_in_callback) return;
  std::fputs("whyoom: a CUPTI callback called the simulated driver.\n", stderr);
  std::abort();
}

std::optional<CUresult> trace(unsigned id, const void* parameters,
                              const std::function<CUresult()>& call) {
  check_not_in_callback();
  CUpti_SubscriberHandle to = subscriber;
  if (is_in_driver || to == nullptr) return std::nullopt;
  CUresult result = CUDA_ERROR_UNKNOWN;
  CUpti_CallbackData data{};
  data.functionName = name_of(id);
  data.functionParams = parameters;
  data.functionReturnValue = &result;
  const auto notify = [&](CUpti_ApiCallbackSite site) {
    data.callbackSite = site;
    data.context = current_context();
    if (to->wanted[id]) call_back(to, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  };
  notify(CUPTI_API_ENTER);
  is_in_driver = true;
  result = call();
  is_in_driver = false;
  notify(CUPTI_API_EXIT);
  return result;
}

void trace_end_of(CUcontext context) {
  CUpti_ResourceData data{};
  data.context = context;
  if (CUpti_SubscriberHandle to = subscriber; to != nullptr && to->wants_context_ends) {
    call_back(to, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, &data);
  }
}

}  // namespace whyoom::sim

extern "C" {

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                           void* data) {
  auto* made = new CUpti_Subscriber_st{callback, data};  // never freed: a callback may be using it
  if (CUpti_SubscriberHandle none = nullptr; !subscriber.compare_exchange_strong(none, made)) {
    delete made;
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  *handle = made;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback,
                              void* data, CUpti_SubscriberParams* /*parameters*/) {
  return cuptiSubscribe(handle, callback, data);
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  return handle != nullptr && subscriber.compare_exchange_strong(handle, nullptr)
             ? CUPTI_SUCCESS
             : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (handle == nullptr || handle != subscriber) return CUPTI_ERROR_INVALID_PARAMETER;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < handle->wanted.size())
    handle->wanted[id] = enable != 0;
  if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
    handle->wants_context_ends = enable != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle handle,
                              CUpti_CallbackDomain domain) {
  for (CUpti_CallbackId id = 1; id < CUPTI_DRIVER_TRACE_CBID_SIZE; ++id) {
    if (const CUptiResult error = cuptiEnableCallback(enable, handle, domain, id)) return error;
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  *name = domain == CUPTI_CB_DOMAIN_DRIVER_API ? name_of(id) : nullptr;
  return *name != nullptr ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = CUPTI_API_VERSION;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult /*result*/, const char** text) {
  *text = "a result of the simulator";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetErrorMessage(CUptiResult result, const char** text) {
  return cuptiGetResultString(result, text);
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t* device) {
  if (context == nullptr) return CUPTI_ERROR_INVALID_CONTEXT;
  *device = context->device;
  return CUPTI_SUCCESS;
}

}  // extern "C"
