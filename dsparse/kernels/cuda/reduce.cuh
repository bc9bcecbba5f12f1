// Sums over many CTAs in one launch, with the same bits on every run.
#include "threads.cuh"

template <class T> INLINE T sum_cta(T value) {
  __shared__ T warp_sums[WARPS];
  value = sum_lanes(value, 32);
  __syncthreads();
  if (lane() == 0) warp_sums[threadIdx.x / 32] = value;
  __syncthreads();
  return sum_lanes(lane() < WARPS ? warp_sums[lane()] : T{}, 32);
}

// Each of `ctas` CTAs leaves its N sums in `partials`. The one that ends last adds them in order,
// and one of its threads calls store(k, total) for each.
template <int N, class T, class Store>
INLINE void sum_ctas(const T (&sums)[N], u32 cta, u32 ctas, T* partials, u32* arrivals, Store store) {
  __shared__ bool is_last;
#pragma unroll
  for (int k = 0; k < N; k++) {
    const T sum = sum_cta(sums[k]);
    if (threadIdx.x == 0) partials[k * ctas + cta] = sum;
  }
  if (threadIdx.x == 0) is_last = arrive(arrivals, ctas);
  __syncthreads();
  if (!is_last) return;
  T totals[N] = {};
  for (u32 i = threadIdx.x; i < ctas; i += THREADS) {
#pragma unroll
    for (int k = 0; k < N; k++) totals[k] = add(totals[k], load_past_l1(partials + k * ctas + i));
  }
#pragma unroll
  for (int k = 0; k < N; k++) {
    const T total = sum_cta(totals[k]);
    if (threadIdx.x == 0) store(k, total);
  }
}
