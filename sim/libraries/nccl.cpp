// NCCL for TensorFlow and XLA, so that a job runs on several simulated cards. Nothing is exchanged.
#include <algorithm>

#include "sim/libraries/own_memory.h"
#include "sim/stubs.h"

// NOLINTBEGIN(misc-unused-parameters): a stub takes any arguments
SIM_NO_OP(ncclGetUniqueId)
SIM_MAKES_HANDLE(ncclCommInitRankConfig)
SIM_NO_OP(ncclCommDestroy)
SIM_NO_OP(ncclCommAbort)
SIM_NO_OP(ncclGroupStart)
SIM_NO_OP(ncclGroupEnd)
SIM_NO_OP(ncclAllReduce)
SIM_NO_OP(ncclAllGather)
SIM_NO_OP(ncclReduce)
SIM_NO_OP(ncclReduceScatter)
SIM_NO_OP(ncclBroadcast)
SIM_NO_OP(ncclBcast)
SIM_NO_OP(ncclSend)
SIM_NO_OP(ncclRecv)
// NOLINTEND(misc-unused-parameters)

extern "C" {

int ncclCommInitRank(void** communicator) {
  constexpr int kUnhandledCudaError = 1;
  *communicator = whyoom::sim::new_handle();
  return whyoom::sim::take_library_memory() ? 0 : kUnhandledCudaError;
}

int ncclCommInitAll(void** communicators, int count, const int* /*devices*/) {
  std::generate_n(communicators, count, whyoom::sim::new_handle);
  return 0;
}

int ncclCommGetAsyncError(void* /*communicator*/, int* error) { return *error = 0; }
const char* ncclGetErrorString(int /*result*/) { return "an error of the simulator"; }
const char* ncclGetLastError(void* /*communicator*/) { return ""; }

}  // extern "C"
