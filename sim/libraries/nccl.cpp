// NCCL, so that a job runs on several simulated cards. Nothing is exchanged and no rank waits: each
// gets what it would if all the others held what it holds.
#include <algorithm>
#include <cstring>

#include "sim/libraries/own_memory.h"
#include "sim/stubs.h"

namespace {

struct Communicator {
  int size;
  int rank;
};

struct UniqueId {
  char bytes[128];
};

int make(Communicator** made, int size, int rank) {
  constexpr int kUnhandledCudaError = 1;
  *made = new Communicator{size, rank};  // never freed, as a watchdog may still ask about it
  return whyoom::sim::take_library_memory() ? 0 : kUnhandledCudaError;
}

size_t bytes_of(size_t count, size_t type) {
  constexpr size_t kBytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};  // by ncclDataType_t
  return count * (type < std::size(kBytes) ? kBytes[type] : 1);
}

// Small ones carry what frameworks read back. Large ones would only cost host memory.
int repeat(const void* from, void* to, size_t bytes, int times) {
  constexpr size_t kLargest = 64 << 10;
  for (int i = 0; i < times && bytes <= kLargest && from != nullptr && to != nullptr; ++i)
    std::memmove(static_cast<char*>(to) + i * bytes, from, bytes);
  return 0;
}

}  // namespace

// NOLINTBEGIN(misc-unused-parameters): a stub takes any arguments
SIM_NO_OP(ncclGetUniqueId)
SIM_NO_OP(ncclCommFinalize)
SIM_NO_OP(ncclCommDestroy)
SIM_NO_OP(ncclCommAbort)
SIM_NO_OP(ncclCommRegister)
SIM_NO_OP(ncclCommDeregister)
SIM_NO_OP(ncclRedOpCreatePreMulSum)
SIM_NO_OP(ncclRedOpDestroy)
SIM_NO_OP(ncclGroupStart)
SIM_NO_OP(ncclGroupEnd)
SIM_NO_OP(ncclAllReduce)
SIM_NO_OP(ncclAllReduceConfig)
SIM_NO_OP(ncclReduce)
SIM_NO_OP(ncclReduceConfig)
SIM_NO_OP(ncclReduceScatter)
SIM_NO_OP(ncclReduceScatterConfig)
SIM_NO_OP(ncclBroadcast)
SIM_NO_OP(ncclBroadcastConfig)
SIM_NO_OP(ncclBcast)
SIM_NO_OP(ncclAlltoAll)
SIM_NO_OP(ncclAlltoAllConfig)
SIM_NO_OP(ncclGather)
SIM_NO_OP(ncclGatherConfig)
SIM_NO_OP(ncclSend)
SIM_NO_OP(ncclRecv)
SIM_REFUSED(ncclMemAlloc)
SIM_REFUSED(ncclCommShrink)
SIM_REFUSED(ncclCommWindowRegister)
// NOLINTEND(misc-unused-parameters)

extern "C" {

int ncclCommInitRank(Communicator** made, int size, UniqueId /*id*/, int rank) {
  return make(made, size, rank);
}

int ncclCommInitRankConfig(Communicator** made, int size, UniqueId /*id*/, int rank) {
  return make(made, size, rank);
}

int ncclCommInitRankScalable(Communicator** made, int size, int rank) {
  return make(made, size, rank);
}

int ncclCommInitAll(Communicator** made, int count, const int* /*devices*/) {
  for (int rank = 0; rank < count; ++rank) made[rank] = new Communicator{count, rank};
  return 0;
}

// Who else chose this colour is not known, so only its own place is filled in a gather.
int ncclCommSplit(Communicator* /*whole*/, int colour, int /*key*/, Communicator** made) {
  *made = nullptr;
  return colour >= 0 ? make(made, 1, 0) : 0;
}

int ncclAllGather(const void* from, void* to, size_t count, int type, Communicator* group) {
  return repeat(from, to, bytes_of(count, type), group->size);
}

int ncclAllGatherConfig(const void* from, void* to, size_t count, int type, Communicator* group) {
  return ncclAllGather(from, to, count, type, group);
}

int ncclCommCount(const Communicator* group, int* size) {
  *size = group->size;
  return 0;
}

int ncclCommUserRank(const Communicator* group, int* rank) {
  *rank = group->rank;
  return 0;
}

int ncclCommGetAsyncError(void* /*communicator*/, int* error) { return *error = 0; }
const char* ncclGetErrorString(int /*result*/) { return "an error of the simulator"; }
const char* ncclGetLastError(void* /*communicator*/) { return ""; }

}  // extern "C"
