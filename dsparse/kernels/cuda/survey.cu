// What checks need to know of an array of indices, in one read of it.
#include "tally.cuh"

enum { LEAST, MOST, FALLS, DISORDERS, FAULTS };

// A thread takes every grid-th index, and every grid-th row. A disorder is an index that is not
// above the one before it, in the same row. Without `indptr`, all are one row.
template <class Index, class Offset>
KERNEL survey(const Index* __restrict__ indices, i64 size, const Offset* __restrict__ indptr, i64 rows,
              i64 base, u64* tally) {
  constexpr int IN_FLIGHT = 4;
  const i64 grid = i64(gridDim.x) * THREADS;
  i64 falls = 0, disorders = 0, faults = 0;
  Index least = size ? indices[0] : 0, most = least;
  for (i64 first = thread_in_grid() + 1; first < size; first += IN_FLIGHT * grid) {
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) {
      const i64 i = first + j * grid, inside = smaller(i, size - 1);
      const Index index = indices[inside], before = indices[inside - 1];
      least = smaller(least, index), most = larger(most, index);
      falls += index < before, disorders += (i < size) & (index <= before);
    }
  }
  if (indptr) {
    faults = i64(indptr[0]) != base || i64(indptr[rows]) != size + base;
    for_each_in_grid(rows, [&](i64 row) {
      const i64 start = i64(indptr[row]) - base, stop = i64(indptr[row + 1]) - base;
      faults += stop < start;
      if (0 < start && start < stop && stop <= size) disorders -= indices[start] <= indices[start - 1];
    });
  }
  // Offset so that the order of unsigned numbers is theirs.
  constexpr u64 ZERO = Index(-1) < Index(1) ? 1ull << 63 : 0;
  Tally& out = as_tally(tally);
  out.raise(LEAST, ~(least + ZERO)), out.raise(MOST, most + ZERO);
  out.add(FALLS, falls), out.add(DISORDERS, disorders), out.add(FAULTS, faults);
  out.publish();
}
