#include "tiles.cuh"

// One thread finds one cut by a binary search of indptr. A tile holds `step` items, where a block
// is one item and a row's end is `row_weight`. A cut that falls within `slack` blocks of a row's
// start moves back to it, so that short rows are never split.
template <class Offset>
KERNEL cut_tiles(const Offset* __restrict__ indptr, i64 rows, i64 blocks, i64 row_weight, i64 step,
                 i64 slack, i64* __restrict__ cuts, i64 tiles) {
  const i64 cut = thread_in_grid();
  if (cut > tiles) return;
  const i64 items = smaller(cut * step, rows * row_weight + blocks);
  i64 row = 0;
  for (i64 above = rows + 1; above - row > 1;) {
    const i64 middle = (row + above) / 2;
    if (middle * row_weight + indptr[middle] <= items) row = middle;
    else above = middle;
  }
  const i64 block = items - row * row_weight, row_start = indptr[row];
  cuts[2 * cut] = row;
  cuts[2 * cut + 1] = block - row_start <= slack ? row_start : block;
}
