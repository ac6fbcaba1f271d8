// What every operator needs: launching, exact distances, and reductions over a warp.
#pragma once

#include <cuda_runtime.h>
#include <math.h>

#include "point_perception.h"

namespace pp {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

__host__ __device__ constexpr size_t blocks_for(size_t items, size_t per_block) {
  return (items + per_block - 1) / per_block;
}

template <typename... Parameters, typename... Arguments>
int launch(void (*kernel)(Parameters...), dim3 blocks, int threads, size_t shared_bytes, void* stream,
           Arguments... arguments) {
  if (blocks.x == 0 || blocks.y == 0 || blocks.z == 0) return cudaSuccess;
  cudaLaunchConfig_t config = {};
  config.gridDim = blocks;
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = static_cast<cudaStream_t>(stream);
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

__device__ inline int lane_index() { return threadIdx.x % kWarp; }
__device__ inline int warp_index() { return threadIdx.x / kWarp; }

__device__ inline float3 load_point(const float* xyz, size_t index) {
  return {xyz[3 * index], xyz[3 * index + 1], xyz[3 * index + 2]};
}

// TensorRT may time a layer on arbitrary data, so an index that is an input must not be trusted with an address.
__device__ inline int confined(int index, int size) { return min(max(index, 0), size - 1); }

// Rounds after every step, as the CPU does. A fused multiply-add would break ties differently.
__device__ inline float squared_length(float x, float y, float z) {
  return __fadd_rn(__fadd_rn(__fmul_rn(x, x), __fmul_rn(y, y)), __fmul_rn(z, z));
}

template <typename A, typename B>
__device__ inline float squared_distance(const A& a, const B& b) {
  return squared_length(a.x - b.x, a.y - b.y, a.z - b.z);
}

template <typename T, typename Combine>
__device__ inline T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int step = kWarp / 2; step > 0; step /= 2) value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

__device__ inline float warp_min(float value) {
  return warp_reduce(value, [](float a, float b) { return fminf(a, b); });
}

__device__ inline float warp_max(float value) {
  return warp_reduce(value, [](float a, float b) { return fmaxf(a, b); });
}

__device__ inline unsigned warp_max(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  return warp_reduce(value, [](unsigned a, unsigned b) { return a > b ? a : b; });
#endif
}

}  // namespace pp
