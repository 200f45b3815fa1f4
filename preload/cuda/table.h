// The CUDA functions that we hook.
//
// X(exported name, handler, name in cuGetProcAddress, first CUDA version that gets it by that name,
//   arguments for CUPTI)
//
// The last column gives the widths of the arguments that the handler reads, `w` for a word and `i`
// for an int. A function with none gets no callback. A _ptsz twin is looked up under the name of
// the plain function. What has no runtime row here is seen when the runtime calls the driver.
#pragma once

// clang-format off
#define WHYOOM_CUDA_HOOKS(X)                                                                       \
  X(cudaMalloc, kAllocate, "", 0, "")                                                              \
  X(cudaFree, kFree, "", 0, "")                                                                    \
  X(cuMemAlloc_v2, kAllocate, "cuMemAlloc", 3020, "ww")                                            \
  X(cuMemFree_v2, kFree, "cuMemFree", 3020, "w")                                                   \
  X(cudaMallocPitch, kAllocatePitched, "", 0, "")                                                  \
  X(cuMemAllocPitch_v2, kAllocatePitched, "cuMemAllocPitch", 3020, "wwww")                         \
  X(cudaMallocManaged, kAllocateManaged, "", 0, "")                                                \
  X(cuMemAllocManaged, kAllocateManaged, "cuMemAllocManaged", 0, "ww")                             \
                                                                                                   \
  X(cuArrayCreate_v2, kCreateArray, "cuArrayCreate", 3020, "ww")                                   \
  X(cuArray3DCreate_v2, kCreateArray3d, "cuArray3DCreate", 3020, "ww")                             \
  X(cuMipmappedArrayCreate, kCreateMipmap, "cuMipmappedArrayCreate", 0, "wwi")                     \
  X(cuArrayDestroy, kFree, "cuArrayDestroy", 0, "w")                                               \
  X(cuMipmappedArrayDestroy, kFree, "cuMipmappedArrayDestroy", 0, "w")                             \
                                                                                                   \
  X(cudaMallocHost, kAllocatePinned, "", 0, "")                                                    \
  X(cudaHostAlloc, kAllocatePinned, "", 0, "")                                                     \
  X(cudaFreeHost, kFree, "", 0, "")                                                                \
  X(cuMemAllocHost_v2, kAllocatePinned, "cuMemAllocHost", 3020, "ww")                              \
  X(cuMemHostAlloc, kAllocatePinned, "cuMemHostAlloc", 0, "ww")                                    \
  X(cuMemFreeHost, kFree, "cuMemFreeHost", 0, "w")                                                 \
  X(cuMemHostRegister, kRegister, "cuMemHostRegister", 0, "ww")                                    \
  X(cuMemHostRegister_v2, kRegister, "cuMemHostRegister", 6050, "ww")                              \
  X(cuMemHostUnregister, kFree, "cuMemHostUnregister", 0, "w")                                     \
                                                                                                   \
  X(cuIpcOpenMemHandle, kOpenShared, "cuIpcOpenMemHandle", 0, "w")                                 \
  X(cuIpcOpenMemHandle_v2, kOpenShared, "cuIpcOpenMemHandle", 11000, "w")                          \
  X(cuIpcCloseMemHandle, kCloseShared, "cuIpcCloseMemHandle", 0, "w")                              \
  X(cuMemPoolImportPointer, kImportPointer, "cuMemPoolImportPointer", 0, "w")                      \
  X(cuExternalMemoryGetMappedBuffer, kMapExternal, "cuExternalMemoryGetMappedBuffer", 0, "www")    \
                                                                                                   \
  X(cudaMallocAsync, kAllocateAsync, "", 0, "")                                                    \
  X(cudaMallocAsync_ptsz, kAllocateAsync, "", 0, "")                                               \
  X(cudaMallocFromPoolAsync, kAllocateFromPool, "", 0, "")                                         \
  X(cudaMallocFromPoolAsync_ptsz, kAllocateFromPool, "", 0, "")                                    \
  X(cudaFreeAsync, kFree, "", 0, "")                                                               \
  X(cudaFreeAsync_ptsz, kFree, "", 0, "")                                                          \
  X(cudaMemGetInfo, kAskForFree, "", 0, "")                                                        \
  X(cuMemAllocAsync, kAllocateAsync, "cuMemAllocAsync", 0, "www")                                  \
  X(cuMemAllocAsync_ptsz, kAllocateAsync, "", 0, "www")                                            \
  X(cuMemAllocFromPoolAsync, kAllocateFromPool, "cuMemAllocFromPoolAsync", 0, "wwww")              \
  X(cuMemAllocFromPoolAsync_ptsz, kAllocateFromPool, "", 0, "wwww")                                \
  X(cuMemFreeAsync, kFree, "cuMemFreeAsync", 0, "w")                                               \
  X(cuMemFreeAsync_ptsz, kFree, "", 0, "w")                                                        \
  X(cuMemPoolCreate, kCreatePool, "cuMemPoolCreate", 0, "ww")                                      \
  X(cuMemPoolDestroy, kDestroyPool, "cuMemPoolDestroy", 0, "w")                                    \
  X(cuMemPoolTrimTo, kMayShrinkPools, "cuMemPoolTrimTo", 0, "")                                    \
                                                                                                   \
  X(cuGraphAddMemAllocNode, kAddAllocationNode, "cuGraphAddMemAllocNode", 0, "w")                  \
  X(cuGraphAddNode, kAddNode, "cuGraphAddNode", 0, "wwwww")                                        \
  X(cuGraphAddNode_v2, kAddNodeWithEdges, "cuGraphAddNode", 12030, "wwwwww")                       \
  X(cuGraphLaunch, kRunGraph, "cuGraphLaunch", 0, "")                                              \
  X(cuGraphLaunch_ptsz, kRunGraph, "", 0, "")                                                      \
  X(cuGraphUpload, kRunGraph, "cuGraphUpload", 0, "")                                              \
  X(cuGraphUpload_ptsz, kRunGraph, "", 0, "")                                                      \
  X(cuDeviceGraphMemTrim, kTrimGraphs, "cuDeviceGraphMemTrim", 0, "")                              \
                                                                                                   \
  X(cuMemCreate, kCreateVirtual, "cuMemCreate", 0, "www")                                          \
  X(cuMemImportFromShareableHandle, kImportVirtual, "cuMemImportFromShareableHandle", 0, "w")      \
  X(cuMemRetainAllocationHandle, kRetainVirtual, "cuMemRetainAllocationHandle", 0, "w")            \
  X(cuMemRelease, kReleaseVirtual, "cuMemRelease", 0, "w")                                         \
  X(cuMemMap, kMapVirtual, "cuMemMap", 0, "wwww")                                                  \
  X(cuMemAddressFree, kFreeAddresses, "cuMemAddressFree", 0, "ww") \
  X(cuMemUnmap, kUnmapVirtual, "cuMemUnmap", 0, "ww")                                              \
                                                                                                   \
  X(cuInit, kInitialize, "cuInit", 0, "")                                                          \
  X(cuDevicePrimaryCtxRetain, kRetainPrimary, "cuDevicePrimaryCtxRetain", 0, "wi")                 \
  X(cuDevicePrimaryCtxRelease, kReleasePrimary, "cuDevicePrimaryCtxRelease", 0, "")                \
  X(cuDevicePrimaryCtxRelease_v2, kReleasePrimary, "cuDevicePrimaryCtxRelease", 11000, "")         \
  X(cuDevicePrimaryCtxReset, kResetPrimary, "cuDevicePrimaryCtxReset", 0, "")                      \
  X(cuDevicePrimaryCtxReset_v2, kResetPrimary, "cuDevicePrimaryCtxReset", 11000, "")               \
  X(cuCtxCreate_v2, kCreateContext2, "cuCtxCreate", 3020, "wii")                                   \
  X(cuCtxCreate_v3, kCreateContext3, "cuCtxCreate", 11040, "wwiii")                                \
  X(cuCtxCreate_v4, kCreateContext4, "cuCtxCreate", 12050, "wwii")                                 \
  X(cuCtxDestroy, kDestroyContext, "cuCtxDestroy", 0, "")                                          \
  X(cuCtxDestroy_v2, kDestroyContext, "cuCtxDestroy", 4000, "")                                    \
                                                                                                   \
  X(cuCtxSynchronize, kMayShrinkPools, "cuCtxSynchronize", 0, "")                                  \
  X(cuCtxSynchronize_v2, kMayShrinkPools, "", 0, "")                                               \
  X(cuStreamSynchronize, kMayShrinkPools, "cuStreamSynchronize", 0, "")                            \
  X(cuStreamSynchronize_ptsz, kMayShrinkPools, "", 0, "")                                          \
  X(cuEventSynchronize, kMayShrinkPools, "cuEventSynchronize", 0, "")                              \
  X(cuEventQuery, kWatch, "cuEventQuery", 0, "")                                                   \
  X(cuStreamQuery, kWatch, "cuStreamQuery", 0, "")                                                 \
  X(cuMemcpy, kWatch, "cuMemcpy", 0, "")                                                           \
  X(cuMemcpyAsync, kWatch, "cuMemcpyAsync", 0, "")                                                 \
  X(cuMemcpyDtoH_v2, kWatch, "cuMemcpyDtoH", 3020, "")                                             \
  X(cuMemcpyDtoHAsync_v2, kWatch, "cuMemcpyDtoHAsync", 3020, "")                                   \
  X(cuMemcpyHtoD_v2, kWatch, "cuMemcpyHtoD", 3020, "")                                             \
  X(cuMemcpyHtoDAsync_v2, kWatch, "cuMemcpyHtoDAsync", 3020, "")                                   \
  X(cuLaunchKernel, kWatch, "cuLaunchKernel", 0, "")                                               \
  X(cuLaunchKernelEx, kWatch, "cuLaunchKernelEx", 0, "")                                           \
  X(cuModuleLoadData, kWatch, "cuModuleLoadData", 0, "")                                           \
  X(cuModuleLoadDataEx, kWatch, "cuModuleLoadDataEx", 0, "")                                       \
  X(cuModuleLoadFatBinary, kWatch, "cuModuleLoadFatBinary", 0, "")                                 \
  X(cuModuleGetFunction, kWatch, "cuModuleGetFunction", 0, "")                                     \
  X(cuLibraryGetModule, kWatch, "cuLibraryGetModule", 0, "")                                       \
  X(cuKernelGetFunction, kWatch, "cuKernelGetFunction", 0, "")                                     \
  X(cuStreamCreate, kWatch, "cuStreamCreate", 0, "")                                               \
  X(cuStreamCreateWithPriority, kWatch, "cuStreamCreateWithPriority", 0, "")                       \
  X(cuGraphInstantiateWithFlags, kWatch, "cuGraphInstantiateWithFlags", 0, "")                     \
  X(cuCtxSetLimit, kWatch, "cuCtxSetLimit", 0, "")                                                 \
                                                                                                   \
  X(cuptiSubscribe, kGiveWay, "", 0, "")                                                           \
  X(cuptiSubscribe_v2, kGiveWay, "", 0, "")                                                        \
  X(cuptiActivityRegisterCallbacks, kGiveWay, "", 0, "")                                           \
  X(cuptiActivityRegisterCallbacks_v2, kGiveWay, "", 0, "")                                        \
  X(cuptiActivityEnable, kGiveWay, "", 0, "") \
  X(cuptiActivitySetAttribute, kGiveWay, "", 0, "") \
  X(cuptiFinalize, kGiveWay, "", 0, "")                                                            \
                                                                                                   \
  X(cuGetProcAddress, kLookUpByVersion, "cuGetProcAddress", 0, "")                                 \
  X(cuGetProcAddress_v2, kLookUpByVersion, "cuGetProcAddress", 12000, "")                          \
  X(cudaGetDriverEntryPoint, kLookUpNewest, "", 0, "")                                             \
  X(cudaGetDriverEntryPoint_ptsz, kLookUpNewest, "", 0, "")                                        \
  X(cudaGetDriverEntryPointByVersion, kLookUpByVersion, "", 0, "")                                 \
  X(cudaGetDriverEntryPointByVersion_ptsz, kLookUpByVersion, "", 0, "")
// clang-format on
