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

// The row of each of a tile's blocks, in shared memory: far cheaper than a search for each. The
// whole CTA must call it.
template <int MOST_BLOCKS, class Offset> INLINE const u32* list_rows(const Tile& tile, const Offset* indptr) {
  constexpr int PASSES = (MOST_BLOCKS + THREADS - 1) / THREADS;
  __shared__ u32 rows[PASSES * THREADS];
  if (tile.last_row - tile.first_row > 8 * PASSES * THREADS) {  // nearly all of the rows are empty
    for (int i = threadIdx.x; i < tile.blocks(); i += THREADS) rows[i] = tile.row_of(indptr, tile.begin + i);
    __syncthreads();
    return rows;
  }
  u32* const mine = rows + threadIdx.x;
#pragma unroll
  for (int pass = 0; pass < PASSES; pass++) mine[pass * THREADS] = ~0u;
  __syncthreads();
  // Each row marks its first block, and the first of each 32 that it goes on into.
  for (i64 row = tile.first_row + threadIdx.x; row <= tile.last_row; row += THREADS) {
    const int start = row > tile.first_row ? indptr[row] - tile.begin : 0;
    const int stop = row < tile.last_row ? indptr[row + 1] - tile.begin : tile.blocks();
    for (int i = start; i < stop; i = (i | 31) + 1) rows[i] = row;
  }
  __syncthreads();
#pragma unroll
  for (int pass = 0; pass < PASSES; pass++) {
    const u32 row = mine[pass * THREADS], marked = __ballot_sync(WHOLE_WARP, row != ~0u);
    mine[pass * THREADS] = shuffle(row, lane() - __clz(marked << (31 - lane())));
  }
  __syncthreads();
  return rows;
}

// visit(block, row, is_own) for a tile of up to TILE blocks. It may use the whole warp: lanes past
// the tile's end get its last block again, which is not their own.
template <int TILE, class Offset, class Visit>
INLINE void for_each_block(const Offset* indptr, const i64* cuts, Visit visit) {
  const Tile tile(cuts, blockIdx.x);
  const u32* rows = list_rows<TILE>(tile, indptr);
#pragma unroll 4
  for (int first = threadIdx.x - lane(); first < tile.blocks(); first += THREADS) {
    const int place = smaller(first + lane(), tile.blocks() - 1);
    visit(tile.begin + place, i64(rows[place]), first + lane() < tile.blocks());
  }
}
