// Stands in for CUDA's header, so that a C++ compiler builds kernels/ unchanged and the CPU runs it.
// Each CUDA thread is a fibre: see scheduler.cpp.
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <functional>
#include <tuple>

#define __global__
#define __device__
#define __host__
#define __launch_bounds__(...)
#define __shared__ thread_local  // static storage that may also be declared extern

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
struct float3 {
  float x, y, z;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
extern dim3 threadIdx, blockIdx;

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorInsufficientDriver = 35,
  cudaErrorStreamCaptureInvalidated = 901,
};
struct cudaFuncAttributes {};
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal = 1 };
using cudaStream_t = struct Stream*;
using cudaGraph_t = struct Graph*;
using cudaGraphExec_t = struct Graph*;
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

namespace emulation {

cudaError_t launch(const cudaLaunchConfig_t& config, std::function<void()> thread);
void block_barrier(const char* file, int line);
void warp_barrier(const char* file, int line);
const uint64_t* exchange(uint64_t bits);  // waits for the whole warp, and returns what each lane gave

template <typename To, typename From>
To bit_cast(From from) {
  To to = {};
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

template <typename T>
T from_lane(T value, unsigned lane) {
  return bit_cast<T>(exchange(bit_cast<uint64_t>(value))[lane]);
}

inline unsigned lane() { return threadIdx.x % 32; }

}  // namespace emulation

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...), Arguments... given) {
  return emulation::launch(*config, [kernel, all = std::tuple<Parameters...>(given...)] { std::apply(kernel, all); });
}
template <typename Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, Kernel) {
  return getenv("EMULATED_OLD_DRIVER") ? cudaErrorInsufficientDriver : cudaSuccess;
}
cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode);
cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t*);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t*, cudaGraph_t, unsigned long long);
cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t);
cudaError_t cudaGraphDestroy(cudaGraph_t);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t);
const char* cudaGetErrorString(cudaError_t);

#define __syncthreads() emulation::block_barrier(__FILE__, __LINE__)
#define __syncwarp() emulation::warp_barrier(__FILE__, __LINE__)

template <typename T>
T __shfl_sync(unsigned, T value, int lane) {
  return emulation::from_lane(value, lane);
}
template <typename T>
T __shfl_xor_sync(unsigned, T value, int step) {
  return emulation::from_lane(value, emulation::lane() ^ step);
}
template <typename T>
T __shfl_up_sync(unsigned, T value, unsigned step) {
  return emulation::from_lane(value, emulation::lane() - (emulation::lane() >= step ? step : 0));
}
inline unsigned __ballot_sync(unsigned, bool vote) {
  const uint64_t* votes = emulation::exchange(vote);
  unsigned lanes = 0;
  for (int lane = 0; lane < 32; ++lane) lanes |= votes[lane] << lane;
  return lanes;
}
inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) != 0; }
inline unsigned __reduce_max_sync(unsigned, unsigned value) {
  const uint64_t* values = emulation::exchange(value);
  for (int lane = 0; lane < 32; ++lane) value = values[lane] > value ? values[lane] : value;
  return value;
}

template <typename T>
T atomicAdd(T* address, T value) {
  return (*address += value) - value;
}
template <typename T>
void atomicMax(T* address, T value) {
  if (value > *address) *address = value;
}

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline unsigned __float_as_uint(float value) { return emulation::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return emulation::bit_cast<float>(bits); }
