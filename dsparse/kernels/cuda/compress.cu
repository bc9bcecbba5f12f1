// The second pass of compression: it reads the marks and the marked entries, and writes those.
#include "marks.cuh"

// If RELABELS, each column becomes its rank among the marked columns.
template <class Value, class Index, class Offset, class Position, bool RELABELS>
KERNEL copy_marked(u32* marks, i64 words, u32* column_marks, i64 column_words,
                   const Value* __restrict__ data, const Index* __restrict__ indices,
                   const Offset* __restrict__ indptr, i64 rows, Value* __restrict__ out_data,
                   Index* __restrict__ out_indices, Position* __restrict__ out_indptr) {
  const Marks kept(marks, words);
  kept.for_each([&](i64 first, int k) { return Entry<Value, Index>{data[first + k], indices[first + k]}; },
                [&](Entry<Value, Index> entry, i64 rank) {
                  out_data[rank] = entry.value;
                  out_indices[rank] = RELABELS ? Marks(column_marks, column_words).rank(entry.column) : entry.column;
                });
  for_each_in_grid(rows + 1, [&](i64 row) { out_indptr[row] = kept.rank(indptr[row]); });
}

// Adds one to the count of each marked value's column.
template <class Index, int R, int C>
KERNEL count_columns(u32* marks, i64 words, const Index* __restrict__ indices, i64* __restrict__ counts) {
  Marks(marks, words).for_each(
      [&](i64 first, int k) {
        const u64 value = first + k;
        return i64(indices[value / (R * C)]) * C + i64(value % C);
      },
      [&](i64 column, i64) { atomic_add(counts + column, i64(1)); });
}
