// cuDNN's graph API. A descriptor is a bag of attributes. The heuristics offer two engines for any
// graph: a preferred one with a workspace, and one without, to which a caller short of memory
// falls back.
#include <cudnn.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <optional>
#include <vector>

namespace {

constexpr int64_t kEngines = 2;
constexpr int64_t kLargestWorkspace = int64_t{256} << 20;

struct Attribute {
  int64_t count = 0;
  std::vector<char> bytes;
};

struct Descriptor {
  std::map<cudnnBackendAttributeName_t, Attribute> attributes;
  // Both pass from a descriptor to any that is given it, and so reach the execution plan.
  int64_t largest_tensor = 0;  // in elements
  int64_t engine = 0;
};

size_t element_size(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR:
      return 1;
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
      return 8;
    default:
      return 4;
  }
}

Descriptor& unwrap(cudnnBackendDescriptor_t handle) {
  return *reinterpret_cast<Descriptor*>(handle);
}

void inherit(Descriptor& to, const Descriptor& from) {
  to.largest_tensor = std::max(to.largest_tensor, from.largest_tensor);
  to.engine = std::max(to.engine, from.engine);
}

// A byte for every four elements of the largest tensor. See docs/internals/benchmarks.md.
int64_t workspace_bytes(const Descriptor& plan) {
  return plan.engine == 0 ? std::min(plan.largest_tensor / 4, kLargestWorkspace) : 0;
}

// Fills the caller's descriptors, and returns how many the attribute has.
int64_t get_descriptors(const Descriptor& from, cudnnBackendAttributeName_t name, int64_t wanted,
                        cudnnBackendDescriptor_t* out) {
  const bool engines = name == CUDNN_ATTR_ENGINEHEUR_RESULTS;
  const bool single =
      name == CUDNN_ATTR_ENGINECFG_ENGINE || name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG;
  const int64_t count = engines ? kEngines : single ? 1 : 0;
  if (wanted == 0) return count;
  for (int64_t i = 0; i < std::min(wanted, count); ++i) {
    inherit(unwrap(out[i]), from);
    if (engines) unwrap(out[i]).engine = i;
  }
  return std::min(wanted, count);
}

std::optional<int64_t> computed_number(const Descriptor& from, cudnnBackendAttributeName_t name) {
  switch (name) {
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
    case CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE:
      return workspace_bytes(from);
    case CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT:
      return kEngines;
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
      return from.engine;
    default:
      return std::nullopt;
  }
}

}  // namespace

extern "C" {

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t /*type*/,
                                           cudnnBackendDescriptor_t* handle) {
  *handle = reinterpret_cast<cudnnBackendDescriptor_t>(new Descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  delete reinterpret_cast<Descriptor*>(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  Descriptor& descriptor = unwrap(handle);
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const auto* parts = static_cast<const cudnnBackendDescriptor_t*>(values);
    for (int64_t i = 0; i < count; ++i) {
      if (parts[i] != nullptr) inherit(descriptor, unwrap(parts[i]));
    }
    return CUDNN_STATUS_SUCCESS;
  }
  const auto* bytes = static_cast<const char*>(values);
  descriptor.attributes[name] = {count, {bytes, bytes + count * element_size(type)}};
  const auto* numbers = static_cast<const int64_t*>(values);
  if (name == CUDNN_ATTR_TENSOR_DIMENSIONS) {
    descriptor.largest_tensor =
        std::accumulate(numbers, numbers + count, int64_t{1}, std::multiplies<>());
  }
  if (name == CUDNN_ATTR_ENGINE_GLOBAL_INDEX) descriptor.engine = *numbers;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t wanted,
                                       int64_t* count, void* values) {
  const Descriptor& descriptor = unwrap(handle);
  if (values == nullptr) wanted = 0;
  int64_t found = 0;
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    found =
        get_descriptors(descriptor, name, wanted, static_cast<cudnnBackendDescriptor_t*>(values));
  } else if (name == CUDNN_ATTR_ENGINECFG_SHARED_MEMORY_USED) {
    found = 1;
    if (wanted > 0) *static_cast<int32_t*>(values) = 0;
  } else if (const auto number = computed_number(descriptor, name)) {
    found = 1;
    if (wanted > 0) *static_cast<int64_t*>(values) = *number;
  } else if (const auto set = descriptor.attributes.find(name);
             set != descriptor.attributes.end()) {
    found = set->second.count;
    const size_t bytes = std::min(wanted * element_size(type), set->second.bytes.size());
    if (bytes > 0) std::memcpy(values, set->second.bytes.data(), bytes);
  }
  if (count != nullptr) *count = found;
  return CUDNN_STATUS_SUCCESS;
}

}  // extern "C"
