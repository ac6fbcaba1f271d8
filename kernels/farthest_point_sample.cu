// D-FPS. Points are sorted into compact buckets, and a pick visits only the buckets that it could change.
#include "grid.cuh"
#include "sampler.cuh"

namespace pp::farthest_point_sample {

using sampler::Key;

constexpr int kPerLane = 4;
constexpr int kBucketSize = kPerLane * kWarp;

// A warp owns a bucket throughout, and each lane its own four distances.
struct alignas(16) Bucket {
  float3 low, high;
  Key largest;
  float4 distances[kWarp];
};

struct Space {
  struct Candidate {
    Key key;
    float x, y, z;
  };
  static constexpr int kWanted = 160;

  const float* xyz;
  const grid::Point* __restrict__ points;
  Bucket* buckets;
  int n, bucket_count;

  __device__ int slot(int bucket, int i) const { return bucket * kBucketSize + i * kWarp + lane_index(); }

  // The last bucket is filled up with copies of the last point, at distance zero so that they are never picked.
  __device__ grid::Point point(int bucket, int i) const { return points[min(slot(bucket, i), n - 1)]; }

  __device__ void prepare() const {
    for (int b = warp_index(); b < bucket_count; b += sampler::kWarps) {
      float3 low = {INFINITY, INFINITY, INFINITY}, high = {-INFINITY, -INFINITY, -INFINITY};
      float distances[kPerLane];
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        const grid::Point p = point(b, i);
        low = {fminf(low.x, p.x), fminf(low.y, p.y), fminf(low.z, p.z)};
        high = {fmaxf(high.x, p.x), fmaxf(high.y, p.y), fmaxf(high.z, p.z)};
        distances[i] = slot(b, i) < n ? INFINITY : 0.f;
      }
      low = {warp_min(low.x), warp_min(low.y), warp_min(low.z)};
      high = {warp_max(high.x), warp_max(high.y), warp_max(high.z)};
      Bucket& bucket = buckets[b];
      bucket.distances[lane_index()] = {distances[0], distances[1], distances[2], distances[3]};
      if (lane_index() == 0) {
        bucket.low = low;
        bucket.high = high;
        bucket.largest = sampler::make_key(INFINITY, 0);
      }
    }
  }

  __device__ Candidate first() const { return {0, xyz[0], xyz[1], xyz[2]}; }

  __device__ float between(const Candidate& a, const Candidate& b) const { return squared_distance(a, b); }

  // Rounds as squared_distance does, so it never exceeds the distance to a point in the box.
  __device__ static float gap(float3 low, float3 high, const Candidate& p) {
    return squared_length(fmaxf(fmaxf(low.x - p.x, p.x - high.x), 0.f), fmaxf(fmaxf(low.y - p.y, p.y - high.y), 0.f),
                          fmaxf(fmaxf(low.z - p.z, p.z - high.z), 0.f));
  }

  // Which of the 32 picks from `first` on are near enough to the bucket to lower a distance in it.
  __device__ static unsigned near_picks(float3 low, float3 high, Key largest, const Candidate* picks, int first,
                                        int count) {
    const int own = first + lane_index();
    return __ballot_sync(kAllLanes, own < count && gap(low, high, picks[own]) <= sampler::distance_of(largest));
  }

  __device__ Key lower_bucket(int b, const Candidate* picks, int count) const {
    Bucket& bucket = buckets[b];
    const float3 low = bucket.low, high = bucket.high;
    const Key before = bucket.largest;
    int first = 0;
    unsigned near = near_picks(low, high, before, picks, first, count);
    while (near == 0 && (first += kWarp) < count) near = near_picks(low, high, before, picks, first, count);
    if (near == 0) return before;

    grid::Point own[kPerLane];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) own[i] = point(b, i);
    const float4 stored = bucket.distances[lane_index()];
    float distances[kPerLane] = {stored.x, stored.y, stored.z, stored.w};
    while (true) {
      for (; near != 0; near &= near - 1) {
        const Candidate pick = picks[first + __ffs(near) - 1];
#pragma unroll
        for (int i = 0; i < kPerLane; ++i) distances[i] = fminf(distances[i], squared_distance(own[i], pick));
      }
      if ((first += kWarp) >= count) break;
      near = near_picks(low, high, before, picks, first, count);
    }
    bucket.distances[lane_index()] = {distances[0], distances[1], distances[2], distances[3]};

    Key largest = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      largest = sampler::larger(largest, sampler::make_key(distances[i], own[i].index));
    }
    largest = sampler::warp_largest(largest);
    if (lane_index() == 0) bucket.largest = largest;
    return largest;
  }

  __device__ Key lower(const Candidate* picks, int count) const {
    Key largest = 0;
    for (int b = warp_index(); b < bucket_count; b += sampler::kWarps) {
      largest = sampler::larger(largest, lower_bucket(b, picks, count));
    }
    return largest;
  }

  template <typename Take>
  __device__ void offer(Key bound, Take take) const {
    for (int b = warp_index(); b < bucket_count; b += sampler::kWarps) {
      if (buckets[b].largest <= bound) continue;
      const float4 stored = buckets[b].distances[lane_index()];
      const float distances[kPerLane] = {stored.x, stored.y, stored.z, stored.w};
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) {
        if (distances[i] < sampler::distance_of(bound)) continue;
        const grid::Point p = point(b, i);
        const Key key = sampler::make_key(distances[i], p.index);
        if (key > bound) take(Candidate{key, p.x, p.y, p.z});
      }
    }
  }
};

__global__ void __launch_bounds__(sampler::kThreads, 1)
    sample_by_distance(const float* xyz, const grid::Point* points, Bucket* buckets, int* indices, int n, int count) {
  const size_t cloud = blockIdx.x;
  const int bucket_count = blocks_for(n, kBucketSize);
  const Space space = {xyz + 3 * cloud * n, points + cloud * n, buckets + cloud * bucket_count, n, bucket_count};
  space.prepare();  // published by the sampler's first barrier
  sampler::sample(space, indices + cloud * count, count);
}

}  // namespace pp::farthest_point_sample

size_t pp_farthest_point_sample_workspace(int batch, int n) {
  using namespace pp::farthest_point_sample;
  return pp::grid::Storage::bytes(batch, n) + batch * pp::blocks_for(n, kBucketSize) * sizeof(Bucket);
}

int pp_farthest_point_sample(const float* xyz, int* indices, int batch, int n, int count, void* workspace,
                             void* stream) {
  using namespace pp;
  using namespace pp::farthest_point_sample;
  if (count == 0) return cudaSuccess;
  if (n < 1 || count < 0) return cudaErrorInvalidValue;
  const grid::Storage storage(workspace, batch);
  auto* buckets = reinterpret_cast<Bucket*>(static_cast<char*>(workspace) + grid::Storage::bytes(batch, n));
  if (const int status = grid::build(xyz, batch, n, 0.f, storage, stream)) return status;
  return launch(sample_by_distance, dim3(batch), sampler::kThreads, 0, stream, xyz, storage.points, buckets, indices,
                n, count);
}
