#include "preload/xla/program.h"

#include <algorithm>
#include <cstring>

namespace whyoom::xla {

journal::Id intern_program(Recorder& recorder, std::string_view name, uint64_t temporary_bytes,
                           const std::vector<Value>& values, const Describe& describe) {
  constexpr uint64_t kSmallestShare = 8192;
  std::vector<journal::Value> groups;
  for (const Value& value : values) {
    if (value.shape.bytes < temporary_bytes / kSmallestShare) break;
    journal::Tag tag = describe(value);
    const Recorder::Locked journal = recorder.journal();
    if (value.is_made_by_compiler || tag.op == 0) tag.op = journal->text(value.opcode);
    if (value.is_scratch) tag.role = journal::Role::kWorkspace;
    tag.dtype = journal->text(value.shape.dtype);
    journal->set_shape(tag, value.shape.dimensions);
    auto group = std::ranges::find_if(groups, [&](const journal::Value& other) {
      return std::memcmp(&other.tag, &tag, sizeof tag) == 0;
    });
    if (group == groups.end()) {
      if (groups.size() == journal::kMaxListed) continue;
      group = groups.insert(group, {0, 0, 0, tag});
    }
    ++group->count;
    group->bytes += value.shape.bytes;
  }

  const Recorder::Locked journal = recorder.journal();
  journal::Id last = 0;
  for (journal::Value& group : groups) {
    group.earlier = last;
    last = journal->intern(group);
  }
  if (values.empty() && temporary_bytes >= kSmallestOpened)
    journal->note(journal::Gap::kProgramUnread);
  return journal->intern(
      journal::Program{name.empty() ? 0 : journal->text(name), last, temporary_bytes});
}

}  // namespace whyoom::xla
