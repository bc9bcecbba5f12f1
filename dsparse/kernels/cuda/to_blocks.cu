// CSR to BSR, with the same work for every thread however long the rows are. A block's leader is
// its first entry. Marking the leaders counts the blocks, and ranking them puts them in order.
#include "marks.cuh"
#include "tiles.cuh"

// As count_below, in one read where all are below: rows of one block row are usually alike.
template <class T, class Size> INLINE Size count_below_likely_all(const T* sorted, Size size, i64 bound) {
  return size == 0 || sorted[size - 1] < bound ? size : count_below(sorted, Size(size - 1), bound);
}

// Whether a row above `row` in its block row has an entry in `block_column`.
template <int R, int C, class Index, class Offset>
__device__ __noinline__ bool is_above(const Index* indices, const Offset* indptr, i64 row,
                                      Index block_column) {
  for (; u64(row) % R != 0; row--) {
    const Offset start = indptr[row - 1], length = indptr[row] - start;
    const Offset at = count_below(indices + start, length, i64(block_column) * C);
    if (at < length && indices[start + at] / C == block_column) return true;
  }
  return false;
}

// It reads the indices once, and those of the row above from the caches. An entry's twin is at the
// same place in the row above, and usually in the same block, which spares a search.
template <class Index, class Offset, int R, int C, int TILE>
KERNEL mark_leaders(const Index* __restrict__ indices, const Offset* __restrict__ indptr,
                    const i64* __restrict__ cuts, u32* __restrict__ bits) {
  using Unsigned = typename Bits<sizeof(Index)>::type;
  constexpr int PASSES = TILE / THREADS;
  const Tile tile(cuts, blockIdx.x);
  prefetch_tile(indices + tile.begin, tile.blocks());
  const u32* rows = list_rows<TILE>(tile, indptr);
  u32 may_lead = 0;
#pragma unroll
  for (int pass = 0; pass < PASSES; pass++) {
    const int place = smaller<int>(pass * THREADS + threadIdx.x, tile.blocks() - 1);
    const u32 row = rows[place];
    const Offset entry = Offset(tile.begin) + place, start = indptr[row];
    const Offset twin = entry - start + indptr[row - (row % R != 0)];
    const Unsigned block_column = Unsigned(indices[entry]) / C;
    const bool follows = (entry > start) & (Unsigned(indices[entry - (entry > 0)]) / C == block_column);
    const bool has_twin = (twin < start) & (Unsigned(indices[twin]) / C == block_column);
    may_lead |= u32(!(follows | has_twin)) << pass;
  }
  // Each thread searches for its own candidates, so that a warp waits only for its busiest lane.
  u32 leads = may_lead;
#pragma unroll 1
  for (; may_lead; may_lead &= may_lead - 1) {
    const int pass = __ffs(may_lead) - 1, place = pass * THREADS + threadIdx.x;
    if (place >= tile.blocks() || (rows[place] % R != 0 &&
        is_above<R, C>(indices, indptr, rows[place], Index(indices[tile.begin + place] / C))))
      leads ^= 1u << pass;
  }
#pragma unroll 1
  for (int place = threadIdx.x; place - lane() < tile.blocks(); place += THREADS, leads >>= 1) {
    const u32 marks = __ballot_sync(WHOLE_WARP, leads & 1);
    if (lane() == 0) bits[u64(tile.begin + place) / 32] = marks;
  }
}

// A thread takes a leader, and counts the leaders to its left in each row of its block row.
template <class Index, class Offset, class BlockIndex, int R, int C>
KERNEL place_blocks(u32* leaders, i64 words, const Index* __restrict__ indices,
                    const Offset* __restrict__ indptr, i64 rows, const i64* __restrict__ cuts,
                    i64 entries_a_tile, BlockIndex* __restrict__ out_indices) {
  const Marks marks(leaders, words);
  const auto find_place = [&](i64 first, int k) {
    const i64 entry = first + k, block_column = indices[entry] / C;
    const i64 own_row = Tile(cuts, entry / entries_a_tile).row_of(indptr, entry);
    const i64 first_row = own_row / R * R, last_row = smaller(first_row + R, rows);
    const i64 end = marks.rank(indptr[last_row]);
    i64 before = marks.rank(indptr[first_row]), place = before;
    for (i64 row = first_row; before < end; row++) {
      const Offset start = indptr[row], stop = indptr[row + 1];
      const i64 after = marks.rank(stop);
      if (row == own_row) place += marks.rank(entry) - before;
      else if (after > before)
        place += marks.rank(start + count_below(indices + start, stop - start, block_column * C)) - before;
      before = after;
    }
    return Entry<i64, BlockIndex>{place, BlockIndex(block_column)};
  };
  marks.for_each(find_place, [&](auto found, i64) { out_indices[found.value] = found.column; });
}

// First a thread finds the entries of one line (a row of a block), then it moves PACK values. The
// zeros are written just before, and meet the values in the L2 cache. If the blocks are FULL there
// is nothing to search for, so the indices are hardly read, and the blocks' columns are written here.
template <class Value, class Index, class Offset, class BlockIndex, class BlockOffset, int R, int C,
          int PACK, int LINES, bool FULL>
KERNEL fill_blocks(const Value* __restrict__ data, const Index* __restrict__ indices,
                   const Offset* __restrict__ indptr, i64 rows, const i64* __restrict__ cuts,
                   Value* __restrict__ out_data, BlockIndex* out_indices,
                   const BlockOffset* __restrict__ out_indptr) {
  using Unsigned = typename Bits<sizeof(Index)>::type;
  constexpr int IN_FLIGHT = 4;
  __shared__ Offset firsts[LINES];
  __shared__ int counts[FULL ? 1 : LINES];
  const Tile tile(cuts, blockIdx.x);
  const u32 tile_lines = tile.blocks() * R;

  for (u32 done = 0; done < tile_lines; done += LINES) {
    const u32 lines = smaller<u32>(LINES, tile_lines - done);
    if (done > 0) __syncthreads();
#pragma unroll 1
    for (u32 line = threadIdx.x; line < lines; line += THREADS) {
      const i64 block = tile.begin + (done + line) / R, block_row = tile.row_of(out_indptr, block);
      const i64 r = (done + line) % R, first_block = out_indptr[block_row];
      const i64 at_most_before = (block - first_block) * C;
      if constexpr (FULL) {
        firsts[line] = (first_block * R + r * (out_indptr[block_row + 1] - first_block)) * C + at_most_before;
      } else {
        const i64 row = block_row * R + r, column = i64(out_indices[block]) * C;
        const Offset start = indptr[smaller(row, rows)], stop = indptr[smaller(row + 1, rows)];
        const Offset searched = smaller<i64>(stop - start, at_most_before);
        const Offset first = start + count_below_likely_all(indices + start, searched, column);
        firsts[line] = first;
        counts[line] = count_below_likely_all(indices + first, int(smaller<i64>(stop - first, C)), column + C);
      }
    }
    const u32 size = lines * C;
    Value* out = out_data + (tile.begin * R + done) * C;
    if constexpr (!FULL)
      for (u32 item = threadIdx.x; item < size; item += THREADS) out[item] = Value{};
    __syncthreads();

    for (u32 next = threadIdx.x * PACK; next < size; next += IN_FLIGHT * THREADS * PACK) {
      Pack<Value, PACK> values[IN_FLIGHT];
      u32 places[IN_FLIGHT];
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++) {
        const u32 item = next + j * THREADS * PACK, line = smaller(item, size - PACK) / C, c = item % C;
        const bool is_stored = item < size && (FULL || c < counts[line]);
        const Offset entry = is_stored ? firsts[line] + c : 0;
        values[j] = *as_pack<PACK>(data + entry);
        const u32 place = FULL ? item : line * C + u32(Unsigned(indices[entry]) % C);
        places[j] = is_stored ? place : size;
      }
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++)
        if (places[j] < size) store_pack(out + places[j], values[j]);
    }
    if (FULL && done == 0)
      for (int block = threadIdx.x; block < tile.blocks(); block += THREADS)
        out_indices[tile.begin + block] = indices[firsts[block * R]] / C;
  }
}
