// What differs between the CUDA 10 to 13 runtimes. Compiled once for each.
#include <cstddef>
#include <cstring>

#include "sim/runtime/driver_link.h"
#include "sim/runtime/legacy_properties.h"

namespace {

constexpr int kMajor = SIM_RUNTIME_MAJOR;
constexpr size_t kPropertiesSize = kMajor == 10   ? SIM_CUDA10_PROPERTIES_SIZE
                                   : kMajor == 11 ? SIM_CUDA11_PROPERTIES_SIZE
                                   : kMajor == 12 ? SIM_CUDA12_PROPERTIES_SIZE
                                                  : sizeof(cudaDeviceProp);

struct Property {
  size_t offset;
  CUdevice_attribute attribute;
};

#define SIM_ROW(field, legacy_offset, attribute)                    \
  {kMajor < 13 ? (legacy_offset) : offsetof(cudaDeviceProp, field), \
   CU_DEVICE_ATTRIBUTE_##attribute},
constexpr Property kProperties[] = {SIM_PROPERTIES(SIM_ROW)};

}  // namespace

int whyoom::sim::runtime_version() {
  constexpr int kNewestMinor[] = {2, 8, 9, 2};
  return kMajor * 1000 + kNewestMinor[kMajor - 10] * 10;
}

const char* whyoom::sim::runtime_name() { return SIM_RUNTIME_FILE; }

extern "C" {

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  std::memset(properties, 0, kPropertiesSize);
  // The fields up to totalGlobalMem never moved.
  if (const CUresult error = DRIVER(cuDeviceTotalMem)(&properties->totalGlobalMem, device)) {
    return whyoom::sim::result(error);
  }
  DRIVER(cuDeviceGetName)(properties->name, sizeof properties->name, device);
  DRIVER(cuDeviceGetUuid)(&properties->uuid, device);
  for (auto [offset, attribute] : kProperties) {
    // CUDA 11 put one field before this, in the place of later padding, and added others at the
    // end.
    if (kMajor == 10 && attribute == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)
      offset -= sizeof(int);
    if (offset >= kPropertiesSize) continue;
    int value = 0;  // also fills a zeroed size_t, on a little-endian machine
    DRIVER(cuDeviceGetAttribute)(&value, attribute, device);
    std::memcpy(reinterpret_cast<char*>(properties) + offset, &value, sizeof value);
  }
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties_v2(cudaDeviceProp* properties, int device) {
  return cudaGetDeviceProperties(properties, device);
}

}  // extern "C"
