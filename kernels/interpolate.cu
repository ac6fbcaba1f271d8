// Carries features from coarse points to fine ones, as a weighted sum of three rows.
#include "features.cuh"

namespace pp::interpolate {

constexpr int kThreads = 256;

// A thread owns a pack of channels of one fine point.
template <typename P>
__global__ void __launch_bounds__(kThreads)
    blend_rows(const P* __restrict__ features, const int* __restrict__ indices, const float* __restrict__ weights,
               P* __restrict__ blended, int n, int m, int packs) {
  const unsigned item = blockIdx.x * kThreads + threadIdx.x;
  if (item / packs >= static_cast<unsigned>(n)) return;
  const size_t cloud = blockIdx.y, point = cloud * n + item / packs;
  const int pack = item % packs;

  float sums[P::kSize] = {};
#pragma unroll
  for (int j = 0; j < 3; ++j) {
    const P row = features[(cloud * m + confined(indices[3 * point + j], m)) * packs + pack];
    const float weight = weights[3 * point + j];
#pragma unroll
    for (int c = 0; c < P::kSize; ++c) sums[c] += weight * row[c];
  }
  P result;
#pragma unroll
  for (int c = 0; c < P::kSize; ++c) result.set(c, sums[c]);
  blended[point * packs + pack] = result;
}

}  // namespace pp::interpolate

int pp_interpolate(const void* features, const int* indices, const float* weights, void* blended, int batch, int n,
                   int m, int channels, int half, void* stream) {
  using namespace pp;
  using namespace pp::interpolate;
  if (static_cast<long long>(n) * channels > INT32_MAX) return cudaErrorInvalidValue;
  return with_pack(half, channels, {features, blended}, [&](auto pack) {
    using P = decltype(pack);
    const int packs = channels / P::kSize;
    return launch(blend_rows<P>, dim3(blocks_for(n * packs, kThreads), batch), kThreads, 0, stream,
                  static_cast<const P*>(features), indices, weights, static_cast<P*>(blended), n, m, packs);
  });
}
