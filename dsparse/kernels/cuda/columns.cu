#include "sums.cuh"

// A thread takes ITEMS entries a turn, and adds one to the count of each one's column.
template <class Index, class Offset, int ITEMS, bool CACHED>
KERNEL count_entries(const Index* __restrict__ indices, i64 size, Offset* counts, i64 cached, i64 copies) {
  const ColumnSums<Offset, CACHED> sums(counts, 1, cached, copies);
  for (i64 first = i64(blockIdx.x) * ITEMS * THREADS; first < size; first += i64(gridDim.x) * ITEMS * THREADS) {
    Index columns[ITEMS];
#pragma unroll
    for (int j = 0; j < ITEMS; j++) columns[j] = load_once(indices + smaller(first + j * THREADS + threadIdx.x, size - 1));
#pragma unroll
    for (int j = 0; j < ITEMS; j++)
      if (first + j * THREADS + threadIdx.x < size) sums.add_to(columns[j], Offset(1));
  }
  sums.flush();
}
