// Ball and shell query. One walk over the grid serves all the radii of a stage. A warp owns a centre.
#include <limits.h>

#include "grid.cuh"

namespace pp::shell_query {

constexpr int kMaxShells = 4;
constexpr int kMaxK = 512;
constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarp;
constexpr int kSlack = 2 * kWarp;  // hits that a list holds beyond k

struct Shell {
  float inner_squared, outer_squared;
  int k;
  int* indices;
};

struct Query {
  Shell shells[kMaxShells];
  int count;
  int list_size;  // of the longest list
  float reach;    // no hit is farther than this along an axis, whatever the rounding
};

extern __shared__ int dynamic_shared[];

// The lowest indices that a warp has met in one shell. The grid yields them in no order, so they are gathered, and
// cut back to the lowest k whenever the list fills up.
struct Hits {
  int* list;
  int size = 0;
  int limit = INT_MAX;  // an index above this can no longer be among the first k

  // Leaves the lowest k in `sorted`, in order, and returns how many there are.
  __device__ int sort_into(int* sorted, int k) const {
    __syncwarp();
    for (int i = lane_index(); i < size; i += kWarp) {
      const int own = list[i];
      int rank = 0;
#pragma unroll 4
      for (int j = 0; j < size; ++j) rank += list[j] < own;
      if (rank < k) sorted[rank] = own;
    }
    __syncwarp();
    return min(size, k);
  }

  __device__ void add(bool hit, int index, int k, int* scratch) {
    hit = hit && index < limit;
    const unsigned lanes = __ballot_sync(kAllLanes, hit);
    if (hit) list[size + __popc(lanes & ((1u << lane_index()) - 1))] = index;
    size += __popc(lanes);
    if (size + kWarp <= k + kSlack) return;
    size = sort_into(scratch, k);
    for (int i = lane_index(); i < k; i += kWarp) list[i] = scratch[i];
    limit = scratch[k - 1];
  }

  __device__ void write(int* indices, int k, int* scratch) const {
    const int found = sort_into(scratch, k);
    for (int i = lane_index(); i < k; i += kWarp) indices[i] = found == 0 ? 0 : scratch[i < found ? i : 0];
  }
};

__global__ void __launch_bounds__(kThreads, 8)
    search_shells(grid::Storage storage, const float* __restrict__ centres, int n, int m, Query query) {
  const int in_cloud = blockIdx.x * kWarps + warp_index();
  if (in_cloud >= m) return;
  const size_t own = size_t{blockIdx.y} * m + in_cloud;
  const float3 centre = load_point(centres, own);
  const grid::Table& table = storage.tables[blockIdx.y];
  const grid::Point* __restrict__ points = storage.points + size_t{blockIdx.y} * n;

  int* scratch = dynamic_shared + warp_index() * (query.count + 1) * query.list_size;
  Hits hits[kMaxShells];
#pragma unroll
  for (int s = 0; s < kMaxShells; ++s) hits[s].list = scratch + (s + 1) * query.list_size;

  // Cells are at least as wide as the reach, so there are at most 4 x 4 to visit. Each lane looks one up.
  const grid::Frame frame = table.frame;
  const int column = frame.column(centre.x - query.reach), row = frame.row(centre.y - query.reach);
  const int columns = frame.column(centre.x + query.reach) - column + 1;
  const int cells = columns * (frame.row(centre.y + query.reach) - row + 1);
  for (int first_cell = 0; first_cell < cells; first_cell += kWarp) {
    int begin = 0, end = 0;
    if (const int c = first_cell + lane_index(); c < cells) {
      const int cell = grid::cell_at(column + c % columns, row + c / columns);
      begin = table.starts[cell];
      end = table.starts[cell + 1];
    }
    for (unsigned filled = __ballot_sync(kAllLanes, begin < end); filled != 0; filled &= filled - 1) {
      const int holder = __ffs(filled) - 1;
      const int stop = __shfl_sync(kAllLanes, end, holder);
      for (int first = __shfl_sync(kAllLanes, begin, holder); first < stop; first += kWarp) {
        const bool real = first + lane_index() < stop;
        const grid::Point point = points[real ? first + lane_index() : first];
        const float distance = squared_distance(point, centre);
#pragma unroll
        for (int s = 0; s < kMaxShells; ++s) {
          if (s >= query.count) break;
          const Shell& shell = query.shells[s];
          const bool inside = distance == 0.f || (distance >= shell.inner_squared && distance < shell.outer_squared);
          hits[s].add(real && inside, point.index, shell.k, scratch);
        }
      }
    }
  }
#pragma unroll
  for (int s = 0; s < kMaxShells; ++s) {
    const Shell& shell = query.shells[s];
    if (s < query.count) hits[s].write(shell.indices + own * shell.k, shell.k, scratch);
  }
}

}  // namespace pp::shell_query

size_t pp_shell_query_workspace(int batch, int n) { return pp::grid::Storage::bytes(batch, n); }

int pp_shell_query(const float* xyz, const float* centres, int* const* indices, int batch, int n, int m, int shells,
                   const float* min_radii, const float* radii, const int* ks, void* workspace, void* stream) {
  using namespace pp;
  using namespace pp::shell_query;
  if (shells < 1 || shells > kMaxShells) return cudaErrorInvalidValue;
  Query query = {};
  query.count = shells;
  for (int s = 0; s < shells; ++s) {
    if (ks[s] < 1 || ks[s] > kMaxK) return cudaErrorInvalidValue;
    query.shells[s] = {min_radii[s] * min_radii[s], radii[s] * radii[s], ks[s], indices[s]};
    query.list_size = max(query.list_size, ks[s] + kSlack);
    query.reach = fmaxf(query.reach, radii[s] * 1.001f + 1e-18f);
  }
  const grid::Storage storage(workspace, batch);
  if (const int status = grid::build(xyz, batch, n, query.reach, storage, stream)) return status;
  const size_t shared_bytes = sizeof(int) * kWarps * (shells + 1) * query.list_size;
  return launch(search_shells, dim3(blocks_for(m, kWarps), batch), kThreads, shared_bytes, stream, storage, centres,
                n, m, query);
}
