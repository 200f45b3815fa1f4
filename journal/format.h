// The recording on disk: a header, then chunks of allocation slots and of interned entries.
// docs/internals/format.md explains it. A change to any layout here is a new kVersion.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string_view>

#include "journal/engine.h"

namespace whyoom::journal {

constexpr std::string_view kMagic = "\x89whyoom\n";
constexpr std::string_view kExtension = ".rec";
constexpr uint32_t kVersion = 2;
// Version 1 has zeros for Slot::holder, holding and is_trained, and for Header::delivery,
// searches and engine. It has other figures in History::unused.
constexpr uint32_t kOldestVersion = 1;

constexpr size_t kHeaderBytes = 128 << 10;
// The second half of that is the whyoom program's, for the names of native frames.
constexpr size_t kSymbolsOffset = 64 << 10;
constexpr size_t kSymbolsBytes = kHeaderBytes - kSymbolsOffset;
constexpr size_t kMaxFileBytes = size_t{1} << 30;
constexpr size_t kMaxEntryBytes = 4096;
constexpr size_t kMaxStackDepth = 1024;
constexpr size_t kMaxListed = 512;  // values of a program, or requests that fail with one OOM
constexpr int kMaxGpus = 32;
constexpr int kHostDevice = kMaxGpus;  // stands for the pools in host memory
constexpr int kMaxDevices = kMaxGpus + 1;
constexpr int kMaxPools = 8;  // on one device
constexpr uint8_t kNoPool = UINT8_MAX;
constexpr int kFirstOoms = 4;
constexpr int kLastOoms = 4;
constexpr int kOomSlots = kFirstOoms + kLastOoms + 1;  // one more, for a failure under retry
constexpr uint64_t kUnknown = ~uint64_t{0};

// The file offset of an interned entry. Zero is "none".
using Id = uint32_t;

// Stores a field after everything written before it, so that SIGKILL never leaves half a record.
template <typename T>
void publish(T& field, T value) {
  std::atomic_ref(field).store(value, std::memory_order_release);
}

template <typename T>
T observe(const T& field) {
  return std::atomic_ref(const_cast<T&>(field)).load(std::memory_order_acquire);
}

enum class Kind : uint8_t {
  kTensor,     // cut from a framework's pool
  kBlock,      // from the driver, outside any pool
  kPoolBlock,  // from the driver, and holds tensors
  kUndecided,  // asked for by a pool's library, with no tensor seen in it yet
  kOffCard,    // takes none of this card's capacity, or an unknown part
};

// How the driver gave it out.
enum class Memory : uint8_t {
  kPlain,
  kPitched,
  kArray,
  kStreamOrdered,
  kVirtual,
  kGraph,
  kManaged,
  kImported,
  kPinned,
  kAsleep,  // a range of a pool's that has been unmapped
};
constexpr bool is_off_card(Memory memory) { return memory >= Memory::kManaged; }

enum class Role : uint8_t {
  kOther,
  kParameter,
  kGradient,
  kOptimizer,
  kActivation,
  kInput,
  kWorkspace,
  kCommunication,
  kCache,  // of keys and values. It is not recorded: a report tells it by the stack
};
constexpr size_t kRoles = 8;  // that are recorded

enum class Phase : uint8_t { kNone, kForward, kBackward, kOptimizer };

enum class Framework : uint32_t { kNone, kPyTorch, kTensorFlow, kJax, kDriver };

enum class End : uint32_t { kNone, kExited, kSignal, kReplaced };

// What the recorder could not see: bit numbers in Header::gaps.
enum class Gap : uint8_t {
  kJournalFull,
  kHostMemory,
  kNoDriver,
  kTooManyDevices,
  kTooManyDefinitions,
  kUnknownPython,
  kPoolUnseen,
  kTensorLayout,
  kShapesUnseen,
  kCompiledCode,
  kTooManyPools,
  kTensorFlowUnseen,
  kTensorFlowFacts,
  kTensorFlowLines,
  kProgramUnread,
  kJaxUnseen,
  kSizeUnknown,
  kNoCupti,
  kCuptiInUse,
  kUnifiedPool,
  kAdapterOff,
};

// A buffer that holds a compiled program's temporaries has that program in the place of a shape.
enum class ShapeForm : uint8_t { kNone, kPacked, kInterned, kProgram };

// What an allocation is, and where it came from.
struct Tag {
  Id stack;  // the innermost Frame
  Id layer;
  Id op;
  Id dtype;
  Role role;
  uint8_t layer_missed;  // its layer is not known, or is only known to lie inside `layer`
  ShapeForm shape_form;
  uint8_t shape_bytes;
  uint8_t shape[20];  // the dimensions as varints, or the Id of a text of those or of a Program
};
static_assert(sizeof(Tag) == 40);

// What a search of the Python heap, after an OOM, found to refer to a tensor's storage.
enum class Holder : uint8_t {
  kUnsought,
  kNative,  // no Python object: autograd, or other C++ code
  kPython,
  kPythonView,  // only views of a small part of it
};

// One allocation. It was live at every clock value from `born` up to, but not including, `died`.
// Clock values order what happened on one device, and that against failures and pinned memory. They
// do not order the tensors of two devices.
struct Slot {
  uint64_t born;  // zero: the slot is empty
  uint64_t died;  // zero: still live
  uint64_t address;
  uint64_t bytes;
  uint32_t step;
  Kind kind;
  uint8_t device;
  uint8_t pool;
  Memory memory;
  uint32_t pass;        // how many outermost models had been called
  uint8_t is_recorded;  // autograd was recording the operator that made it
  uint8_t is_trained;   // a parameter that needs a gradient, and that an optimizer has
  Holder holder;
  uint8_t holding;  // its place in the latest search's list, from 1; or zero
  Tag tag;

  bool live_at(uint64_t clock) const {
    return born != 0 && born <= clock && (died == 0 || died > clock);
  }
};
static_assert(sizeof(Slot) == 88);

// A framework's own figures for one of its pools. Either may be kUnknown.
struct PoolBytes {
  uint64_t reserved;
  uint64_t used;
};

struct Pool {
  Framework framework;  // none: the row is empty
  Id name;
  uint64_t limit;
};

// A device's totals at one clock value.
struct Moment {
  uint64_t clock;
  uint64_t free;  // from the driver; may be kUnknown
  std::array<PoolBytes, kMaxPools> pool_bytes;
  uint32_t step;  // zero: the job has no steps
  uint32_t device;
};
static_assert(sizeof(Moment) == 152);

// A device's live bytes over the steps.
struct History {
  uint64_t step_peak;
  uint64_t largest_finished_peak;
  uint64_t unused[6];
};

// How the job has been calling its models. A pass is one call of an outermost model.
struct Loop {
  uint32_t pass;
  uint32_t pass_at_step;      // when this step began
  uint32_t pass_at_backward;  // at the latest backward; zero if there was none
  uint32_t pass_at_eval;      // the first of the present run in eval mode, or zero
  uint32_t most_passes;       // in a finished step
  uint32_t steps_with_input;  // that have finished
  Id optimizer;               // its class, if one is known
  uint32_t unused;
  // Of each step's largest input.
  uint64_t input_bytes;
  uint64_t largest_input_bytes;
  uint64_t total_input_bytes;
  Tag input;
  Tag largest_input;
};

// What every tensor changes comes first, in one cache line.
struct alignas(64) Device {
  uint32_t used;
  uint32_t current_peak;  // the other is being written
  uint64_t allocations;   // ever made; pinned ones count here though the device is not `used`
  uint64_t held;          // live tensors, and blocks outside the pools
  std::array<PoolBytes, kMaxPools> pool_bytes;
  uint64_t managed;  // which may or may not be on the card
  uint64_t capacity;
  uint64_t free;
  uint32_t lacks_context;  // one was refused, and nothing has been allocated
  uint32_t unused;
  History history;
  Pool pools[kMaxPools];
  Moment peaks[2];
  uint8_t uuid[16];
  char name[96];
};
static_assert(sizeof(Device) == 832);

// What was asked for and refused.
struct Request {
  uint64_t bytes = kUnknown;
  Tag tag{};
  Id node = 0;  // its name in a graph
  Id call = 0;  // the CUDA function, if it is not an allocation
  Phase phase = Phase::kNone;
  uint8_t is_approximate = 0;  // the size was read from a rounded figure
  uint8_t pool = kNoPool;
  uint8_t unused[5]{};
};
static_assert(sizeof(Request) == 64);

struct Oom {
  uint64_t clock;  // zero: the slot is empty
  Moment moment;
  Request request;
  uint64_t unix_nanoseconds;
  uint64_t allocations_before;
  Id others;             // the latest OtherRequest
  uint8_t reached_user;  // not one that the framework is expected to catch itself
  uint8_t unused[3];
  History history;
  Loop loop;
};
static_assert(sizeof(Oom) == 448);

// The first error that ended a context.
struct Fault {
  uint64_t clock;  // zero: there was none
  Moment moment;
  uint64_t unix_nanoseconds;
  int32_t code;
  Id call;
  Id stack;
  uint32_t unused;
};

struct Neighbour {
  uint64_t bytes;
  int32_t pid;   // zero: the row is empty
  int32_t rank;  // if it belongs to the same job; otherwise negative
  char name[16];
};

// Whether NVML could tell this process from the others on a card.
enum class Sight : uint32_t { kNone, kClear, kOwnProcessHidden, kSizesHidden };

// What NVML said of a card. Any figure may be kUnknown.
struct Survey {
  uint64_t clock;  // of the failure or the peak that it was taken for
  uint64_t capacity;
  uint64_t free;
  uint64_t context;
  uint64_t others;
  Sight sight;  // none: the row is empty
  uint32_t other_count;
  Neighbour largest[8];
};

// What the whyoom program sees from outside the job.
struct Surroundings {
  Survey at_ooms[kOomSlots];
  Survey at_fault;
  Survey at_peaks[kMaxGpus];
  Survey latest[kMaxGpus];
  char versions[512];  // lines of a name, a tab and a version
};

// What the launcher and the scheduler said of the process. Zero or empty where they did not.
struct Launch {
  char job[40];           // the scheduler's number for it, with its index in an array
  uint64_t key;           // equal for the ranks that a scheduler or MPI started together
  uint64_t memory_limit;  // on this host
  uint64_t deadline;      // in seconds since 1970
  uint32_t world_size;
  uint32_t restarts;
};

enum class Limiter : uint32_t { kNone, kMachine, kCgroup, kScheduler };

// The host's memory, against the tightest limit on the process.
struct HostMemory {
  Limiter limiter;  // none: nothing was measured
  uint32_t kills;   // by the kernel for lack of it, just before the end; or kUncounted
  uint64_t limit;
  uint64_t used;  // the most in the last seconds, by all that share the limit, without file cache
  uint64_t peak;
  uint64_t own_peak;  // resident in this process

  static constexpr uint32_t kUncounted = UINT32_MAX;
};

// What the watcher last saw of the process. Times are nanoseconds since 1970, or zero.
struct Vitals {
  uint64_t seen;       // running
  uint64_t allocated;  // last seen to
  uint64_t ended;
  uint64_t launcher;  // equal for the children of one
  HostMemory host;
};

// Tells a process from a later one with its pid, and from one on another machine.
struct Identity {
  uint64_t start_ticks;
  uint64_t pid_namespace;
  char boot_id[40];
  int32_t pid;
  uint32_t unused;
};
static_assert(sizeof(Identity) == 64);

// What was found to hold the tensors, after one OOM.
struct Search {
  uint64_t clock;  // that OOM's. Zero: there was none
  Id holdings;     // the last of them
  Id aliases;      // likewise
};

// Tells a file from any other that is open. Zeros are none.
struct FileId {
  uint64_t device;
  uint64_t inode;

  bool operator==(const FileId&) const = default;
};

// How a live recording reaches the disk, and its report the user.
struct Delivery {
  FileId error_stream;  // what the job last chose as its standard error
  int32_t watcher;      // its pid; the recording is its standard input
  uint8_t is_mirrored;  // the watcher has taken that over from the job
  uint8_t is_shared;    // the destination gets copies while the job runs
  uint8_t has_text;     // the text file beside the destination is ours
  uint8_t unused;
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the devices begin a cache line
struct Header {
  char magic[8];
  uint32_t version;
  uint32_t step;
  uint64_t file_bytes;
  uint64_t oom_count;       // including those no longer kept
  uint64_t progress_clock;  // a step has completed since every failure before this
  uint64_t gaps;
  End end;
  int32_t end_code;  // exit code or signal
  int32_t rank;      // negative: none
  uint32_t keep;
  // The whyoom program writes these three, `vitals` and `surroundings`.
  uint64_t surveyed_clock;  // it has looked at the card since every failure up to this
  uint64_t reported_clock;  // of the failure that was last reported
  uint32_t concluded;       // the job's end has been dealt with
  int32_t cuda_version;     // the newest that the driver supports, as 12040; zero if unknown
  Identity identity;
  char host[72];
  uint64_t started;  // nanoseconds since 1970
  uint64_t copied;   // likewise, if this is a copy of the live recording
  Launch launch;
  Vitals vitals;
  char manifest[512];      // the file in which `whyoom run` lists its recordings
  char destination[1024];  // the file in which the user will look for it
  char command[4096];      // arguments, each ended by a zero byte, with secrets masked
  uint64_t command_bytes;
  uint32_t device_count;  // that the job can see; zero if unknown
  uint32_t open_calls;    // to the driver for memory, whose result is not yet listed
  Loop loop;
  char settings[1024];  // lines of NAME=value, for the few variables that advice depends on
  Oom ooms[kOomSlots];
  Fault fault;
  Device devices[kMaxDevices];
  Surroundings surroundings;
  Delivery delivery;
  Search searches[kOomSlots];  // in the places of their OOMs
  Engine engine;

  uint64_t allocations() const {
    uint64_t total = 0;
    for (const Device& device : devices) total += device.allocations;
    return total;
  }

  bool exited_cleanly() const { return end == End::kExited && end_code == 0; }
  // Whether the job did real work after this failure.
  bool recovered(const Oom& oom) const {
    const Oom* last = last_oom();
    return oom.clock < progress_clock || (last != nullptr && went_on_after(*last));
  }
  // A job that swallows an OOM and then just exits has not succeeded, whatever its exit code.
  bool succeeded() const {
    const Oom* last = last_oom();
    return (exited_cleanly() || end == End::kReplaced) && (last == nullptr || recovered(*last));
  }

  uint64_t last_failure_clock() const {
    const Oom* last = last_oom();
    return last != nullptr && last->clock > fault.clock ? last->clock : fault.clock;
  }

  // Null if there is none.
  const Oom* last_oom() const {
    const Oom* last = nullptr;
    for (const Oom& oom : ooms) {
      if (oom.clock > (last != nullptr ? last->clock : 0)) last = &oom;
    }
    return last;
  }

 private:
  bool went_on_after(const Oom& last) const {
    constexpr uint64_t kManyAllocations = 1000;
    // JAX carries on past a failure until a result is read.
    const bool is_deferred =
        last.request.pool < kMaxPools &&
        devices[last.moment.device].pools[last.request.pool].framework == Framework::kJax;
    const bool has_models = last.loop.pass != 0;
    const bool has_allocated = allocations() > last.allocations_before;
    if (exited_cleanly()) {
      const bool was_in_model = has_models && last.request.phase != Phase::kNone;
      return last.reached_user == 0 || (was_in_model ? loop.pass > last.loop.pass : has_allocated);
    }
    // Once a second call of a model has begun, the first has returned.
    if (has_models) return loop.pass > last.loop.pass + 1;
    return !is_deferred && allocations() > last.allocations_before + kManyAllocations;
  }
};
static_assert(sizeof(Header) == 62400 && sizeof(Header) <= kSymbolsOffset);

// Ends a live recording's memory, and is in no file. The job prints it as it exits.
struct Outbox {
  uint32_t bytes;
  char text[(16 << 10) - sizeof bytes];
};

// What a device held at one point of the run.
struct Sample {
  // That the process had made, but for some in the last 0.1 ms on other devices. Zero: it is empty.
  uint64_t allocations;
  uint64_t unix_nanoseconds;
  std::array<uint64_t, kRoles> tensors;  // by the role that each was known to have then
  uint64_t outside_pool;
  uint64_t pool_unused;
  uint32_t step;
  uint32_t device;

  uint64_t live() const { return std::accumulate(tensors.begin(), tensors.end(), outside_pool); }
};
static_assert(sizeof(Sample) == 104);

struct Period {
  Sample high;
  Sample low;
};

constexpr size_t kTimelineChunk = 104 << 10;  // a device has one, of 510 periods

enum class ChunkKind : uint32_t { kSlots = 1, kEntries, kPeriods };

struct ChunkHeader {
  ChunkKind kind;
  uint32_t bytes;  // including this header
};

enum class EntryKind : uint16_t {
  kText = 1,
  kPythonFrame,
  kNativeFrame,
  kBinary,
  kModel,
  kLayer,
  kOtherRequest,
  kProgram,
  kValue,
  kHolding,
  kAlias
};

struct EntryHeader {
  EntryKind kind;
  uint16_t bytes;  // of the payload that follows
};

// A frame's caller is always interned first, so it has the smaller Id.
struct PythonFrame {
  static constexpr EntryKind kKind = EntryKind::kPythonFrame;
  Id caller;
  Id function;
  Id file;
  int32_t line;
};

struct NativeFrame {
  static constexpr EntryKind kKind = EntryKind::kNativeFrame;
  Id caller;
  Id binary;
  uint64_t address;  // a return address, as in the binary's file
};

struct Binary {
  static constexpr EntryKind kKind = EntryKind::kBinary;
  Id path;
  Id build_id;
};

struct Model {
  static constexpr EntryKind kKind = EntryKind::kModel;
  Id class_name;
  uint32_t instance;  // tells apart the live models of one class
};

struct Layer {
  static constexpr EntryKind kKind = EntryKind::kLayer;
  Id model;
  Id name;
};

// A further request that failed in the same run of a graph as an OOM.
struct OtherRequest {
  static constexpr EntryKind kKind = EntryKind::kOtherRequest;
  Id earlier;
  uint32_t device;
  Request request;
};

struct Program {
  static constexpr EntryKind kKind = EntryKind::kProgram;
  Id name;
  Id values;  // the last of them
  uint64_t temporary_bytes;
};

// Equal values that a program holds where it holds the most.
struct Value {
  static constexpr EntryKind kKind = EntryKind::kValue;
  Id earlier;
  uint32_t count;
  uint64_t bytes;  // of all of them
  Tag tag;
};

enum class Through : uint8_t { kReference, kView, kGraph, kCycle, kException };

// A variable, attribute or container of the job's, and the storages that it keeps.
struct Holding {
  static constexpr EntryKind kKind = EntryKind::kHolding;
  Id earlier;
  Id path;
  Id type;
  Id root;         // a PythonFrame
  Id kept_at;      // likewise
  Id shared_with;  // the path of another, without which this one frees little
  uint32_t count;
  Through through;
  uint8_t unused[3];
  uint64_t bytes;
};

// What the job's own code calls a model.
struct Alias {
  static constexpr EntryKind kKind = EntryKind::kAlias;
  Id earlier;
  Id model;
  Id path;
};

}  // namespace whyoom::journal
