// Stands in for CUDA's header: IEEE half precision in software.
#pragma once

#include "cuda_runtime.h"

struct __half {
  uint16_t bits;
};

// A half's bits, moved into a float's fields, are its value times 2^-112. That holds for subnormals too.
inline float __half2float(__half value) {
  const unsigned size = value.bits & 0x7fff;
  const float result = size >= 0x7c00 ? (size == 0x7c00 ? INFINITY : NAN) : __uint_as_float(size << 13) * 0x1p112f;
  return value.bits & 0x8000 ? -result : result;
}

inline __half __float2half_rn(float value) {
  const unsigned sign = __float_as_uint(value) >> 16 & 0x8000, size = __float_as_uint(fabsf(value));
  unsigned bits = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  if (fabsf(value) < 0x1p-14f) bits = lrintf(fabsf(value) * 0x1p24f);
  if (!(fabsf(value) < 65520.f)) bits = isnan(value) ? 0x7fff : 0x7c00;
  return {static_cast<uint16_t>(sign | bits)};
}
