// Marks the values of a 2-D array that are not small, and counts the marks. Each row starts a new
// word. The values are read once, and the marks are a 32nd of their number.
#include "marks.cuh"

// For values that lie along rows: a warp makes 32 words, one ballot each.
template <class Value, class Tol>
KERNEL mark_along_rows(STRIDED const Value* __restrict__ values, i64 rows, i64 columns, i64 row_step,
                       i64 column_step, Tol tol, u32* marks, i64 words, u64* tally) {
  const i64 words_a_row = larger<i64>(1, (columns + 31) / 32), first_word = thread_in_grid() - lane();
  i64 row = first_word / words_a_row, column = first_word % words_a_row * 32;
  const auto test = [&](Value value) { return is_large(value, tol); };
  u32 mine = 0;
  if (row < rows && column + 32 * 32 <= columns) {
    const Value* first = values + row * row_step + (column + lane()) * column_step;
    mine = ballot_words([&](int word) { return first[word * 32 * column_step]; }, test);
  } else if (row < rows) {  // the words run on into later rows
    mine = ballot_words(
        [&](int) {
          const bool is_inside = row < rows && column + lane() < columns;
          const Value value = is_inside ? values[row * row_step + (column + lane()) * column_step] : Value{};
          if ((column += 32) >= columns) column = 0, row++;
          return value;
        },
        test);
  }
  Marks(marks, words).set(mine, tally);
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

// For bits that another kernel set. As a template, it is not compiled along with each of the others.
template <class Word>
KERNEL count_marks(const Word* __restrict__ bits, u32* marks, i64 words, u64* tally) {
  Marks(marks, words).set(thread_in_grid() < words ? bits[thread_in_grid()] : 0, tally);
}

// Marks the items of a list that always rises. A thread looks for those of its word.
template <class Item>
KERNEL mark_listed(const Item* __restrict__ items, i64 size, u32* marks, i64 words, u64* tally) {
  const i64 first = thread_in_grid() * 32;
  u32 mine = 0;
  for (i64 k = count_below(items, size, first); k < size && items[k] < first + 32; k++) mine |= 1u << (items[k] - first);
  Marks(marks, words).set(mine, tally);
}

// Marks the entries whose columns are marked.
template <class Index>
KERNEL mark_by_column(const Index* __restrict__ indices, i64 size, u32* column_marks, i64 column_words,
                      u32* marks, i64 words, u64* tally) {
  const Marks wanted(column_marks, column_words);
  const i64 first = (thread_in_grid() - lane()) * 32 + lane();
  const u32 mine = ballot_words([&](int word) { return first + word * 32 < size ? indices[first + word * 32] : -1; },
                                [&](Index column) { return wanted.has(larger<Index>(column, 0)) & (column >= 0); });
  Marks(marks, words).set(mine, tally);
}

// out[i] is the rank of the item i * step or, given `items`, of items[min(i * step, last)].
template <class Item, class Rank>
KERNEL rank_items(u32* marks, i64 words, const Item* __restrict__ items, i64 last, i64 step,
                  Rank* __restrict__ out, i64 size) {
  const i64 i = thread_in_grid();
  if (i < size) out[i] = Marks(marks, words).rank(items ? items[smaller(i * step, last)] : i * step);
}
