// Grouping, fused with the first layer of the MLP: relu(terms[neighbour] + offset @ weight).
// The offset from the centre is taken in FP32 before anything is multiplied, so FP16 features lose no geometry.
#include "features.cuh"

namespace pp::group {

constexpr int kRows = 64;  // (centre, neighbour) pairs that a block owns
constexpr int kThreads = 128;

struct Sizes {
  int n, m, k, packs;
};

struct alignas(16) Neighbour {
  float x, y, z;
  int index;
};

// The offset from the centre, turned into the frame of its heading (cosine, sine) if there is one, and clamped.
__device__ inline Neighbour relate(const float* xyz, int index, float3 centre, const float* heading, float reach) {
  const float3 point = load_point(xyz, index);
  const float east = point.x - centre.x, north = point.y - centre.y;
  const float x = heading ? heading[0] * east + heading[1] * north : east;
  const float y = heading ? heading[0] * north - heading[1] * east : north;
  const auto clamp = [reach](float value) { return fminf(fmaxf(value, -reach), reach); };
  return {clamp(x), clamp(y), clamp(point.z - centre.z), index};
}

// First a thread owns a pair and finds its offset. Then it owns a pack of channels, so that stores are contiguous.
template <typename P>
__global__ void __launch_bounds__(kThreads)
    group_rows(const float* __restrict__ xyz, const float* __restrict__ centres, const P* __restrict__ terms,
               const FloatPack<P>* __restrict__ weight, const int* __restrict__ indices,
               const float* __restrict__ headings, P* __restrict__ grouped, Sizes sizes, float reach) {
  __shared__ Neighbour neighbours[kRows];
  const size_t cloud = blockIdx.y;
  const int first = blockIdx.x * kRows, rows = min(kRows, sizes.m * sizes.k - first);
  const size_t first_row = cloud * sizes.m * sizes.k + first;
  if (const int row = threadIdx.x; row < rows) {
    const size_t centre = cloud * sizes.m + (first + row) / sizes.k;
    neighbours[row] = relate(xyz + 3 * cloud * sizes.n, confined(indices[first_row + row], sizes.n),
                             load_point(centres, centre), headings ? headings + 2 * centre : nullptr, reach);
  }
  __syncthreads();

#pragma unroll 2
  for (int item = threadIdx.x; item < rows * sizes.packs; item += kThreads) {
    const Neighbour neighbour = neighbours[item / sizes.packs];
    const int pack = item % sizes.packs;
    const P term = terms[(cloud * sizes.n + neighbour.index) * sizes.packs + pack];
    const FloatPack<P> wx = weight[pack], wy = weight[sizes.packs + pack], wz = weight[2 * sizes.packs + pack];
    P result;
#pragma unroll
    for (int c = 0; c < P::kSize; ++c) {
      result.set(c, fmaxf(term[c] + neighbour.x * wx[c] + neighbour.y * wy[c] + neighbour.z * wz[c], 0.f));
    }
    grouped[first_row * sizes.packs + item] = result;
  }
}

}  // namespace pp::group

int pp_group(const float* xyz, const float* centres, const void* terms, const float* weight, const int* indices,
             const float* headings, void* grouped, int batch, int n, int m, int k, int channels, float reach,
             int half, void* stream) {
  using namespace pp;
  using namespace pp::group;
  if (static_cast<long long>(m) * k > INT32_MAX) return cudaErrorInvalidValue;
  return with_pack(half, channels, {terms, weight, grouped}, [&](auto pack) {
    using P = decltype(pack);
    return launch(group_rows<P>, dim3(blocks_for(m * k, kRows), batch), kThreads, 0, stream, xyz, centres,
                  static_cast<const P*>(terms), reinterpret_cast<const FloatPack<P>*>(weight), indices, headings,
                  static_cast<P*>(grouped), Sizes{n, m, k, channels / P::kSize}, reach);
  });
}
