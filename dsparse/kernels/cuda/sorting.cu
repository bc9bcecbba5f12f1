// What follows a sort: summing runs of duplicates, and dealing entries out to their columns.
#include "threads.cuh"

// Shuffles move 32 bits or more.
template <class T> INLINE auto widen(T value) {
  if constexpr (sizeof(T) < 4) return i32(value);
  else return value;
}

// One thread sums the values of one run, in their sorted order. Its warp helps with a long one.
template <class Value>
KERNEL sum_duplicates(const Value* __restrict__ values, const i64* __restrict__ order, i64 size,
                      const i64* __restrict__ starts, i64 runs, Value* __restrict__ out) {
  const i64 run = thread_in_grid();
  const i64 start = run < runs ? starts[run] : size, stop = run + 1 < runs ? starts[run + 1] : size;
  using Sum = decltype(widen(Value{}));
  const Sum sum = sum_runs<Sum, 1>(start, stop - start, 1, [&](i64 k) { return widen(values[order[k]]); });
  if (run < runs) out[run] = convert<Value>(sum);
}

// One thread an entry. counts[column + 1] becomes the number of entries in each column.
template <class Index, class Offset>
KERNEL count_entries(const Index* __restrict__ indices, i64 size, Offset* __restrict__ counts) {
  const i64 i = thread_in_grid();
  if (i < size) atomic_add(counts + indices[i] + 1, Offset(1));
}

// A batch of entries has been sorted by column. The first thread of each column's run (or with
// AT_END, the last) moves that column's cursor, so that between the two launches the k-th sorted
// entry belongs at cursors[its column] + k.
template <class Index, class Offset, bool AT_END>
KERNEL move_cursors(const Index* __restrict__ columns, i64 size, Offset* __restrict__ cursors) {
  const i64 k = thread_in_grid(), neighbour = AT_END ? k + 1 : k - 1;
  if (k >= size || (neighbour >= 0 && neighbour < size && columns[neighbour] == columns[k])) return;
  cursors[columns[k]] += AT_END ? k + 1 : -k;
}

// One thread moves one entry of the batch that starts at entry `first`.
template <class Value, class Offset, class Index, class Row>
KERNEL deal_entries(const Value* __restrict__ data, const Offset* __restrict__ indptr, i64 rows,
                    i64 first, const i64* __restrict__ order, const Index* __restrict__ columns,
                    i64 size, const Offset* __restrict__ cursors, Value* __restrict__ out_data,
                    Row* __restrict__ out_indices) {
  const i64 k = thread_in_grid();
  if (k >= size) return;
  const i64 entry = first + order[k], place = cursors[columns[k]] + k;
  out_data[place] = data[entry];
  out_indices[place] = count_below(indptr + 1, Row(rows), entry + 1);
}
