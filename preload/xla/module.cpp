// The field numbers are those of XLA's hlo.proto and xla_data.proto, which never reuse one.
#include "preload/xla/module.h"

#include <algorithm>

#include "preload/xla/wire.h"

namespace whyoom::xla {
namespace {

struct ElementType {
  uint64_t number;
  std::string_view name;
  uint64_t bits;
};

constexpr ElementType kElementTypes[] = {
    {1, "bool", 8},
    {2, "int8", 8},
    {3, "int16", 16},
    {4, "int32", 32},
    {5, "int64", 64},
    {6, "uint8", 8},
    {7, "uint16", 16},
    {8, "uint32", 32},
    {9, "uint64", 64},
    {10, "float16", 16},
    {11, "float32", 32},
    {12, "float64", 64},
    {15, "complex64", 64},
    {16, "bfloat16", 16},
    {18, "complex128", 128},
    {19, "float8_e5m2", 8},
    {20, "float8_e4m3fn", 8},
    {21, "int4", 4},
    {22, "uint4", 4},
    {23, "float8_e4m3b11fnuz", 8},
    {24, "float8_e5m2fnuz", 8},
    {25, "float8_e4m3fnuz", 8},
    {26, "int2", 2},
    {27, "uint2", 2},
    {28, "float8_e4m3", 8},
    {29, "float8_e3m4", 8},
};

Shape read_nested_shape(std::string_view serialized, int depth) {
  constexpr int kDeepest = 16;
  constexpr uint64_t kMostBits = uint64_t{1} << 51;
  Shape shape;
  uint64_t bits = 0;
  for_each_field(serialized, [&](const Field& field) {
    if (field.number == 3) append_integers(field, shape.dimensions);
    if (field.number == 4 && depth < kDeepest) {
      shape.elements.push_back(read_nested_shape(field.bytes, depth + 1));
    }
    if (field.number != 2) return;
    const auto* type = std::ranges::find(kElementTypes, field.integer, &ElementType::number);
    if (type == std::end(kElementTypes)) return;
    shape.dtype = type->name;
    bits = type->bits;
  });
  for (const int64_t dimension : shape.dimensions) {
    if (dimension < 0 || __builtin_mul_overflow(bits, dimension, &bits) || bits > kMostBits)
      bits = 0;
  }
  shape.bytes = (bits + 7) / 8;
  return shape;
}

Source read_source(std::string_view metadata) {
  Source source;
  for_each_field(metadata, [&](const Field& field) {
    if (field.number == 1) source.op_type = field.bytes;
    if (field.number == 2) source.op_name = field.bytes;
    if (field.number == 3) source.line.file = field.bytes;
    if (field.number == 4) source.line.line = static_cast<int>(field.integer);
    if (field.number == 15) source.frame = field.integer;
  });
  return source;
}

Instruction read_instruction(std::string_view serialized) {
  Instruction instruction;
  for_each_field(serialized, [&](const Field& field) {
    if (field.number == 1) instruction.name = field.bytes;
    if (field.number == 2) instruction.opcode = field.bytes;
    if (field.number == 3) instruction.shape = field.bytes;
    if (field.number == 7) instruction.source = read_source(field.bytes);
    if (field.number == 13) instruction.tuple_index = field.integer;
    if (field.number == 35) instruction.id = static_cast<int64_t>(field.integer);
    if (field.number == 36) append_integers(field, instruction.operands);
    if (field.number == 38) append_integers(field, instruction.called);
  });
  return instruction;
}

// A StackFrameIndexProto has four tables, each numbered from 1.
std::vector<Module::Frame> read_frames(std::string_view index) {
  enum Table : uint8_t { kFiles = 1, kFunctions, kLocations, kFrames };
  std::unordered_map<uint32_t, std::vector<std::string_view>> tables;
  for_each_field(index, [&](const Field& field) { tables[field.number].push_back(field.bytes); });
  const auto row = [&](Table table, std::string_view message, uint32_t number) {
    const uint64_t at = field_of(message, number).integer - 1;
    return at < tables[table].size() ? tables[table][at] : std::string_view();
  };
  std::vector<Module::Frame> frames;
  for (const std::string_view frame : tables[kFrames]) {
    const std::string_view location = row(kLocations, frame, 1);
    frames.push_back({{row(kFunctions, location, 2), row(kFiles, location, 1),
                       static_cast<int>(field_of(location, 3).integer)},
                      field_of(frame, 2).integer});
  }
  return frames;
}

// Newer versions put the computation's id above an instruction's in some references.
int64_t local(int64_t id) { return id & 0xffffffff; }

}  // namespace

Shape read_shape(std::string_view serialized) { return read_nested_shape(serialized, 0); }

Module::Module(std::string_view serialized) {
  const auto read_sequence = [&](const Field& listed) {
    if (listed.number != 1) return;
    std::vector<int64_t>& order =
        schedules_[static_cast<int64_t>(field_of(listed.bytes, 1).integer)];
    for_each_field(field_of(listed.bytes, 2).bytes,
                   [&](const Field& ids) { append_integers(ids, order); });
  };
  for_each_field(serialized, [&](const Field& field) {
    if (field.number == 1) name = field.bytes;
    if (field.number == 3)
      computations_[static_cast<int64_t>(field_of(field.bytes, 5).integer)] = field.bytes;
    if (field.number == 6) entry = static_cast<int64_t>(field.integer);
    if (field.number == 7) for_each_field(field.bytes, read_sequence);
    if (field.number == 17) frames = read_frames(field.bytes);
  });
}

Computation Module::computation(int64_t id) const {
  Computation read;
  const auto serialized = computations_.find(id);
  if (serialized == computations_.end()) return read;
  for_each_field(serialized->second, [&](const Field& field) {
    if (field.number == 2) read.instructions.push_back(read_instruction(field.bytes));
    if (field.number == 6) read.root = static_cast<int64_t>(field.integer);
  });

  std::unordered_map<int64_t, int64_t> whole_ids;
  for (const Instruction& instruction : read.instructions)
    whole_ids[local(instruction.id)] = instruction.id;
  read.root = whole_ids[local(read.root)];
  for (Instruction& instruction : read.instructions) {
    for (int64_t& operand : instruction.operands) operand = whole_ids[local(operand)];
  }
  if (const auto schedule = schedules_.find(id); schedule != schedules_.end()) {
    std::unordered_map<int64_t, size_t> turns;
    for (const int64_t next : schedule->second) turns.emplace(local(next), turns.size());
    std::ranges::stable_sort(read.instructions, {},
                             [&](const Instruction& one) { return turns[local(one.id)]; });
  }
  return read;
}

}  // namespace whyoom::xla
