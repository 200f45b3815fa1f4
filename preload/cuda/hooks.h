// The rows of table.h, and the ways in which a call gets to its row's handler.
#pragma once

#include <span>
#include <string_view>

#include "preload/cuda/handlers.h"

namespace whyoom::cuda {

struct Hook {
  std::string_view name;
  const Handler* handler;
  std::string_view base_name;
  int first_version;
  std::string_view widths;
};

// Null if the name is not hooked.
const Hook* find_hook(std::string_view exported_name);

// A function that records, and forwards to exactly this definition.
void* wrap(const Hook& hook, void* definition);

// Whether the thread is in a call that a hook of this family is handling.
bool is_inside(Family family);

}  // namespace whyoom::cuda
