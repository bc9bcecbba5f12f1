// Sums over a CTA, and over many in one launch, with the same bits on every run. The whole CTA must
// call each function.
#include "threads.cuh"

template <class T> INLINE T sum_cta(T value) {
  __shared__ T warp_sums[WARPS];
  value = sum_lanes(value, 32);
  __syncthreads();
  if (lane() == 0) warp_sums[threadIdx.x / 32] = value;
  __syncthreads();
  return sum_lanes(lane() < WARPS ? warp_sums[lane()] : T{}, 32);
}

template <class T> struct Scan { T before, total; };

// The sums over the threads before this one, and over all.
template <class T> INLINE Scan<T> scan_cta(T value) {
  __shared__ T warp_sums[WARPS];
  const T running = running_sum(value);
  __syncthreads();
  if (lane() == 31) warp_sums[threadIdx.x / 32] = running;
  __syncthreads();
  const T own = lane() < WARPS ? warp_sums[lane()] : 0, warps = running_sum(own);
  return {shuffle(warps - own, threadIdx.x / 32) + running - value, shuffle(warps, 31)};
}

// The place of a thread's j-th item, where each warp takes 32 * ITEMS neighbouring ones.
template <int ITEMS> INLINE int item_in_warp_order(int j) { return (threadIdx.x / 32 * ITEMS + j) * 32 + lane(); }

// store(i, start + the sum of load(k) for first <= k < i), for the next ITEMS * THREADS places that
// are below `size`. Returns the sum that follows the last.
template <int ITEMS, class Load, class Store>
INLINE i64 scan_items(i64 first, i64 size, i64 start, Load load, Store store) {
  i64 sums[ITEMS], in_warp = 0;
#pragma unroll
  for (int j = 0; j < ITEMS; j++) {
    const i64 i = first + item_in_warp_order<ITEMS>(j), term = load(smaller(i, size - 1));
    sums[j] = i < size ? term : 0;
  }
#pragma unroll
  for (int j = 0; j < ITEMS; j++) {
    const i64 running = running_sum(sums[j]);
    sums[j] = in_warp + running - sums[j], in_warp += shuffle(running, 31);
  }
  const Scan<i64> warps = scan_cta(lane() == 31 ? in_warp : 0);
#pragma unroll
  for (int j = 0; j < ITEMS; j++)
    if (const i64 i = first + item_in_warp_order<ITEMS>(j); i < size) store(i, start + warps.before + sums[j]);
  return start + warps.total;
}

// Whether this is the last of `ctas` CTAs to get here. It can then read, past L1, what they stored.
INLINE bool ends_last(u32* arrivals, u32 ctas) {
  __syncthreads();
  return __syncthreads_or(threadIdx.x == 0 && arrive(arrivals, ctas));
}

// Each of `ctas` CTAs leaves its N sums in `partials`. The one that ends last adds them in order,
// and one of its threads calls store(k, total) for each.
template <int N, class T, class Store>
INLINE void sum_ctas(const T (&sums)[N], u32 cta, u32 ctas, T* partials, u32* arrivals, Store store) {
#pragma unroll
  for (int k = 0; k < N; k++) {
    const T sum = sum_cta(sums[k]);
    if (threadIdx.x == 0) partials[k * ctas + cta] = sum;
  }
  if (!ends_last(arrivals, ctas)) return;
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
