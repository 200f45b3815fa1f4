#include "preload/torch/compiled_layers.h"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>

#include "preload/python/heap.h"
#include "preload/recorder.h"
#include "preload/torch/generated_code.h"
#include "preload/torch/marks.h"

namespace whyoom::torch {
namespace {

using python::Object;
using python::Owned;

constexpr size_t kMostFiles = 4096;
constexpr int kMostRequests = 64;
constexpr size_t kMostNodes = 1 << 20;
constexpr size_t kMostSourceBytes = 64 << 20;

Object* entry(Object* dict, const char* key) {
  return dict != nullptr && python::is_dict(dict) ? python::api()->PyDict_GetItemString(dict, key)
                                                  : nullptr;
}

bool is_graph_module(const Object* object) {
  return object != nullptr && python::has_base_named(object, "GraphModule");
}

// `stack` has the modules that were being called, outermost first, each under its address.
journal::Id innermost_layer(Object* stack, Modules& modules) {
  journal::Id layer = 0;
  python::for_each_item(stack, [&](Object* key, Object* /*path and class*/) {
    const std::string text = python::text_or_empty(key);
    uintptr_t address = 0;
    std::from_chars(text.data(), text.data() + text.size(), address);
    const auto info = modules.find(reinterpret_cast<const Object*>(address));
    if (info && !info->is_loose) layer = info->layer;
  });
  return layer;
}

// Zero for a node outside any module that we know.
std::unordered_map<std::string, journal::Id> layers_by_node(Object* graph, Modules& modules) {
  std::unordered_map<std::string, journal::Id> layers;
  Object* root = python::attribute(python::attribute(graph, "_graph"), "_root");
  // The nodes are a ring, which keeps each of them alive.
  Object* node = Owned(root, "_next").get();
  for (size_t count = 0; node != nullptr && node != root && count < kMostNodes; ++count) {
    const Owned meta(node, "meta");
    layers[python::text_or_empty(Owned(node, "name").get())] =
        innermost_layer(entry(meta.get(), "nn_module_stack"), modules);
    node = Owned(node, "_next").get();
  }
  return layers;
}

// Dynamo rewrites the user's function to call its graph under a name that the graph also carries.
std::string name_of_running_graph(python::Frame frame) {
  for (; frame; frame = frame.caller()) {
    std::string found;
    const Owned names(const_cast<Object*>(frame.code()), "co_names");
    python::for_each_item(names.get(), [&](Object* /*key*/, Object* name) {
      if (python::raw_text(name).starts_with("__compiled_fn")) found = python::utf8(name);
    });
    if (!found.empty()) return found;
  }
  return {};
}

std::string contents_of(const std::string& path) {
  std::string contents;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return contents;
  const off_t size = lseek(file, 0, SEEK_END);
  if (size > 0 && static_cast<size_t>(size) <= kMostSourceBytes) {
    contents.resize(size);
    contents.resize(std::max<ssize_t>(pread(file, contents.data(), contents.size(), 0), 0));
  }
  close(file);
  return contents;
}

// A fused kernel counts towards the last of its nodes, whose result it gives.
std::map<int, journal::Id> layers_by_line(const NodesByLine& lines, Object* graph,
                                          Modules& modules) {
  const auto layers = layers_by_node(graph, modules);
  std::map<int, journal::Id> found;
  for (const auto& [line, nodes] : lines) {
    const auto last = nodes.empty() ? layers.end() : layers.find(nodes.back());
    if (last != layers.end() && last->second != 0) found[line] = last->second;
  }
  return found;
}

std::map<int, journal::Id> layers_by_line(python::Frame frame, Modules& modules) {
  if (Object* own = frame.self(); is_graph_module(own)) {
    return layers_by_line(read_graph_code(python::text_or_empty(python::attribute(own, "_code"))),
                          own, modules);
  }
  const NodesByLine lines = read_inductor_code(contents_of(python::utf8(frame.file())));
  const std::string name = lines.empty() ? "" : name_of_running_graph(frame);
  std::map<int, journal::Id> found;
  if (name.empty()) return found;
  Object* graph_class = python::module_member("torch.fx.graph_module", "GraphModule");
  python::Heap().for_each([&](Object* object) {
    // Later stages copy the name to graphs of their own.
    if (found.empty() && python::is_instance(object, graph_class) &&
        python::attribute(object, "_param_name_to_source") != nullptr &&
        python::text_or_empty(entry(python::attribute(object, "meta"), "backend_id")) == name)
      found = layers_by_line(lines, object, modules);
  });
  return found;
}

std::optional<std::string> name_within(journal::Writer& journal, journal::Id outer_id,
                                       journal::Id inner_id) {
  if (outer_id == 0) return std::nullopt;
  const auto outer = journal.entry<journal::Layer>(outer_id);
  const auto inner = journal.entry<journal::Layer>(inner_id);
  const std::string_view outer_name = journal.text_of(outer.name);
  const std::string prefix = std::string(outer_name) + (outer_name.empty() ? "" : ".");
  const std::string_view name = journal.text_of(inner.name);
  if (outer.model != inner.model || !name.starts_with(prefix)) return std::nullopt;
  return std::string(name.substr(prefix.size()));
}

}  // namespace

GeneratedLine GeneratedLine::of(python::Frame frame, journal::Id running) {
  return {std::hash<std::string_view>()(python::raw_text(frame.file())) | 1, frame.line(), running};
}

std::optional<journal::Id> CompiledLayers::layer_at(const GeneratedLine& place,
                                                    Recorder& recorder) {
  const Target* target = nullptr;  // never changed or freed once it is there
  {
    const std::lock_guard lock(mutex_);
    const auto file = files_.find(place.file);
    if (file == files_.end()) return std::nullopt;
    const auto line = file->second.lines.find(place.line);
    if (line == file->second.lines.end()) return std::nullopt;
    target = &line->second;
    if (!target->within || place.running == file->second.first_caller) return target->traced;
  }
  if (place.running == 0) return std::nullopt;
  const Recorder::Locked journal = recorder.journal();
  const auto caller = journal->entry<journal::Layer>(place.running);
  const std::string prefix(journal->text_of(caller.name));
  const std::string name = prefix + (prefix.empty() ? "" : ".") + target->within.value_or("");
  return journal->intern(journal::Layer{caller.model, journal->text(name)});
}

bool CompiledLayers::wants_reading(const GeneratedLine& place) {
  const std::lock_guard lock(mutex_);
  if (files_.size() >= kMostFiles) return false;
  File& file = files_.try_emplace(place.file, File{place.running, 0, false, {}}).first->second;
  if (file.is_read || file.requests == kMostRequests) return false;
  ++file.requests;
  return true;
}

bool CompiledLayers::read_running_code(Modules& modules, Recorder& recorder) {
  constexpr int kDeepest = 16;  // an operator may be written in Python
  python::Frame frame = python::Frame::innermost();
  for (int depth = 0; frame && !is_generated_code(frame); ++depth)
    frame = depth < kDeepest ? frame.caller() : python::Frame();
  if (!frame) return false;
  File* file = nullptr;
  {
    const std::lock_guard lock(mutex_);
    const auto found = files_.find(GeneratedLine::of(frame, 0).file);
    if (found == files_.end() || std::exchange(found->second.is_read, true)) return false;
    file = &found->second;
  }
  const python::KeepException keep_exception;
  std::map<int, Target> lines;
  for (const auto& [line, layer] : layers_by_line(frame, modules))
    lines[line] = {layer, name_within(*recorder.journal(), file->first_caller, layer)};
  const std::lock_guard lock(mutex_);
  file->lines = std::move(lines);
  return true;
}

}  // namespace whyoom::torch
