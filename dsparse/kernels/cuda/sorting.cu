// Sorting the entries of each row, and summing those that then lie side by side.
#include "tiles.cuh"

// A stable merge sort of the rows in a tile, in place. A thread keeps its entries in registers, and
// at each level finds their new places by a search of the neighbouring run in shared memory.
template <class Offset, class Index, class Value, int TILE>
KERNEL sort_tiles(const Offset* __restrict__ indptr, const i64* __restrict__ cuts, Index* indices, Value* data) {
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
}

// Shuffles move 32 bits or more.
template <class T> INLINE auto widen(T value) {
  if constexpr (sizeof(T) < 4) return i32(value);
  else return value;
}

// One thread sums the values of one run, in order. Its warp helps with a long one.
template <class Value, class Index, class Offset>
KERNEL sum_duplicates(const Value* __restrict__ data, const Index* __restrict__ indices,
                      const Offset* __restrict__ starts, i64 runs, Value* __restrict__ out_data,
                      Index* __restrict__ out_indices) {
  const i64 run = thread_in_grid(), start = starts[smaller(run, runs)], stop = starts[smaller(run + 1, runs)];
  using Sum = decltype(widen(Value{}));
  const Sum sum = sum_runs<Sum, 1>(start, stop - start, 1, [&](i64 k) { return widen(data[k]); });
  if (run < runs) out_data[run] = convert<Value>(sum), out_indices[run] = indices[start];
}
