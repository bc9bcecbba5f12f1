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

  // Of tiles of `step` blocks. If `cuts` is null the whole CTA searches, which spares a launch.
  template <class Offset> INLINE Tile(const Offset* indptr, i64 rows, const i64* cuts, i64 step, i64 tile) {
    if (cuts) {
      *this = Tile(cuts, tile);
      return;
    }
    begin = tile * step, end = smaller<i64>(begin + step, indptr[rows]);
    const Range range = find_range(rows - 1, [&](i64 row, int side) { return indptr[row + 1] > (side ? end - 1 : begin); });
    first_row = range.first, last_row = range.last;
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

// A block of more values has a whole warp, and a tile of them has WARPS blocks; see `tile_size`.
[[maybe_unused]] constexpr int LARGE_BLOCK = 256;

// visit(block, row, is_own) for a tile of up to TILE blocks. It may use the whole warp: lanes past
// the tile's end get its last block again, which is not their own.
template <int TILE, class Offset, class Visit>
INLINE void for_each_block(const Offset* indptr, i64 row_count, const i64* cuts, Visit visit, i64 number = blockIdx.x) {
  constexpr int LANES = TILE == WARPS ? 32 : 1;
  const Tile tile(indptr, row_count, cuts, TILE, number);
  const u32* rows = list_rows<TILE>(tile, indptr);
#pragma unroll 4
  for (int first = threadIdx.x - lane(); first < tile.blocks() * LANES; first += THREADS) {
    const int own = (first + lane()) / LANES, place = smaller(own, tile.blocks() - 1);
    visit(tile.begin + place, i64(rows[place]), own < tile.blocks());
  }
}

// The warp goes through the values of all its lanes' blocks together, so that they are coalesced.
// In visit(owner, k), owner(x) is the x of the lane whose k-th value it is.
template <int BLOCK, class Visit> INLINE void for_each_value(Visit visit) {
  constexpr bool IS_LARGE = BLOCK > LARGE_BLOCK;
#pragma unroll 4
  for (int j = 0, i = lane(); IS_LARGE ? i < BLOCK : j < BLOCK; j++, i += 32)
    visit([&](auto x) { return BLOCK == 1 || IS_LARGE ? x : shuffle(x, i / BLOCK); }, i % BLOCK);
}

// Zero, where the block is -1.
template <int BLOCK, class Value> INLINE Value value_of(const Value* data, i64 block, int k) {
  return block >= 0 ? load_read_only(data + block * BLOCK + k) : Value{};
}

// Each lane names a block to copy, or -1 for zeros, and its place, or -1 for none.
template <int BLOCK, class Value>
INLINE void copy_blocks(const Value* __restrict__ data, i64 source, Value* __restrict__ out, i64 place) {
  for_each_value<BLOCK>([&](auto owner, int k) {
    const Value value = value_of<BLOCK>(data, owner(place < 0 ? -1 : source), k);
    if (const i64 to = owner(place); to >= 0) out[to * BLOCK + k] = value;
  });
}
