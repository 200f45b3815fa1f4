#include "preload/tensorflow/calls.h"

#include <algorithm>

namespace whyoom::tensorflow {

bool is_transfer(std::string_view type) {
  return type == "_Send" || type == "_Recv" || type == "_HostSend" || type == "_HostRecv" ||
         type == "_EagerConst";
}

Calls::Open Calls::copy_of(const CallScope& call) {
  return {call.seen.site, Graphs::function_key(call.name), call.graph, call.serial};
}

void Calls::begin(CallScope& call) {
  const std::lock_guard lock(mutex_);
  call.serial = ++newest_serial_;
  open_.push_back(copy_of(call));
}

void Calls::end(const CallScope& call) {
  const std::lock_guard lock(mutex_);
  std::erase_if(open_, [&](const Open& open) { return open.serial == call.serial; });
}

uint64_t Calls::newest_serial() {
  const std::lock_guard lock(mutex_);
  return newest_serial_;
}

std::optional<Site> Calls::site_in(const Open& call, const KernelName& kernel) {
  if (call.name_key == Graphs::function_key(kernel.type) &&
      (call.graph != 0 || kernel.node == kernel.type)) {
    return call.site;  // an eager operator, or a function that is compiled whole
  }
  if (call.graph == 0) return std::nullopt;
  const auto node = graphs_.running_node(call.graph, kernel.node, kernel.type);
  return node ? std::optional(graphs_.inside(call.site, *node)) : std::nullopt;
}

// For a node of a graph that was loaded, that a rewrite has added, or that no call of ours runs.
Place Calls::guess(const KernelName& kernel, const Open* only) {
  Place place;
  if (only != nullptr) place.graph = only->graph;
  if (only != nullptr && is_transfer(kernel.type))
    return {only->site, only->serial, only->graph, true};
  if (const auto unique = graphs_.running_node(0, kernel.node, kernel.type)) {
    place.site = *unique;
    place.is_known = true;
    return place;
  }
  place.site = graphs_.site_from_name(kernel.node);
  if (only != nullptr) place.site = graphs_.inside(only->site, place.site);
  return place;
}

Place Calls::place_of(const KernelName& kernel, const CallScope* own) {
  if (own != nullptr) {
    const Open call = copy_of(*own);
    if (const auto site = site_in(call, kernel)) return {*site, call.serial, call.graph, true};
    Place place = guess(kernel, &call);
    place.owner = call.serial;
    return place;
  }
  const std::lock_guard lock(mutex_);
  std::optional<Place> found;
  for (const Open& call : open_) {
    const auto site = site_in(call, kernel);
    if (!site) continue;
    if (!found) {
      found = {*site, call.serial, call.graph, true};
    } else if (found->site.stack == site->stack && found->site.layer == site->layer) {
      found->owner = 0;
    } else {
      return {.site = graphs_.site_from_name(kernel.node)};
    }
  }
  return found ? *found : guess(kernel, open_.size() == 1 ? open_.data() : nullptr);
}

Place Calls::place_of_only_call() {
  const std::lock_guard lock(mutex_);
  return open_.size() == 1
             ? Place{.site = open_[0].site, .owner = open_[0].serial, .graph = open_[0].graph}
             : Place{};
}

}  // namespace whyoom::tensorflow
