// The largest or the least of stored values.
#include "tiles.cuh"

template <bool LARGEST, class T> INLINE void offer(T* holder, T value) {
  using Word = typename Bits<sizeof(T)>::type;
  Word* const target = reinterpret_cast<Word*>(holder);
  for (Word held = load_past_l1(target); beats<LARGEST>(value, bit_cast<T>(held));) {
    const Word found = atomicCAS(target, held, bit_cast<Word>(value));
    held = found == held ? bit_cast<Word>(value) : found;
  }
}

// Raises, or lowers, `out` to the stored values of each row or column. Along rows, a warp first
// finds its best for each.
template <class Value, class Index, class Offset, bool BY_ROW, bool LARGEST, int TILE>
KERNEL find_extremes(const Offset* __restrict__ indptr, i64 row_count, const i64* __restrict__ cuts,
                     const Value* __restrict__ data, const Index* __restrict__ indices, Value* out) {
  for_each_block<TILE>(indptr, row_count, cuts, [&](i64 entry, i64 row, bool) {
    Value value = data[entry];
    if constexpr (BY_ROW) {
      const int own = row, next = shuffle(own, lane() + 1);
      for (int distance = 1; distance < 32; distance *= 2) {
        const Value below = shuffle(value, lane() - distance);
        if (shuffle(own, lane() - distance) == own && beats<LARGEST>(below, value)) value = below;
      }
      if (lane() < 31 && next == own) return;
    }
    offer<LARGEST>(out + (BY_ROW ? row : indices[entry]), value);
  });
}

// The same for all the values. A thread takes every grid-th, and a CTA first finds its best.
template <class Value, bool LARGEST>
KERNEL find_extreme(const Value* __restrict__ data, i64 size, Value* out) {
  constexpr int IN_FLIGHT = 64 / sizeof(Value);
  const i64 grid = i64(gridDim.x) * THREADS;
  Value best = data[0];
  for (i64 first = thread_in_grid(); first < size; first += IN_FLIGHT * grid) {
    Value loaded[IN_FLIGHT];
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) loaded[j] = load_once(data + smaller(first + j * grid, size - 1));
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) best = beats<LARGEST>(loaded[j], best) ? loaded[j] : best;
  }
  for (int mask = 16; mask > 0; mask /= 2)
    if (const Value other = shuffle_xor(best, mask); beats<LARGEST>(other, best)) best = other;
  __shared__ Value bests[WARPS];
  if (lane() == 0) bests[threadIdx.x / 32] = best;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (const Value other : bests) best = beats<LARGEST>(other, best) ? other : best;
  offer<LARGEST>(out, best);
}
