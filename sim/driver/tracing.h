// How the driver tells CUPTI's subscriber of a call, with the structs and ids of NVIDIA's headers.
#pragma once

#include <cuda.h>
#include <cupti.h>

#include <functional>
#include <optional>

namespace whyoom::sim {

// Runs `call` between the two callbacks. Nothing if the thread is inside the driver already.
std::optional<CUresult> trace(unsigned id, const void* parameters,
                              const std::function<CUresult()>& call);
void trace_end_of(CUcontext context);

// A callback must not call the driver: the real one may hang.
void check_not_in_callback();

}  // namespace whyoom::sim

// The first line of a traced function, with its arguments. The second macro gets the name with the
// suffix that cuda.h gives it.
#define SIM_TRACE(name, ...) SIM_TRACE_AS(name, __VA_ARGS__)
#define SIM_TRACE_AS(name, ...)                                                                   \
  const name##_params traced_parameters{__VA_ARGS__};                                             \
  if (const auto traced_result = whyoom::sim::trace(                                              \
          CUPTI_DRIVER_TRACE_CBID_##name, &traced_parameters, [&] { return name(__VA_ARGS__); })) \
  return *traced_result
