// The steps of compression and counting, other than making the marks.
#include "marks.cuh"

// A TEAM of lanes takes a block. Each stops at the first large value that it meets.
template <class Value, class Tol, int BLOCK, int TEAM>
KERNEL find_large_blocks(const Value* __restrict__ data, i64 blocks, Tol tol, bool* __restrict__ out) {
  const i64 block = thread_in_grid() / TEAM;
  const int member = lane() % TEAM;
  bool is_found = false;
  for (int k = member; block < blocks && k < BLOCK && !is_found; k += TEAM) is_found = is_large(data[block * BLOCK + k], tol);
  const u32 finders = __ballot_sync(WHOLE_WARP, is_found) >> lane() << (32 - TEAM);
  if (block < blocks && member == 0) out[block] = finders;
}

// Reads the marks and the marked entries, and writes those.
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
