// Marks the values of a 2-D array that are not small, and counts the marks. Each row starts a new
// word. The values are read once, and the marks are a 32nd of their number.
#include "marks.cuh"

// Not `abs(value) > tol`, so that NaN is large.
template <class Value, class Tol> INLINE bool is_large(Value value, Tol tol) {
  return magnitude(value) > magnitude(tol);
}
template <class Real> INLINE bool is_large(Complex<Real> value, Real tol) {
  if (is_large(value.re, tol) || is_large(value.im, tol)) return true;
  if (is_zero(value.re) || is_zero(value.im)) return false;
  return is_large(convert<Real>(hypot(convert<f64>(value.re), convert<f64>(value.im))), tol);
}

// For values that lie along rows: a warp makes 32 words, one ballot each.
template <class Value, class Tol>
KERNEL mark_along_rows(STRIDED const Value* __restrict__ values, i64 rows, i64 columns, i64 row_step,
                       i64 column_step, Tol tol, u32* __restrict__ bits) {
  constexpr int IN_FLIGHT = sizeof(Value) > 4 ? 8 : 16;
  const i64 words_a_row = (columns + 31) / 32, first_word = thread_in_grid() - lane();
  i64 row = first_word / words_a_row, column = first_word % words_a_row * 32;
  if (row >= rows) return;
  u32 mine = 0;
  if (column + 32 * 32 <= columns) {
    const Value* first = values + row * row_step + (column + lane()) * column_step;
#pragma unroll 1
    for (int word = 0; word < 32; word += IN_FLIGHT) {
      Value loaded[IN_FLIGHT];
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++) loaded[j] = first[(word + j) * 32 * column_step];
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++) {
        const u32 marks = __ballot_sync(WHOLE_WARP, is_large(loaded[j], tol));
        if (lane() == word + j) mine = marks;
      }
    }
  } else {  // the words run on into later rows
#pragma unroll 1
    for (int word = 0; word < 32; word += IN_FLIGHT) {
      Value loaded[IN_FLIGHT] = {};
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++) {
        if (row < rows && column + lane() < columns)
          loaded[j] = values[row * row_step + (column + lane()) * column_step];
        column += 32;
        if (column >= columns) column = 0, row++;
      }
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++) {
        const u32 marks = __ballot_sync(WHOLE_WARP, is_large(loaded[j], tol));
        if (lane() == word + j) mine = marks;
      }
    }
  }
  if (thread_in_grid() < rows * words_a_row) bits[thread_in_grid()] = mine;
}

// For values that lie along columns: a thread makes one word, and a warp that word of 32 rows.
template <class Value, class Tol>
KERNEL mark_along_columns(STRIDED const Value* __restrict__ values, i64 rows, i64 columns,
                          i64 row_step, i64 column_step, Tol tol, u32* __restrict__ bits) {
  constexpr int IN_FLIGHT = sizeof(Value) > 4 ? 8 : 16;
  // A CTA's warps write neighbouring words, and neighbouring CTAs read neighbouring rows.
  const i64 words_a_row = (columns + 31) / 32, warp = thread_in_grid() / 32;
  const i64 side_by_side = smaller<i64>(words_a_row, WARPS), row_groups = (rows + 31) / 32;
  const i64 row = warp / side_by_side % row_groups * 32 + lane();
  const i64 word = warp / side_by_side / row_groups * side_by_side + warp % side_by_side;
  if (row >= rows || word >= words_a_row) return;
  const Value* first = values + row * row_step + word * 32 * column_step;
  const int count = smaller<i64>(32, columns - word * 32);
  u32 mine = 0;
#pragma unroll 1
  for (int bit = 0; bit < count; bit += IN_FLIGHT) {
    Value loaded[IN_FLIGHT] = {};
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++)
      if (bit + j < count) loaded[j] = first[(bit + j) * column_step];
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) mine |= u32(is_large(loaded[j], tol)) << (bit + j);
  }
  bits[row * words_a_row + word] = mine;
}

// A thread takes a word and a CTA a group. The groups' totals are left for a prefix sum.
KERNEL count_marks(const u32* __restrict__ bits, i64 words, u16* __restrict__ before_word,
                   i64* __restrict__ totals) {
  __shared__ int warp_totals[WARPS];
  const i64 word = thread_in_grid();
  const int mine = word < words ? __popc(bits[word]) : 0;
  int running = running_sum(mine);
  if (lane() == 31) warp_totals[threadIdx.x / 32] = running;
  __syncthreads();
  for (u32 warp = 0; warp < threadIdx.x / 32; warp++) running += warp_totals[warp];
  before_word[word] = running - mine;
  if (threadIdx.x == THREADS - 1) totals[blockIdx.x + 1] = running;
  if (word == 0) totals[0] = 0;
}

// One CTA turns the totals into their prefix sums. A thread takes a stretch of them.
KERNEL accumulate_totals(i64* totals, i64 size) {
  __shared__ i64 warp_totals[WARPS];
  const i64 each = (size + THREADS - 1) / THREADS, first = threadIdx.x * each, last = smaller(first + each, size);
  i64 mine = 0;
#pragma unroll 8
  for (i64 i = first; i < last; i++) mine += totals[i];
  i64 running = running_sum(mine);
  if (lane() == 31) warp_totals[threadIdx.x / 32] = running;
  __syncthreads();
  for (u32 warp = 0; warp < threadIdx.x / 32; warp++) running += warp_totals[warp];
  running -= mine;
#pragma unroll 8
  for (i64 i = first; i < last; i++) totals[i] = running += totals[i];
}

// out[i] is the rank of the item i * step or, given `items`, of items[min(i * step, last)].
template <class Item, class Rank>
KERNEL rank_items(const u32* __restrict__ bits, const u16* __restrict__ before_word,
                  const i64* __restrict__ before_group, const Item* __restrict__ items, i64 last,
                  i64 step, Rank* __restrict__ out, i64 size) {
  const i64 i = thread_in_grid();
  if (i >= size) return;
  out[i] = Marks{bits, before_word, before_group}.rank(items ? items[smaller(i * step, last)] : i * step);
}
