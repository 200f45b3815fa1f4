// What a report says, whatever its format. docs/json.md gives each field's meaning.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "journal/format.h"
#include "report/model/cause_ids.h"
#include "report/model/name.h"

namespace whyoom::report {

using journal::Framework;
using journal::Phase;
using journal::Role;

using Bytes = std::optional<int64_t>;
using Shape = std::vector<int64_t>;
using Versions = std::vector<std::pair<std::string, std::string>>;  // by package

struct StackFrame {
  Name function;
  Name file;
  std::optional<int> line;
  Name binary;  // of a native frame
  bool is_python = false;

  auto operator<=>(const StackFrame&) const = default;
};
using Stack = std::vector<StackFrame>;  // innermost first

struct Program;

// What was asked for, and by whom.
struct Origin {
  std::optional<Shape> shape;
  Text dtype;
  Text model;
  Text layer;
  Text op;
  std::shared_ptr<const Stack> stack;  // never null; equal stacks of one process share an object
  std::shared_ptr<const Program> program{};  // if this is the buffer for its temporaries

  Text library{};

  auto operator<=>(const Origin&) const = default;
};

// Those of a group's allocations that were made in one pass of one step, and are held alike.
struct Birth {
  uint32_t step = 0;
  uint32_t pass = 0;
  bool is_recorded = false;  // by autograd
  bool is_trained = false;
  journal::Holder holder = journal::Holder::kUnsought;
  uint8_t holding = 0;  // its place among the OOM's, from 1
  int64_t bytes = 0;
  int64_t count = 0;
};

struct Allocation {
  int64_t bytes = 0;
  int64_t count = 0;
  int64_t largest_bytes = 0;  // of one of them
  Role role = Role::kOther;
  Origin origin;
  std::optional<journal::Memory> block{};  // how the driver gave it out, unless it is a tensor

  std::vector<Birth> births{};  // oldest first

  bool is_tensor() const { return !block; }
};

// A function that XLA compiled.
struct Program {
  Text name;
  int64_t temporary_bytes = 0;
  std::vector<Allocation> values;  // live where it holds the most; largest first
};

struct Pool {
  Framework framework = Framework::kNone;
  Text name;
  Bytes reserved;
  Bytes used;
  Bytes limit;
  int place = 0;  // in the recording
};

struct LayerBytes {
  Text model;
  std::string name;
  int64_t bytes = 0;
};

struct Ledger {
  Bytes capacity;
  Bytes free;
  Bytes tensors;
  Bytes pool_unused;
  Bytes outside_pool;
  Bytes context;
  Bytes other_processes;
  Bytes unexplained;
  Bytes limit;
};

enum class Integrity : uint8_t {
  kWhole,
  kOverfull,  // later allocations are not listed
  kDamaged,   // what is listed cannot be trusted either
};

struct Coverage {
  std::optional<double> shape;
  std::optional<double> layer;
  std::vector<std::string> missing;
  Integrity integrity = Integrity::kWhole;
};

struct Neighbour {
  int pid = 0;
  Text name;
  Bytes bytes;
  std::optional<int> rank;  // if it belongs to the same job
};

// Memory that is no part of a card's sum.
struct OffCard {
  int64_t bytes = 0;
  std::vector<Allocation> allocations;
};

enum class Bound : uint8_t { kEstimate, kAtMost, kExact };

struct Advice {
  std::string text;
  Bytes saving{};
  Bound bound = Bound::kEstimate;
  std::optional<bool> is_enough{};  // to finish the step
  std::optional<bool> changes_results{};
  std::string_view remedy{};  // its id in `whyoom fix`, if that can write it
  std::optional<std::pair<std::string, std::string>> variable{};  // if setting this is all it takes
  std::optional<std::pair<std::string, std::string>> flag{};      // of an engine, likewise
};

using journal::Through;

// A variable, attribute or container of the job's that keeps memory.
struct Holding {
  std::string path;
  std::string type;
  int64_t bytes = 0;
  int64_t count = 0;
  Through through = Through::kReference;
  std::optional<StackFrame> root;
  std::optional<StackFrame> kept_at;
  Text shared_with;
};

struct Cause {
  CauseId id = CauseId::kNotOom;
  std::string finding;
  std::vector<Advice> advice;  // best first, and never empty
  std::string useless{};       // what will not help
  std::optional<Holding> holding{};
  std::string kept_by{};  // that in words, or that there is none
};

// Where a moment's allocations lie: see report/model/segments.h.
struct Layout;

struct Moment {
  std::optional<int> gpu;  // none: host memory
  Text device_name;
  Text uuid;
  std::optional<uint32_t> step;
  uint32_t traced_step = 0;  // in a snapshot, which counts only from the start of its trace
  Coverage coverage;
  Ledger ledger;
  std::vector<Pool> pools;
  std::vector<Allocation> allocations;
  std::vector<LayerBytes> layers;
  std::vector<Cause> causes;          // best first
  std::vector<Neighbour> neighbours;  // the largest
  size_t neighbour_count = 0;
  OffCard managed;
  OffCard imported;
  OffCard pinned;                          // of the whole process
  std::shared_ptr<const Layout> layout{};  // null in an outline
  int64_t asleep = 0;                      // unmapped, and so in no row of the ledger

  int64_t live_bytes() const {
    return ledger.tensors.value_or(0) + ledger.outside_pool.value_or(0);
  }
};

enum class Outcome : uint8_t { kFatal, kRecovered, kPending };

struct Request {
  std::optional<uint64_t> bytes;
  bool is_approximate = false;
  Origin origin;
  Text node;
  Text call;
  Phase phase = Phase::kNone;
  Role role = Role::kOther;
  int pool = -1;  // its place
};

// One that failed after an OOM, in the same run of a graph.
struct OtherRequest {
  std::optional<int> gpu;
  Request request;
};

struct Oom {
  Moment moment;
  Outcome outcome = Outcome::kFatal;
  Request request;
  std::vector<OtherRequest> others;
  uint64_t unix_nanoseconds = 0;
  uint64_t allocations_after = 0;
  Bytes largest_hole{};  // in the pool that refused, among blocks for requests of this size
  journal::History history{};
  journal::Loop loop{};
  Text optimizer{};
  std::optional<Shape> input{};
  std::optional<Shape> largest_input{};            // of the steps that finished
  int64_t unreleased = 0;                          // in blocks of that pool that hold nothing
  std::optional<std::vector<Holding>> holdings{};  // largest first, if they were looked for
  bool is_refusal = false;                         // of an engine to start, and not of a request
};

struct Fault {
  int code = 0;
  Text name;
  Text call;
  std::shared_ptr<const Stack> stack;
  std::optional<bool> was_memory_short;
  Moment moment;
  uint64_t unix_nanoseconds = 0;
};

enum class Ending : uint8_t { kExited, kSignal, kVanished, kRunning, kUnknown };

struct HostMemory {
  journal::Limiter source = journal::Limiter::kNone;
  int64_t limit = 0;
  int64_t used = 0;
  int64_t peak = 0;
  int64_t own_peak = 0;
  std::optional<uint32_t> kills;
};

// Nanoseconds since 1970 on the process's host, or zero.
struct Times {
  uint64_t started = 0;
  uint64_t seen = 0;
  uint64_t allocated = 0;
  uint64_t ended = 0;
};

struct Process {
  std::string recording;
  bool is_outline = false;  // its allocations are only summed by role
  int pid = 0;
  std::optional<int> rank;
  std::optional<int> world_size;
  Text job;
  uint32_t restarts = 0;
  std::string host;
  std::vector<std::string> command;
  bool simulated = false;
  Ending ended = Ending::kVanished;
  bool succeeded = false;
  std::optional<int> exit_code;
  std::optional<int> signal;
  Times times;
  std::optional<uint64_t> copy_age;  // in seconds, if the process may have gone on since
  bool is_at_time_limit = false;
  std::optional<HostMemory> host_memory;
  std::optional<Cause> host_kill;  // if that memory is what ended it
  uint32_t step = 0;               // the last
  std::optional<Shape> input;      // likewise
  uint64_t oom_count = 0;          // including those that the recording no longer holds
  std::vector<Oom> ooms;
  std::optional<Fault> fault;
  uint32_t device_count = 0;
  std::map<std::string, std::string> settings;
  Versions versions;
  journal::Engine engine{};
  std::vector<Moment> peaks;
  std::vector<Moment> last;
  uint64_t allocation_count = 0;         // ever made
  std::vector<journal::Sample> samples;  // of every device, oldest first; few in an outline

  // It has no pid, host or command.
  bool is_snapshot() const { return ended == Ending::kUnknown; }

  // Its recording has lost the part that tells how it failed.
  bool has_lost_failure() const { return oom_count > 0 && ooms.empty(); }

  const Fault* open_fault() const { return fault && !succeeded ? &*fault : nullptr; }

  // The last failure, unless the job recovered from it.
  const Oom* open_oom() const {
    return !ooms.empty() && ooms.back().outcome != Outcome::kRecovered ? &ooms.back() : nullptr;
  }
};

struct FirstFailure {
  size_t process = 0;
  bool tied = false;
};

enum class Fate : uint8_t {
  kFailed,
  kSucceeded,
  kRunning,
  kEnded,
  kFollowed,
  kAbsent,
  kUnreadable
};

// Ranks that fared alike.
struct RankGroup {
  Fate fate = Fate::kAbsent;
  std::string text;
  std::vector<int> ranks;
};

struct Difference {
  std::string_view id;
  std::string text;
};

// Several ranks that were started together. Members are places in the report's processes.
struct Run {
  Text job;
  uint32_t restarts = 0;
  std::optional<int> world_size;
  std::vector<size_t> members;
  std::optional<size_t> first;  // to fail
  std::vector<int> tied;        // ranks that may have failed before it
  bool has_unreadable = false;  // so may one whose recording cannot be read
  std::vector<Difference> differences;
  std::vector<RankGroup> groups;
};

// A file, among others that could be read.
struct Unreadable {
  std::string path;
  std::string why;
  std::optional<int> rank;  // going by its name
};

enum class Verdict : uint8_t { kGpuMemory, kHostMemory, kNotMemory, kUndecided, kNoFailure };

struct Report {
  Verdict verdict = Verdict::kUndecided;
  std::optional<FirstFailure> first_failure;
  std::vector<Process> processes;
  std::vector<Run> runs;
  std::vector<Unreadable> unreadable{};
};

}  // namespace whyoom::report
