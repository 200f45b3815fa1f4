#include "report/fit/world.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <span>

#include "report/base/error.h"

namespace whyoom::report::fit {
namespace {

using Names = std::span<const std::string_view>;
using Words = std::vector<std::string>;

constexpr std::string_view kOnEachNode[] = {"--nproc-per-node", "--nproc_per_node", "--nproc",
                                            "--num_gpus"};
constexpr std::string_view kInAll[] = {"--num_processes", "--num-processes", "-np"};
constexpr std::string_view kOfAnEngine[] = {"--tensor-parallel-size", "--tensor_parallel_size",
                                            "-tp", "--tp-size", "--tp"};
constexpr std::string_view kNodes[] = {"--nnodes", "--num_machines", "--num-machines",
                                       "--num_nodes"};

// Gives the number after the first of these options, or zero. It may be inside a shell's command.
// Puts `replacement` in its place, unless that is zero.
int number_after(Names options, std::span<std::string> command, int replacement = 0) {
  for (size_t place = 0; place < command.size(); ++place) {
    for (const std::string_view option : options) {
      const size_t at = command[place].find(option);
      if (at == std::string::npos || (at != 0 && command[place][at - 1] != ' ')) continue;
      size_t start = at + option.size();
      const bool is_apart = start == command[place].size() && place + 1 < command.size();
      if (!is_apart && command[place][start] != '=' && command[place][start] != ' ') continue;
      std::string& word = command[is_apart ? place + 1 : place];
      start = is_apart ? 0 : start + 1;
      int number = 0;
      const char* end = std::from_chars(&word[start], word.data() + word.size(), number).ptr;
      if (number <= 0) continue;
      if (replacement != 0) word.replace(start, end - &word[start], std::to_string(replacement));
      return number;
    }
  }
  return 0;
}

// A script has options of its own, such as a graph's --num_nodes.
std::span<std::string> before_the_script(Words& command) {
  return {command.begin(), std::ranges::find_if(command, [](const std::string& word) {
            return word.ends_with(".py") && word.find(' ') == std::string::npos;
          })};
}

}  // namespace

int World::cards() const {
  return real == 0 ? devices : launched != 0 ? real : std::min(devices, kMostCards);
}

Words World::command_for(Words command) const {
  if (real == 0) return command;
  if (number_after(kOnEachNode, command, real) != 0 || number_after(kInAll, command, real) != 0) {
    number_after(kNodes, before_the_script(command), 1);
  } else if (std::filesystem::path(command[0]).filename().string().starts_with("python") &&
             std::ranges::count(command, "torch.distributed.run") == 0) {
    command.insert(command.begin() + 1, {"-m", "torch.distributed.run", "--standalone",
                                         "--nproc-per-node=" + std::to_string(real)});
  }
  return command;
}

World world_of(const Options& options) {
  constexpr int64_t kMost = 1 << 16;
  Words command = options.command;
  const int nodes = std::max(number_after(kNodes, before_the_script(command)), 1);
  const int64_t each = number_after(kOnEachNode, command);
  World world;
  world.launched =
      each != 0 ? static_cast<int>(std::min(each * nodes, kMost)) : number_after(kInAll, command);
  world.devices = options.devices.value_or(world.launched);
  if (world.devices == 0) world.devices = std::min(number_after(kOfAnEngine, command), kMostCards);
  world.real =
      options.real_ranks.value_or(world.devices > kMostCards || (nodes > 1 && each != 0) ? 2 : 0);
  if (options.real_ranks && world.devices == 0)
    throw UserError(
        "--real-ranks needs --devices, or a launcher's option that says how many there are");
  world.real = std::min(world.real, world.devices);
  if (world.real != 0 && number_after(std::span(kInAll).last(1), command) != 0)
    throw UserError("MPI needs all its ranks, and at most 16 can run. Start the job with torchrun");
  return world;
}

}  // namespace whyoom::report::fit
