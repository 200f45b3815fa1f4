// NCCL, so that a job runs on several simulated cards. Only short broadcasts of integers are
// exchanged. Otherwise no rank waits: each gets what it would if all others held what it holds.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <set>
#include <string>

#include "sim/interpreter/links.h"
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
  std::string last{};     // what it last sent in a broadcast
  std::set<int> peers{};  // to which it has sent
};

constexpr int kUnhandledCudaError = 1;

// A named card has NCCL's buffers. On any other, `fit` adds them to what it recommends.
bool take_buffers(uint64_t mebibytes) {
  static std::array<std::atomic<uint64_t>, whyoom::sim::kMaxDevices> all;
  if (std::getenv("WHYOOM_SIM_NAME") != nullptr)
    return whyoom::sim::take_library_memory(mebibytes << 20);
  int device = 0;
  reinterpret_cast<int (*)(int*)>(dlsym(RTLD_DEFAULT, "cuCtxGetDevice"))(&device);
  whyoom::sim::note("buffers", all[device] += mebibytes << 20);
  return true;
}

// docs/simulator.md has the sources of these figures.
uint64_t mebibytes_of_communicator(int size) { return size > 2 ? 688 : size == 2 ? 544 : 484; }

int connect(Communicator& group, int peer) {
  constexpr uint64_t kMebibytesPerPeer = 480;
  constexpr size_t kNeighbours = 2;  // which a communicator's own buffers serve
  constexpr size_t kMostPeers = 7;   // as far as it was measured
  if (peer == group.rank || !group.peers.insert(peer).second) return 0;
  const size_t count = group.peers.size();
  if (count <= kNeighbours || count > kMostPeers) return 0;
  return take_buffers((count == kNeighbours + 1 ? count : 1) * kMebibytesPerPeer)
             ? 0
             : kUnhandledCudaError;
}

// Of a large job, `fit` runs the first few ranks. Each is told that all are there.
[[gnu::constructor]] void widen_the_world() {
  const char* whole = std::getenv("WHYOOM_SIM_WORLD_SIZE");
  const char* real = std::getenv("WORLD_SIZE");
  if (whole == nullptr || real == nullptr || std::getenv("RANK") == nullptr) return;
  setenv("WHYOOM_SIM_REAL_RANKS", real, 0);
  setenv("WORLD_SIZE", whole, 1);
}

int make(Communicator** made, int size, int rank, const UniqueId& id = {}, int buffers_for = 0) {
  // Never freed, as a watchdog may still ask about it.
  *made = new Communicator{size, rank, id, open(id.path, O_RDWR | O_CLOEXEC)};
  return whyoom::sim::take_library_memory() &&
                 take_buffers(mebibytes_of_communicator(std::max(size, buffers_for)))
             ? 0
             : kUnhandledCudaError;
}

size_t bytes_of(size_t count, size_t type) {
  constexpr size_t kBytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};  // by ncclDataType_t
  return count * (type < std::size(kBytes) ? kBytes[type] : 1);
}

// Small ones carry what frameworks read back. Large ones would only cost host memory.
int repeat(const void* from, void* to, size_t bytes, int times) {
  for (int i = 0; i < times && bytes <= kLargestCarried && from != nullptr && to != nullptr; ++i)
    std::memmove(static_cast<char*>(to) + i * bytes, from, bytes);
  if (bytes <= kLargestCarried) whyoom_sim_copied(to, bytes * times);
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
SIM_NO_OP(ncclGather)
SIM_NO_OP(ncclGatherConfig)
SIM_NO_OP(ncclRecv)
SIM_NO_OP(ncclCommWindowDeregister)
SIM_NO_OP(ncclCommSuspend)
SIM_NO_OP(ncclCommResume)
SIM_NO_OP(ncclMemFree)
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
int ncclCommSplit(Communicator* whole, int colour, int /*key*/, Communicator** made) {
  *made = nullptr;
  return colour >= 0 ? make(made, 1, 0, {}, whole->size) : 0;
}

int ncclSend(const void* /*from*/, size_t /*count*/, int /*type*/, int peer, Communicator* group) {
  return connect(*group, peer);
}

// As if all others held what it holds. Ranks tell each other their counts of tokens in this way.
int ncclAlltoAll(const void* from, void* to, size_t count, int type, Communicator* group) {
  for (int peer = 0; peer < group->size; ++peer) {
    if (const int error = connect(*group, peer)) return error;
  }
  const size_t bytes = bytes_of(count, type);
  return repeat(static_cast<const char*>(from) + group->rank * bytes, to, bytes, group->size);
}

int ncclAlltoAllConfig(const void* from, void* to, size_t count, int type, Communicator* group) {
  return ncclAlltoAll(from, to, count, type, group);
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
  const bool is_absent =
      static_cast<uint64_t>(root) >= whyoom::sim::setting("WHYOOM_SIM_REAL_RANKS", INT32_MAX);
  // A gather may be a broadcast from each rank. One that is not run sends what we did.
  if (type < kFirstFloat && bytes <= kLargestCarried) {
    if (group->rank == root) group->last.assign(static_cast<const char*>(from), bytes);
    if (is_absent && group->last.size() == bytes) repeat(group->last.data(), to, bytes, 1);
  }
  if (group->file < 0 || is_absent || type >= kFirstFloat || bytes > kLargestCarried) return 0;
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
