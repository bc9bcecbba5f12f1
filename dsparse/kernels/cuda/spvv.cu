// The dot product of a sparse and a dense vector. Each thread sums every grid-th entry. It reads
// the sparse vector once, and of y the sectors that the entries fall in.
#include "reduce.cuh"

template <class Value, class Index, class Y, class T, bool CONJUGATE>
KERNEL spvv(const Value* __restrict__ data, const Index* __restrict__ indices, i64 size,
            T* partials, u32* arrivals, STRIDED const Y* __restrict__ y, i64 y_step, T* out) {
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
  const T sums[] = {sum};
  sum_ctas(sums, blockIdx.x, gridDim.x, partials, arrivals, [&](int, T total) { *out = total; });
}
