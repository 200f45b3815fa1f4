// What is said of workers that were started without the library.
#pragma once

namespace whyoom::journal {

// In `whyoom run`'s manifest, among the paths of recordings.
constexpr char kUnrecordedEntry[] = "unrecorded";

// The library's path follows.
constexpr const char* kUnrecordedWarning =
    "a launcher overwrote LD_PRELOAD, so its workers were not recorded. Where that is set, as in "
    "Ray's runtime_env, begin it with this and a colon: ";

}  // namespace whyoom::journal
