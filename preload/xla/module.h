// The parts of XLA's HloModuleProto that say which values a program makes. Texts are views into the
// serialized message.
#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace whyoom::xla {

// Larger programs are not read.
constexpr size_t kMaxModuleBytes = 64 << 20;

struct Shape {
  std::string_view dtype;  // empty for a tuple, or if unknown
  uint64_t bytes = 0;
  std::vector<int64_t> dimensions;
  std::vector<Shape> elements;  // of a tuple
};

struct SourceLine {
  std::string_view function;
  std::string_view file;
  int line = 0;
};

// Where the framework says that an instruction came from.
struct Source {
  std::string_view op_type;
  std::string_view op_name;
  SourceLine line;
  uint64_t frame = 0;  // in Module::frames, from 1
};

struct Instruction {
  int64_t id = 0;
  std::string_view name;
  std::string_view opcode;
  std::string_view shape;  // serialized: few are needed
  uint64_t tuple_index = 0;
  std::vector<int64_t> operands;
  std::vector<int64_t> called;
  Source source;
};

struct Computation {
  int64_t root = 0;
  std::vector<Instruction> instructions;  // in the order in which they run
};

struct Module {
  struct Frame {
    SourceLine line;
    uint64_t caller = 0;
  };

  explicit Module(std::string_view serialized);

  // Empty if there is none. Each is read when asked for, since most are the insides of kernels.
  Computation computation(int64_t id) const;

  std::string_view name;
  int64_t entry = 0;
  std::vector<Frame> frames;

 private:
  std::unordered_map<int64_t, std::string_view> computations_;
  std::unordered_map<int64_t, std::vector<int64_t>> schedules_;
};

Shape read_shape(std::string_view serialized);

}  // namespace whyoom::xla
