// NVIDIA's management library, if the machine has it. Its header is in none of the packages that
// the build uses, so the declarations follow its reference manual.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace whyoom::report {

class Nvml {
 public:
  struct User {
    int pid;
    std::optional<uint64_t> bytes;
  };
  struct Card {
    std::optional<uint64_t> capacity;  // without what the driver reserves, where it says
    std::optional<uint64_t> free;
    std::optional<std::vector<User>> users;
  };

  Nvml();
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  // Empty if it works.
  const std::string& problem() const { return problem_; }
  std::string driver_version() const;

  // By the 32 hexadecimal digits and 4 hyphens of a card's or a MIG instance's UUID.
  std::optional<Card> card(const std::string& uuid) const;
  // The name and the capacity of a card, by its number.
  std::optional<std::pair<std::string, uint64_t>> model(unsigned index) const;

 private:
  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const;
  bool add_users(const char* list, void* device, std::vector<User>& users) const;

  void* library_;
  std::string problem_;
};

}  // namespace whyoom::report
