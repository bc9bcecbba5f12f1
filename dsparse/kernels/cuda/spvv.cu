// The dot product of a sparse and a dense vector. Each thread sums every grid-th entry, each CTA
// leaves one partial sum, and the CTA that ends last adds those in a fixed order. It reads the
// sparse vector once, and of y the sectors that the entries fall in.
#include "threads.cuh"

template <class T> INLINE T sum_cta(T value) {
  __shared__ T warp_sums[WARPS];
  value = sum_lanes(value, 32);
  if (lane() == 0) warp_sums[threadIdx.x / 32] = value;
  __syncthreads();
  return sum_lanes(lane() < WARPS ? warp_sums[lane()] : T{}, 32);
}

template <class Value, class Index, class Y, class T, bool CONJUGATE>
KERNEL spvv(const Value* __restrict__ data, const Index* __restrict__ indices, i64 size,
            STRIDED const Y* __restrict__ y, i64 y_step, T* partials, u32* arrivals, T* out) {
  __shared__ bool is_last;
  T sum{};
  constexpr int IN_FLIGHT = 4;
  const i64 grid = i64(gridDim.x) * THREADS;
  for (i64 first = thread_in_grid(); first < size; first += IN_FLIGHT * grid) {
    Value values[IN_FLIGHT];
    Y factors[IN_FLIGHT];
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) {
      const i64 i = smaller(first + j * grid, size - 1);
      values[j] = load_once(data + i);
      factors[j] = y[load_once(indices + i) * y_step];
    }
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) {
      const T value = convert<T>(CONJUGATE ? conjugate(values[j]) : values[j]);
      if (first + j * grid < size) sum = multiply_add(value, convert<T>(factors[j]), sum);
    }
  }
  sum = sum_cta(sum);
  if (threadIdx.x == 0) {
    partials[blockIdx.x] = sum;
    is_last = arrive(arrivals, gridDim.x);
  }
  __syncthreads();
  if (!is_last) return;
  sum = T{};
  for (u32 i = threadIdx.x; i < gridDim.x; i += THREADS) sum = add(sum, load_past_l1(partials + i));
  sum = sum_cta(sum);
  if (threadIdx.x == 0) *out = sum;
}
