// Operations on a flat array of values, each of which is read once.
#include "items.cuh"
#include "reduce.cuh"

// CuPy's own casts and sums would flush subnormal float32 values to zero.
template <class From, class To, int ITEMS, bool CONJUGATE>
KERNEL cast(const From* __restrict__ values, To* __restrict__ out, i64 size) {
  for_each_item<ITEMS>(size, [&](i64 i) {
    out[i] = convert<To>(CONJUGATE ? conjugate(values[i]) : values[i]);
  });
}

template <class T, int ITEMS>
KERNEL add_arrays(const T* __restrict__ first, const T* __restrict__ second, T* __restrict__ out, i64 size) {
  for_each_item<ITEMS>(size, [&](i64 i) { out[i] = add(first[i], second[i]); });
}

// The sum of the values, or of their squared magnitudes. A thread takes every grid-th.
template <class Value, class T, bool SQUARED>
KERNEL add_up(const Value* __restrict__ values, i64 size, T* partials, u32* arrivals, T* out) {
  constexpr int IN_FLIGHT = sizeof(Value) > 8 ? 4 : 8;
  const i64 grid = i64(gridDim.x) * THREADS;
  T sums[1] = {};
  for (i64 first = thread_in_grid(); first < size; first += IN_FLIGHT * grid) {
    Value loaded[IN_FLIGHT];
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) loaded[j] = first + j * grid < size ? load_once(values + first + j * grid) : Value{};
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++)
      sums[0] = SQUARED ? add_dot(sums[0], loaded[j], loaded[j]) : add(sums[0], convert<T>(loaded[j]));
  }
  sum_ctas(sums, blockIdx.x, gridDim.x, partials, arrivals, [&](int, T total) { *out = total; });
}

// One thread a value of the result, whose blocks have C rows of R if TRANSPOSED.
template <class Value, class Number, int R, int C, bool TRANSPOSED, int ITEMS>
KERNEL take_blocks(const Value* __restrict__ blocks, const Number* __restrict__ numbers, Value* __restrict__ out, i64 size) {
  for_each_item<ITEMS>(size, [&](u64 i) {
    const u32 k = i % (R * C);
    out[i] = blocks[i64(numbers[i / (R * C)]) * (R * C) + (TRANSPOSED ? k % R * C + k / R : k)];
  });
}

// The places are distinct. One thread an element, of rows of `width`.
template <class T, class Index>
KERNEL add_at(const T* __restrict__ terms, i64 size, i64 width, const Index* __restrict__ places,
              STRIDED T* __restrict__ out, i64 out_step, i64 out_column_step) {
  for_each_item<1>(size, [&](i64 i) {
    T* const sum = out + (width == 1 ? places[i] * out_step : places[i / width] * out_step + i % width * out_column_step);
    *sum = add(*sum, terms[i]);
  });
}

// Adds two independent hashes of each (position, word) to sums[0] and sums[1].
template <class Word, int ITEMS>
KERNEL digest(const Word* __restrict__ words, i64 size, u64* __restrict__ sums) {
  u64 hashes[2] = {};
  for_each_item<ITEMS>(size, [&](i64 i) {
    for (int k = 0; k < 2; k++) hashes[k] += scramble(scramble(2 * i + k + 1) ^ words[i]);
  });
  for (int k = 0; k < 2; k++) {
    const u64 sum = sum_lanes(hashes[k], 32);
    if (lane() == 0) atomic_add(sums + k, sum);
  }
}
