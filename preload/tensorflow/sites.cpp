#include "preload/tensorflow/sites.h"

#include "preload/tensorflow/recent_map.h"

namespace whyoom::tensorflow {
namespace {

constexpr size_t kMostEntries = 250'000;

}  // namespace

uint32_t Sites::intern_text(std::string_view text) {
  if (text.empty()) return 0;
  text = text.substr(0, journal::kMaxEntryBytes);
  const uint64_t key = key_of(0, text);
  if (const uint32_t* known = ids_.find(key)) return *known;
  is_full_ |= ids_.size() >= kMostEntries;
  const auto id = static_cast<uint32_t>(texts_.size());
  if (is_full_ || !ids_.put(key, id)) return 0;
  texts_.push_back({std::string(text)});
  return id;
}

uint32_t Sites::text(std::string_view text) {
  const std::lock_guard lock(mutex_);
  return intern_text(text);
}

std::string_view Sites::text_of(uint32_t id) {
  const std::lock_guard lock(mutex_);
  return texts_[id].text;
}

uint32_t Sites::frame(uint32_t caller, std::string_view file, std::string_view function, int line) {
  const std::lock_guard lock(mutex_);
  const journal::PythonFrame frame{caller, intern_text(function), intern_text(file), line};
  const uint64_t key = key_of(1, {reinterpret_cast<const char*>(&frame), sizeof frame});
  if (const uint32_t* known = ids_.find(key)) return *known;
  is_full_ |= ids_.size() >= kMostEntries;
  const auto id = static_cast<uint32_t>(frames_.size());
  if (is_full_ || !ids_.put(key, id)) return 0;
  frames_.push_back({frame});
  return id;
}

journal::Id Sites::stack_in(journal::Writer& journal, uint32_t id) {
  Frame& ours = frames_[id];
  if (id == 0 || ours.in_journal != 0) return ours.in_journal;
  const auto& [caller, function, file, line] = ours.frame;
  const journal::Id outer = stack_in(journal, caller);
  return ours.in_journal = journal.intern(journal::PythonFrame{
             outer, journal.text(texts_[function].text), journal.text(texts_[file].text), line});
}

journal::Tag Sites::tag_of(const Site& site, Recorder& recorder) {
  const std::lock_guard lock(mutex_);
  Text& layer = texts_[site.layer];
  journal::Tag tag{};
  tag.stack = frames_[site.stack].in_journal;
  if (is_full_ || tag.stack == 0 || (site.layer != 0 && layer.as_layer == 0)) {
    const Recorder::Locked journal = recorder.journal();
    if (is_full_) journal->note(journal::Gap::kTensorFlowLines);
    tag.stack = stack_in(*journal, site.stack);
    if (site.layer != 0)
      layer.as_layer = journal->intern(journal::Layer{0, journal->text(layer.text)});
  }
  tag.layer = layer.as_layer;
  tag.layer_missed = site.layer_missed ? 1 : 0;
  tag.role = site.role;
  return tag;
}

}  // namespace whyoom::tensorflow
