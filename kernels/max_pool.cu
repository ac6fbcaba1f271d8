// Pooling, fused with the last bias and ReLU, which then run once per group: relu(max over k + bias).
#include "features.cuh"

namespace pp::max_pool {

constexpr int kThreads = 128;

// A thread owns a pack of channels of one group.
template <typename P>
__global__ void __launch_bounds__(kThreads)
    pool_groups(const P* __restrict__ grouped, const FloatPack<P>* __restrict__ bias, P* __restrict__ pooled,
                unsigned items, int k, int packs) {
  const unsigned item = blockIdx.x * kThreads + threadIdx.x;
  if (item >= items) return;
  const int pack = item % packs;
  const P* rows = grouped + size_t{item / packs} * k * packs + pack;

  float largest[P::kSize];
#pragma unroll
  for (int c = 0; c < P::kSize; ++c) largest[c] = -INFINITY;
#pragma unroll 8
  for (int j = 0; j < k; ++j) {
    const P row = rows[j * packs];
#pragma unroll
    for (int c = 0; c < P::kSize; ++c) largest[c] = fmaxf(largest[c], row[c]);
  }
  const FloatPack<P> shift = bias[pack];
  P result;
#pragma unroll
  for (int c = 0; c < P::kSize; ++c) result.set(c, fmaxf(largest[c] + shift[c], 0.f));
  pooled[item] = result;
}

}  // namespace pp::max_pool

int pp_max_pool(const void* grouped, const float* bias, void* pooled, int groups, int k, int channels, int half,
                void* stream) {
  using namespace pp;
  using namespace pp::max_pool;
  if (static_cast<long long>(groups) * channels > INT32_MAX) return cudaErrorInvalidValue;
  return with_pack(half, channels, {grouped, bias, pooled}, [&](auto pack) {
    using P = decltype(pack);
    const int packs = channels / P::kSize;
    const unsigned items = groups * packs;
    return launch(pool_groups<P>, dim3(blocks_for(items, kThreads)), kThreads, 0, stream,
                  static_cast<const P*>(grouped), reinterpret_cast<const FloatPack<P>*>(bias),
                  static_cast<P*>(pooled), items, k, packs);
  });
}
