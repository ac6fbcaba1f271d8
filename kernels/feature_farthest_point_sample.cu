// F-FPS. Sampling runs on one multiprocessor, so the whole GPU first works out all pairwise distances for it.
#include "sampler.cuh"

namespace pp::feature_farthest_point_sample {

using sampler::Key;

constexpr int kTile = 64;   // rows and columns of the matrix that a block owns
constexpr int kDepth = 16;  // channels in shared memory at a time
constexpr int kThreads = 256;

// Rows are padded to whole tiles, so that every access is a float4. The padding is at distance zero from everything.
__host__ __device__ constexpr size_t padded(int n) { return blocks_for(n, kTile) * kTile; }

// A matrix, and one more row for each point's distance to the nearest pick.
__host__ __device__ constexpr size_t floats_per_cloud(int n) { return (padded(n) + 1) * padded(n); }

// Sums squared differences. Expanding them into a matrix product would cancel the small distances away.
// A block owns a tile on or above the diagonal and its mirror image, and a thread 4 x 4 entries of each.
__global__ void __launch_bounds__(kThreads)
    pairwise_distances(const float* __restrict__ values, float* __restrict__ matrix, int n, int width) {
  if (blockIdx.x < blockIdx.y) return;
  struct alignas(16) Quad {
    float at[4];
  };
  __shared__ Quad tiles[2][kDepth][kTile / 4 + 1];  // the extra column spreads the stores over the banks
  values += size_t{blockIdx.z} * n * width;
  matrix += blockIdx.z * floats_per_cloud(n);
  const int first_row = blockIdx.y * kTile, first_column = blockIdx.x * kTile;
  const int across = threadIdx.x % 16, down = threadIdx.x / 16;

  float sums[4][4] = {};
  for (int first_channel = 0; first_channel < width; first_channel += kDepth) {
    const int channel = first_channel + across;
    const auto load = [&](int point) {
      return point < n && channel < width ? values[static_cast<size_t>(point) * width + channel] : 0.f;
    };
    Quad of_rows, of_columns;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      of_rows.at[i] = load(first_row + 4 * down + i);
      of_columns.at[i] = load(first_column + 4 * down + i);
    }
    tiles[0][across][down] = of_rows;
    tiles[1][across][down] = of_columns;
    __syncthreads();
    const int depth = min(kDepth, width - first_channel);
#pragma unroll 4
    for (int c = 0; c < depth; ++c) {
      const Quad a = tiles[0][c][down], b = tiles[1][c][across];
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        const float difference = a.at[i / 4] - b.at[i % 4];
        sums[i / 4][i % 4] += difference * difference;
      }
    }
    __syncthreads();
  }

  const int row = first_row + 4 * down, column = first_column + 4 * across;
  const auto entry = [&](int i, int j) { return row + i < n && column + j < n ? sums[i][j] : 0.f; };
  const auto store = [&](int r, int c, float4 four) { *reinterpret_cast<float4*>(matrix + r * padded(n) + c) = four; };
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    store(row + i, column, {entry(i, 0), entry(i, 1), entry(i, 2), entry(i, 3)});
    if (first_row != first_column) store(column + i, row, {entry(0, i), entry(1, i), entry(2, i), entry(3, i)});
  }
}

// A thread owns four neighbouring points in every 4,096.
struct Space {
  struct Candidate {
    Key key;
  };
  static constexpr int kWanted = 64;  // fewer than for D-FPS, as every pair of candidates costs a scattered read

  const float* __restrict__ matrix;
  float4* distances;
  int stride;

  __device__ const float* row(const Candidate& point) const {
    return matrix + static_cast<size_t>(sampler::index_of(point.key)) * stride;
  }

  __device__ void prepare() const {
    for (int q = threadIdx.x; q < stride / 4; q += sampler::kThreads) {
      distances[q] = {INFINITY, INFINITY, INFINITY, INFINITY};
    }
  }

  __device__ Candidate first() const { return {sampler::make_key(0.f, 0)}; }

  __device__ float between(const Candidate& a, const Candidate& b) const { return row(a)[sampler::index_of(b.key)]; }

  template <typename Visit>
  __device__ static void visit_keys(int q, float4 four, Visit visit) {
    visit(sampler::make_key(four.x, 4 * q));
    visit(sampler::make_key(four.y, 4 * q + 1));
    visit(sampler::make_key(four.z, 4 * q + 2));
    visit(sampler::make_key(four.w, 4 * q + 3));
  }

  __device__ Key lower(const Candidate* picks, int count) const {
    Key largest = 0;
    for (int q = threadIdx.x; q < stride / 4; q += sampler::kThreads) {
      float4 own = distances[q];
#pragma unroll 8
      for (int p = 0; p < count; ++p) {
        const float4 to = reinterpret_cast<const float4*>(row(picks[p]))[q];
        own = {fminf(own.x, to.x), fminf(own.y, to.y), fminf(own.z, to.z), fminf(own.w, to.w)};
      }
      distances[q] = own;
      visit_keys(q, own, [&](Key key) { largest = sampler::larger(largest, key); });
    }
    return largest;
  }

  template <typename Take>
  __device__ void offer(Key bound, Take take) const {
    for (int q = threadIdx.x; q < stride / 4; q += sampler::kThreads) {
      visit_keys(q, distances[q], [&](Key key) {
        if (key > bound) take(Candidate{key});
      });
    }
  }
};

__global__ void __launch_bounds__(sampler::kThreads, 1)
    sample_by_matrix(float* matrix, int* indices, int n, int count) {
  matrix += blockIdx.x * floats_per_cloud(n);
  const size_t stride = padded(n);
  const Space space = {matrix, reinterpret_cast<float4*>(matrix + stride * stride), static_cast<int>(stride)};
  space.prepare();
  sampler::sample(space, indices + size_t{blockIdx.x} * count, count);
}

}  // namespace pp::feature_farthest_point_sample

size_t pp_feature_farthest_point_sample_workspace(int batch, int n) {
  return batch * pp::feature_farthest_point_sample::floats_per_cloud(n) * sizeof(float);
}

int pp_feature_farthest_point_sample(const float* values, int* indices, int batch, int n, int width, int count,
                                     void* workspace, void* stream) {
  using namespace pp;
  using namespace pp::feature_farthest_point_sample;
  if (count == 0) return cudaSuccess;
  if (n < 1 || count < 0) return cudaErrorInvalidValue;
  float* matrix = static_cast<float*>(workspace);
  const dim3 tiles(blocks_for(n, kTile), blocks_for(n, kTile), batch);
  if (const int status = launch(pairwise_distances, tiles, kThreads, 0, stream, values, matrix, n, width)) {
    return status;
  }
  return launch(sample_by_matrix, dim3(batch), sampler::kThreads, 0, stream, matrix, indices, n, count);
}
