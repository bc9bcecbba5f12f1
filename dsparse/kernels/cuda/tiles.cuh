// A tile is one CTA's share of a matrix: a range of its blocks, and the block rows they lie in.
// Tiles are of nearly equal size, however long or short the rows are.
#include "threads.cuh"

struct Tile {
  i64 first_row, begin, last_row, end;

  // `cuts` holds a (row, block) pair for each boundary between tiles.
  INLINE Tile(const i64* cuts, i64 tile) {
    const Pack<i64, 2> from = as_pack<2>(cuts)[tile], to = as_pack<2>(cuts)[tile + 1];
    first_row = from.at[0], begin = from.at[1], last_row = to.at[0], end = to.at[1];
  }

  INLINE int blocks() const { return end - begin; }

  template <class Offset> INLINE i64 row_of(const Offset* indptr, i64 block) const {
    return first_row + count_below(indptr + first_row + 1, Offset(last_row - first_row), block + 1);
  }
};
