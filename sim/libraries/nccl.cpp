// NCCL, so that a job runs on several simulated cards. Only short broadcasts of integers are
// exchanged. Otherwise no rank waits: each gets what it would if all others held what it holds.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "sim/libraries/own_memory.h"
#include "sim/memory_file.h"
#include "sim/stubs.h"

namespace {

constexpr size_t kLargestCarried = 64 << 10;

// The path of a file in its maker's memory, to which each broadcast is appended.
struct UniqueId {
  char path[128];
};

struct Communicator {
  int size;
  int rank;
  UniqueId id{};
  int file = -1;
  off_t position = 0;
};

int make(Communicator** made, int size, int rank, const UniqueId& id = {}) {
  constexpr int kUnhandledCudaError = 1;
  // Never freed, as a watchdog may still ask about it.
  *made = new Communicator{size, rank, id, open(id.path, O_RDWR | O_CLOEXEC)};
  return whyoom::sim::take_library_memory() ? 0 : kUnhandledCudaError;
}

size_t bytes_of(size_t count, size_t type) {
  constexpr size_t kBytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};  // by ncclDataType_t
  return count * (type < std::size(kBytes) ? kBytes[type] : 1);
}

// Small ones carry what frameworks read back. Large ones would only cost host memory.
int repeat(const void* from, void* to, size_t bytes, int times) {
  for (int i = 0; i < times && bytes <= kLargestCarried && from != nullptr && to != nullptr; ++i)
    std::memmove(static_cast<char*>(to) + i * bytes, from, bytes);
  return 0;
}

}  // namespace

// NOLINTBEGIN(misc-unused-parameters): a stub takes any arguments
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

int ncclGetUniqueId(UniqueId* id) {
  *id = {};
  std::snprintf(id->path, sizeof id->path, "/proc/%d/fd/%d", getpid(),
                whyoom::sim::memory_file("nccl", true));
  return 0;
}

int ncclCommInitRank(Communicator** made, int size, UniqueId id, int rank) {
  return make(made, size, rank, id);
}

int ncclCommInitRankConfig(Communicator** made, int size, UniqueId id, int rank) {
  return make(made, size, rank, id);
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

// Frameworks compare what their ranks hold in this way, and send objects.
int ncclBroadcast(const void* from, void* to, size_t count, int type, int root,
                  Communicator* group) {
  constexpr int kFirstFloat = 6;
  constexpr int kRemoteError = 6;
  const size_t bytes = bytes_of(count, type);
  if (group->file < 0 || type >= kFirstFloat || bytes > kLargestCarried) return 0;
  const off_t start = group->position;
  const off_t mark = start + static_cast<off_t>(bytes);  // written last
  group->position = mark + 1;
  if (group->rank == root) {
    const bool is_sent =
        pwrite(group->file, from, bytes, start) >= 0 && pwrite(group->file, "!", 1, mark) == 1;
    return is_sent ? repeat(from, to, bytes, 1) : kRemoteError;
  }
  for (char seen = 0; seen == 0; usleep(200)) {
    const bool is_deserted = access(group->id.path, F_OK) != 0;
    if (pread(group->file, &seen, 1, mark) != 1 && is_deserted) return kRemoteError;
  }
  return pread(group->file, to, bytes, start) >= 0 ? 0 : kRemoteError;
}

int ncclBroadcastConfig(const void* from, void* to, size_t count, int type, int root,
                        Communicator* group) {
  return ncclBroadcast(from, to, count, type, root, group);
}

int ncclBcast(void* buffer, size_t count, int type, int root, Communicator* group) {
  return ncclBroadcast(buffer, buffer, count, type, root, group);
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
