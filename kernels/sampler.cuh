// Exact farthest point sampling, many picks per pass, for any measure of distance. A block owns a cloud.
//
// A point's key is its distance to the nearest pick, with its index to break ties. Keys only fall, and sequential
// sampling takes the largest each time, so it picks in order of falling key. A pass therefore
//   1. gathers the points whose keys exceed a bound, as candidates;
//   2. settles among the candidates alone which are picked before the largest key falls to that bound;
//   3. writes those out by falling key, and lowers every point's distance by all of them at once.
//
// A Space supplies the distances:
//   Candidate           a point with its `key`
//   kWanted             how many candidates a pass aims at
//   first()             the candidate for point 0
//   between(a, b)       the squared distance of two candidates
//   lower(picks, n)     applies picks to all points, and returns the largest key among the calling thread's
//   offer(bound, take)  calls take(candidate) once for each point whose key exceeds the bound
#pragma once

#include "common.cuh"

namespace pp::sampler {

constexpr int kThreads = 1024;
constexpr int kWarps = kThreads / kWarp;
constexpr int kCapacity = 256;  // candidates in a pass

using Key = unsigned long long;

__device__ inline Key make_key(float distance, int index) {
  return Key{__float_as_uint(distance)} << 32 | ~static_cast<unsigned>(index);
}
__device__ inline float distance_of(Key key) { return __uint_as_float(key >> 32); }
__device__ inline int index_of(Key key) { return ~static_cast<unsigned>(key); }
__device__ inline Key larger(Key a, Key b) { return a > b ? a : b; }

__device__ inline Key warp_largest(Key key) {
  const unsigned high = warp_max(static_cast<unsigned>(key >> 32));
  return Key{high} << 32 | warp_max(key >> 32 == high ? static_cast<unsigned>(key) : 0u);
}

// A list in shared memory that any thread appends to. Its counter only grows, and each thread remembers where the
// list began, so emptying it needs no barrier. Call size() and clear() between barriers that keep appends away.
template <typename Item>
struct List {
  Item* items;
  unsigned* counter;
  unsigned origin = 0;

  __device__ int claim() const { return atomicAdd(counter, 1u) - origin; }
  __device__ void append(const Item& item) const { items[claim()] = item; }
  __device__ int size() const { return *counter - origin; }
  __device__ int clear() {
    const int had = size();
    origin += had;
    return had;
  }
};

// A candidate that no candidate with a larger key comes near enough to lower will be picked with the key it has.
// Those go to `picks` and the others to `waiting`. A warp owns a candidate, and its lanes look at the rivals.
template <typename Space, typename Candidate>
__device__ void pick_unrivalled(const Space& space, const Candidate* live, int count, Key bound,
                                const List<Candidate>& picks, const List<Candidate>& waiting) {
  for (int i = warp_index(); i < count; i += kWarps) {
    const Candidate own = live[i];
    if (own.key <= bound) continue;
    bool rivalled = false;
    for (int j = lane_index(); j < count; j += kWarp) {
      const Candidate other = live[j];
      if (other.key > own.key) rivalled |= space.between(own, other) < distance_of(own.key);
    }
    rivalled = __any_sync(kAllLanes, rivalled);
    if (lane_index() != 0) continue;
    if (rivalled) {
      waiting.append(own);
    } else {
      picks.append(own);
    }
  }
}

// Lowers each waiting candidate by the new picks that come before it, and keeps it live if it stays above the bound.
template <typename Space, typename Candidate>
__device__ void lower_waiting(const Space& space, const Candidate* waiting, int count, const Candidate* picks,
                              int pick_count, Key bound, const List<Candidate>& live) {
  for (int i = warp_index(); i < count; i += kWarps) {
    Candidate own = waiting[i];
    float distance = distance_of(own.key);
    for (int j = lane_index(); j < pick_count; j += kWarp) {
      const Candidate pick = picks[j];
      if (pick.key > own.key) distance = fminf(distance, space.between(own, pick));
    }
    // Distances are not negative, so the smallest has the largest complement of its bits.
    own.key = make_key(__uint_as_float(~warp_max(~__float_as_uint(distance))), index_of(own.key));
    if (lane_index() == 0 && own.key > bound) live.append(own);
  }
}

// Writes the picks' indices by falling key, as far as there is room. Four lanes share the ranking of a pick.
template <typename Candidate>
__device__ void write_in_order(const Candidate* picks, int count, int* indices, int room) {
  static_assert(kThreads == 4 * kCapacity);
  if (warp_index() * (kWarp / 4) >= count) return;
  const int own = threadIdx.x / 4;
  const Key key = picks[min(own, count - 1)].key;
  int rank = 0;
  for (int j = threadIdx.x % 4; j < count; j += 4) rank += picks[j].key > key;
  rank += __shfl_xor_sync(kAllLanes, rank, 1);
  rank += __shfl_xor_sync(kAllLanes, rank, 2);
  if (threadIdx.x % 4 == 0 && own < count && rank < room) indices[rank] = index_of(key);
}

template <typename Space>
__device__ void sample(const Space& space, int* indices, int count) {
  using Candidate = typename Space::Candidate;
  __shared__ Candidate storage[3][kCapacity];
  __shared__ unsigned counters[3];
  __shared__ Key largest_of_warp[kWarps];
  __shared__ Key largest_left_out;
  List<Candidate> live = {storage[0], &counters[0]}, waiting = {storage[1], &counters[1]};
  List<Candidate> picks = {storage[2], &counters[2]};

  if (threadIdx.x == 0) {
    counters[0] = counters[1] = counters[2] = 0;
    picks.items[0] = space.first();
    indices[0] = 0;
  }
  __syncthreads();

  int done = 1, fresh = 1;
  float band = 1.f / 16;  // the share of the largest distance by which a candidate may fall short of it
  while (done < count) {
    const Key own_largest = warp_largest(space.lower(picks.items, fresh));
    if (lane_index() == 0) largest_of_warp[warp_index()] = own_largest;
    if (threadIdx.x == 0) largest_left_out = 0;
    __syncthreads();
    const Key largest = warp_largest(largest_of_warp[lane_index()]);
    if (distance_of(largest) == 0.f) break;

    // The best point has slot 0 to itself, so each pass gets on. Any other that finds no room raises the bound.
    Key bound = make_key(distance_of(largest) * (1.f - band), 0);
    if (bound >= largest) bound = largest - 1;
    space.offer(bound, [&](const Candidate& candidate) {
      const int slot = candidate.key == largest ? 0 : 1 + live.claim();
      if (slot < kCapacity) {
        live.items[slot] = candidate;
      } else {
        atomicMax(&largest_left_out, candidate.key);
      }
    });
    __syncthreads();
    const int offered = 1 + live.clear();
    bound = larger(bound, largest_left_out);
    band *= fminf(sqrtf(static_cast<float>(Space::kWanted) / offered), 2.f);  // damped, or it oscillates
    band = fminf(fmaxf(band, 1e-4f), 0.75f);

    fresh = 0;
    for (int alive = min(offered, kCapacity); alive > 0; alive = live.clear()) {
      pick_unrivalled(space, live.items, alive, bound, picks, waiting);
      __syncthreads();
      const int earlier = fresh;
      fresh = picks.size();
      lower_waiting(space, waiting.items, waiting.clear(), picks.items + earlier, fresh - earlier, bound, live);
      __syncthreads();
    }
    picks.origin += fresh;
    write_in_order(picks.items, fresh, indices + done, count - done);
    done += fresh;
  }
  // Once every distance is zero, all keys tie, and the lowest index wins each time.
  for (int i = done + threadIdx.x; i < count; i += kThreads) indices[i] = 0;
}

}  // namespace pp::sampler
