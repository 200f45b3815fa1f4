// What we do before and after a CUDA call, whether a hook or CUPTI told us of it.
#pragma once

#include <optional>
#include <string_view>

#include "journal/format.h"
#include "preload/hooks/call.h"

namespace whyoom::cuda {

// The driver and the runtime agree on these.
constexpr int kSuccess = 0;
constexpr int kOutOfMemory = 2;

struct Event {
  std::string_view function;
  const WideCall::Words& words;
  const void* caller;  // null in a callback
  int status = kSuccess;
  std::optional<journal::Slot> freed{};  // by `before`, and to be put back if the call fails
  bool is_pools = false;                 // the memory that is unmapped, as `before` found

  template <typename T>
  T& at(size_t index) const {
    return *reinterpret_cast<T*>(words[index]);
  }
  int integer(size_t index) const { return static_cast<int>(words[index]); }
};

// A call passes several hooks, as from the runtime to the driver. In each family, only the
// outermost is handled.
enum class Family : uint8_t {
  kMemory,
  kContext,
  kStatus,  // only its result matters
  kOther,   // no CUDA status, or one that says nothing about the GPU
};

struct Handler {
  Family family;
  void (*after)(Event&);
  void (*before)(Event&) = nullptr;
};

// plain.cpp
extern const Handler kAllocate, kFree, kAllocatePitched, kAllocateManaged, kAllocatePinned,
    kRegister;
// arrays.cpp
extern const Handler kCreateArray, kCreateArray3d, kCreateMipmap;
// imports.cpp
extern const Handler kOpenShared, kCloseShared, kImportPointer, kMapExternal;
// stream_ordered.cpp
extern const Handler kAllocateAsync, kAllocateFromPool, kAskForFree, kCreatePool, kDestroyPool,
    kMayShrinkPools;
// graphs.cpp
extern const Handler kAddAllocationNode, kAddNode, kAddNodeWithEdges, kRunGraph, kTrimGraphs;
// virtual_memory.cpp
extern const Handler kCreateVirtual, kImportVirtual, kRetainVirtual, kReleaseVirtual, kMapVirtual,
    kUnmapVirtual, kFreeAddresses;
// contexts.cpp
extern const Handler kInitialize, kRetainPrimary, kReleasePrimary, kResetPrimary, kCreateContext2,
    kCreateContext3, kCreateContext4, kDestroyContext, kGiveWay;
// faults.cpp
extern const Handler kWatch;

// For a block that dies with its context. `key` is read only if the call succeeded.
void allocated_or_refused(const Event& event, const uint64_t* key, uint64_t bytes,
                          journal::Memory memory);
void context_ended(const void* context);
// Reads the sizes of the stream-ordered pools again.
void refresh_pools();
// Records the first error that only a fault of the device gives.
void note_if_fault(const Event& event);

}  // namespace whyoom::cuda
