// The three nearest coarse points of each fine point. Coarse clouds have a few thousand points, so all are streamed
// through shared memory: that takes the same time on every cloud, where a grid search stalls on a lone far point.
#include "common.cuh"

namespace pp::three_nearest {

constexpr int kThreads = 256;
constexpr int kTeam = 4;  // lanes that share a fine point, each looking at every fourth coarse one
constexpr int kTile = 1024;

// Orders by distance and then by index.
using Key = unsigned long long;
constexpr Key kNone = ~Key{0};

struct Nearest {
  Key first = kNone, second = kNone, third = kNone;

  __device__ void insert(Key key) {
    if (key >= third) return;
    third = key < second ? second : key;
    second = key < first ? first : key < second ? key : second;
    first = key < first ? key : first;
  }
};

__global__ void __launch_bounds__(kThreads)
    search_nearest(const float* __restrict__ fine, const float* __restrict__ coarse, int* __restrict__ indices,
                   float* __restrict__ distances, int n, int m) {
  __shared__ float4 tile[kTile];
  const size_t cloud = blockIdx.y;
  const int in_cloud = blockIdx.x * (kThreads / kTeam) + threadIdx.x / kTeam, member = threadIdx.x % kTeam;
  const size_t own = cloud * n + min(in_cloud, n - 1);
  const float3 point = load_point(fine, own);

  Nearest nearest;
  for (int first = 0; first < m; first += kTile) {
    const int size = min(kTile, m - first);
    for (int i = threadIdx.x; i < size; i += kThreads) {
      const float3 other = load_point(coarse, cloud * m + first + i);
      tile[i] = {other.x, other.y, other.z, 0.f};
    }
    __syncthreads();
#pragma unroll 8
    for (int i = member; i < size; i += kTeam) {
      // A lane meets indices in rising order, so an equal distance never displaces one that it has.
      const unsigned bits = __float_as_uint(squared_distance(point, tile[i]));
      if (bits < nearest.third >> 32) nearest.insert(Key{bits} << 32 | static_cast<unsigned>(first + i));
    }
    __syncthreads();
  }

#pragma unroll
  for (int step = 1; step < kTeam; step *= 2) {
    const Nearest before = nearest;
    nearest.insert(__shfl_xor_sync(kAllLanes, before.first, step));
    nearest.insert(__shfl_xor_sync(kAllLanes, before.second, step));
    nearest.insert(__shfl_xor_sync(kAllLanes, before.third, step));
  }
  if (in_cloud >= n || member >= 3) return;
  const Key key = member == 0 ? nearest.first : member == 1 ? nearest.second : nearest.third;
  indices[3 * own + member] = key == kNone ? 0 : static_cast<unsigned>(key);  // none, if the point is NaN
  distances[3 * own + member] = __uint_as_float(key >> 32);
}

}  // namespace pp::three_nearest

int pp_three_nearest(const float* fine, const float* coarse, int* indices, float* distances, int batch, int n, int m,
                     void* stream) {
  using namespace pp;
  using namespace pp::three_nearest;
  if (m < 3) return cudaErrorInvalidValue;
  return launch(search_nearest, dim3(blocks_for(n, kThreads / kTeam), batch), kThreads, 0, stream, fine, coarse,
                indices, distances, n, m);
}
