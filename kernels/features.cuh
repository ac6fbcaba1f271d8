// Feature rows: stored as FP32 or FP16, moved 16 bytes at a time where the layout allows, computed on in FP32.
#pragma once

#include <cuda_fp16.h>
#include <stdint.h>

#include <initializer_list>

#include "common.cuh"

namespace pp {

__device__ inline float widen(float value) { return value; }
__device__ inline float widen(__half value) { return __half2float(value); }
__device__ inline void narrow(float value, float& stored) { stored = value; }
__device__ inline void narrow(float value, __half& stored) { stored = __float2half_rn(value); }

// Neighbouring channels that one thread loads or stores at once.
template <typename T, int Size>
struct alignas(sizeof(T) * Size < 16 ? sizeof(T) * Size : 16) Pack {
  static constexpr int kSize = Size;
  T values[Size];

  __device__ float operator[](int channel) const { return widen(values[channel]); }
  __device__ void set(int channel, float value) { narrow(value, values[channel]); }
};

// The same channels of an FP32 weight or bias.
template <typename P>
using FloatPack = Pack<float, P::kSize>;

// Calls `run` with a value of the widest Pack that the channel count and the arrays' addresses allow.
template <typename Run>
int with_pack(bool half, int channels, std::initializer_list<const void*> arrays, Run run) {
  bool wide = channels % (half ? 8 : 4) == 0;
  for (const void* array : arrays) wide = wide && reinterpret_cast<uintptr_t>(array) % 16 == 0;
  if (half) return wide ? run(Pack<__half, 8>{}) : run(Pack<__half, 1>{});
  return wide ? run(Pack<float, 4>{}) : run(Pack<float, 1>{});
}

}  // namespace pp
