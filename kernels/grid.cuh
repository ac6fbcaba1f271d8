// Sorts a cloud into a bird's-eye grid. Cells are in Morton order, so a run of sorted points is compact in space.
#pragma once

#include "common.cuh"

namespace pp::grid {

constexpr int kSide = 64;
constexpr int kCells = kSide * kSide;
constexpr int kThreads = 1024;

struct alignas(16) Point {
  float x, y, z;
  int index;  // in the unsorted cloud
};

// Maps coordinates to cells. It never decreases with a coordinate, and NaN or a point outside lands on the border.
struct Frame {
  float x, y, cells_per_metre;

  __device__ int step(float offset) const { return fminf(fmaxf(offset * cells_per_metre, 0.f), kSide - 1.f); }
  __device__ int column(float at) const { return step(at - x); }
  __device__ int row(float at) const { return step(at - y); }
};

struct alignas(16) Table {
  Frame frame;
  int starts[kCells + 1];  // a cell's points are those from its start to the next cell's
};

// One table and n sorted points per cloud, at the front of a workspace.
struct Storage {
  Table* tables;
  Point* points;

  static size_t bytes(int batch, int n) { return batch * (sizeof(Table) + n * sizeof(Point)); }
  Storage(void* workspace, int batch)
      : tables(static_cast<Table*>(workspace)), points(reinterpret_cast<Point*>(tables + batch)) {}
};

__device__ inline int spread_bits(int value) {
  value = (value | value << 4) & 0x0f0f;
  value = (value | value << 2) & 0x3333;
  return (value | value << 1) & 0x5555;
}

__device__ inline int cell_at(int column, int row) { return spread_bits(column) | spread_bits(row) << 1; }

__device__ inline int cell_of(const Frame& frame, float3 point) {
  return cell_at(frame.column(point.x), frame.row(point.y));
}

// The frame that just covers the cloud, with cells no smaller than `min_cell`.
__device__ inline Frame fit_frame(const float* xyz, int n, float min_cell) {
  __shared__ float4 extents[kWarp];
  float4 own = {INFINITY, INFINITY, -INFINITY, -INFINITY};
#pragma unroll 4
  for (int i = threadIdx.x; i < n; i += kThreads) {
    const float3 point = load_point(xyz, i);
    own = {fminf(own.x, point.x), fminf(own.y, point.y), fmaxf(own.z, point.x), fmaxf(own.w, point.y)};
  }
  own = {warp_min(own.x), warp_min(own.y), warp_max(own.z), warp_max(own.w)};
  if (lane_index() == 0) extents[warp_index()] = own;
  __syncthreads();
  own = extents[lane_index()];
  const float x = warp_min(own.x), y = warp_min(own.y);
  const float span = fmaxf(warp_max(own.z) - x, warp_max(own.w) - y);
  return {x, y, 1.f / fmaxf(fmaxf(span / kSide, min_cell), 1e-12f)};
}

// The sum of `value` over the block's earlier threads.
__device__ inline int sum_before(int value) {
  __shared__ int totals[kWarp];
  int running = value;
#pragma unroll
  for (int step = 1; step < kWarp; step *= 2) {
    const int earlier = __shfl_up_sync(kAllLanes, running, step);
    if (lane_index() >= step) running += earlier;
  }
  if (lane_index() == kWarp - 1) totals[warp_index()] = running;
  __syncthreads();
  const int earlier_warp = lane_index() < warp_index() ? totals[lane_index()] : 0;
  return warp_reduce(earlier_warp, [](int a, int b) { return a + b; }) + running - value;
}

// A counting sort. A block owns a cloud. The order within a cell is arbitrary, and no result may depend on it.
static __global__ void __launch_bounds__(kThreads) sort_into_grid(const float* __restrict__ xyz, int n,
                                                                  float min_cell, Storage storage) {
  constexpr int kCellsPerThread = kCells / kThreads;
  __shared__ int cursors[kCells];
  xyz += size_t{3} * n * blockIdx.x;
  Table& table = storage.tables[blockIdx.x];
  Point* sorted = storage.points + size_t{blockIdx.x} * n;

  const int first_cell = threadIdx.x * kCellsPerThread;
  for (int i = 0; i < kCellsPerThread; ++i) cursors[first_cell + i] = 0;
  const Frame frame = fit_frame(xyz, n, min_cell);  // its barrier also publishes the zeros
#pragma unroll 4
  for (int i = threadIdx.x; i < n; i += kThreads) atomicAdd(&cursors[cell_of(frame, load_point(xyz, i))], 1);
  __syncthreads();

  int total = 0;
  for (int i = 0; i < kCellsPerThread; ++i) total += cursors[first_cell + i];
  int start = sum_before(total);
  for (int cell = first_cell; cell < first_cell + kCellsPerThread; ++cell) {
    const int size = cursors[cell];
    table.starts[cell] = cursors[cell] = start;
    start += size;
  }
  if (threadIdx.x == 0) {
    table.frame = frame;
    table.starts[kCells] = n;
  }
  __syncthreads();

#pragma unroll 4
  for (int i = threadIdx.x; i < n; i += kThreads) {
    const float3 point = load_point(xyz, i);
    sorted[atomicAdd(&cursors[cell_of(frame, point)], 1)] = {point.x, point.y, point.z, i};
  }
}

inline int build(const float* xyz, int batch, int n, float min_cell, Storage storage, void* stream) {
  return launch(sort_into_grid, dim3(batch), kThreads, 0, stream, xyz, n, min_cell, storage);
}

}  // namespace pp::grid
