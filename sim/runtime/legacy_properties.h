// Where cudaDeviceProp kept its fields in CUDA 11 and 12. CUDA 13 removed some and so moved the
// rest. The tests compile these offsets against the older headers.
#pragma once

// X(field, offset in CUDA 11 and 12, driver attribute)
#define SIM_PROPERTIES(X)                                                  \
  X(sharedMemPerBlock, 296, MAX_SHARED_MEMORY_PER_BLOCK)                   \
  X(regsPerBlock, 304, MAX_REGISTERS_PER_BLOCK)                            \
  X(warpSize, 308, WARP_SIZE)                                              \
  X(maxThreadsPerBlock, 320, MAX_THREADS_PER_BLOCK)                        \
  X(maxThreadsDim[0], 324, MAX_BLOCK_DIM_X)                                \
  X(maxThreadsDim[1], 328, MAX_BLOCK_DIM_Y)                                \
  X(maxThreadsDim[2], 332, MAX_BLOCK_DIM_Z)                                \
  X(maxGridSize[0], 336, MAX_GRID_DIM_X)                                   \
  X(maxGridSize[1], 340, MAX_GRID_DIM_Y)                                   \
  X(maxGridSize[2], 344, MAX_GRID_DIM_Z)                                   \
  X(totalConstMem, 352, TOTAL_CONSTANT_MEMORY)                             \
  X(major, 360, COMPUTE_CAPABILITY_MAJOR)                                  \
  X(minor, 364, COMPUTE_CAPABILITY_MINOR)                                  \
  X(multiProcessorCount, 388, MULTIPROCESSOR_COUNT)                        \
  X(unifiedAddressing, 604, UNIFIED_ADDRESSING)                            \
  X(memoryBusWidth, 612, GLOBAL_MEMORY_BUS_WIDTH)                          \
  X(l2CacheSize, 616, L2_CACHE_SIZE)                                       \
  X(maxThreadsPerMultiProcessor, 624, MAX_THREADS_PER_MULTIPROCESSOR)      \
  X(sharedMemPerMultiprocessor, 640, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) \
  X(regsPerMultiprocessor, 648, MAX_REGISTERS_PER_MULTIPROCESSOR)          \
  X(sharedMemPerBlockOptin, 696, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)        \
  X(maxBlocksPerMultiProcessor, 712, MAX_BLOCKS_PER_MULTIPROCESSOR)

#define SIM_CUDA10_PROPERTIES_SIZE 712
#define SIM_CUDA11_PROPERTIES_SIZE 728
#define SIM_CUDA12_PROPERTIES_SIZE 1032
