// Sorting the entries of each row, and summing those that then lie side by side.
#include "marks.cuh"
#include "tiles.cuh"

// A stable merge sort of the rows in a tile, in place. A thread keeps its entries in registers, and
// at each level finds their new places by a search of the neighbouring run in shared memory. It
// publishes whether a row is split between tiles.
template <class Offset, class Index, class Value, int TILE>
KERNEL sort_tiles(const Offset* __restrict__ indptr, const i64* __restrict__ cuts, Index* indices, Value* data,
                  u64* tally) {
  constexpr int ITEMS = TILE / THREADS, TOGETHER = ITEMS < 4 ? ITEMS : 4;
  __shared__ Index sorted[ITEMS * THREADS];
  const Tile tile(cuts, blockIdx.x);
  const int size = tile.blocks();
  prefetch_tile(indices + tile.begin, size), prefetch_tile(data + tile.begin, size);
  const u32* rows = list_rows<TILE>(tile, indptr);

  Index columns[ITEMS] = {};
  int starts[ITEMS] = {}, lengths[ITEMS] = {}, places[ITEMS] = {}, longest = 0;
#pragma unroll
  for (int j = 0; j < ITEMS; j++) {
    const int i = j * THREADS + threadIdx.x;
    if (i >= size) continue;
    sorted[i] = columns[j] = indices[tile.begin + i];
    starts[j] = larger<i64>(indptr[rows[i]] - tile.begin, 0), places[j] = i - starts[j];
    lengths[j] = smaller<i64>(indptr[rows[i] + 1] - tile.begin, size) - starts[j];
    longest = larger(longest, lengths[j]);
  }

  for (int width = 1; __syncthreads_or(width < longest); width *= 2) {
#pragma unroll
    for (int first = 0; first < ITEMS; first += TOGETHER) {
      // `below` moves up through the neighbouring run, by steps that every thread takes alike.
      int below[TOGETHER], last[TOGETHER];
      Index bound[TOGETHER];
#pragma unroll
      for (int k = 0, j = first; k < TOGETHER; k++, j++) {
        const int other = (places[j] ^ width) & -width;
        below[k] = starts[j] + other - 1, last[k] = starts[j] + smaller(other + width, lengths[j]) - 1;
        bound[k] = columns[j] + ((places[j] & width) != 0);
        places[j] = (places[j] & ~width) - below[k];
      }
      for (int step = width; step > 0; step /= 2) {
#pragma unroll
        for (int k = 0; k < TOGETHER; k++)
          if ((below[k] + step <= last[k]) & (sorted[smaller(below[k] + step, TILE - 1)] < bound[k])) below[k] += step;
      }
#pragma unroll
      for (int k = 0; k < TOGETHER; k++) places[first + k] += below[k];
    }
    __syncthreads();
#pragma unroll
    for (int j = 0; j < ITEMS; j++)
      if (width < lengths[j]) sorted[starts[j] + places[j]] = columns[j];
  }

  Value values[ITEMS];
#pragma unroll
  for (int j = 0; j < ITEMS; j++)
    if (lengths[j] > 1) values[j] = data[tile.begin + j * THREADS + threadIdx.x];
  __syncthreads();
#pragma unroll
  for (int j = 0; j < ITEMS; j++) {
    if (lengths[j] <= 1) continue;
    indices[tile.begin + j * THREADS + threadIdx.x] = sorted[j * THREADS + threadIdx.x];
    data[tile.begin + starts[j] + places[j]] = values[j];
  }
  as_tally(tally).publish_any(tile.begin > indptr[tile.first_row]);
}

// Shuffles move 32 bits or more.
template <class T> INLINE auto widen(T value) {
  if constexpr (sizeof(T) < 4) return i32(value);
  else return value;
}

// Marks the first entry of each run that has one row and one column. A CTA takes a tile.
template <class Offset, class Index, int TILE>
KERNEL mark_runs(const Offset* __restrict__ indptr, i64 row_count, const i64* __restrict__ cuts,
                 const Index* __restrict__ indices, u32* __restrict__ bits) {
  for_each_block<TILE>(indptr, row_count, cuts, [&](i64 entry, i64 row, bool is_own) {
    const bool is_first = (entry == indptr[row]) | (indices[entry] != indices[entry - (entry > 0)]);
    const u32 marks = __ballot_sync(WHOLE_WARP, is_own & is_first);
    if (lane() == 0) bits[entry / 32] = marks;
  });
}

// One thread sums the values of one run. Its warp helps with a long one.
template <class Value, class Index, class Offset, class Position>
KERNEL sum_duplicates(u32* marks, i64 words, const Value* __restrict__ data, const Index* __restrict__ indices,
                      const Offset* __restrict__ indptr, i64 rows, Value* __restrict__ out_data,
                      Index* __restrict__ out_indices, Position* __restrict__ out_indptr) {
  using Sum = decltype(widen(Value{}));
  const Marks firsts(marks, words);
  for_each_in_grid(rows + 1, [&](i64 row) { out_indptr[row] = firsts.rank(indptr[row]); });
  const Marks::List runs = firsts.list();
  if (!runs.count) return;
  // The warp's last run ends at the next mark, which is usually near.
  const i64 size = indptr[rows], past = smaller(runs.first_item + 32 * 32, size);
  const auto is_next = [&](i64 k) { return firsts.rank(past + k + 1) > runs.first_rank + runs.count; };
  i64 beyond = first_where(smaller<i64>(32, size - past), is_next);
  if (beyond == 32) beyond = first_where(size - past, is_next);
  const auto start_of = [&](int run) { return run < runs.count ? runs.first_item + runs.items[run] : past + beyond; };
  for (int run = lane(); run - lane() < runs.count; run += 32) {
    const i64 start = start_of(run), stop = start_of(run + 1), inside = smaller(start, size - 1);
    const Index column = indices[inside];
    Sum sum = widen(data[inside]);
    if (__any_sync(WHOLE_WARP, stop - start > 1)) {
      const Sum rest = sum_runs<Sum, 1>(start + 1, stop - start - 1, 1, [&](i64 k) { return widen(data[k]); });
      if (stop - start > 1) sum = add(sum, rest);
    }
    if (run < runs.count) out_data[runs.first_rank + run] = convert<Value>(sum), out_indices[runs.first_rank + run] = column;
  }
}
