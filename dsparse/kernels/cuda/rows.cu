// Operations that need each block's row. A CTA takes a tile.
#include "marks.cuh"
#include "tiles.cuh"

template <class Offset, class Row, int TILE>
KERNEL write_rows(const Offset* __restrict__ indptr, const i64* __restrict__ cuts, Row* __restrict__ out) {
  for_each_block<TILE>(indptr, cuts, [&](i64 block, i64 row, bool is_own) {
    if (is_own) out[block] = row;
  });
}

// The tiles are those of the result, whose k-th row is row `rows[k]` of the source.
template <class Value, class Index, class Offset, class Row, class Position, int TILE>
KERNEL gather_rows(const Position* __restrict__ out_indptr, const i64* __restrict__ cuts,
                   const Value* __restrict__ data, const Index* __restrict__ indices,
                   const Offset* __restrict__ indptr, const Row* __restrict__ rows,
                   Value* __restrict__ out_data, Index* __restrict__ out_indices) {
  for_each_block<TILE>(out_indptr, cuts, [&](i64 entry, i64 row, bool is_own) {
    const i64 source = indptr[rows[row]] + (entry - out_indptr[row]);
    if (is_own) out_data[entry] = data[source], out_indices[entry] = indices[source];
  });
}

// The terms of a sparse product: as `gather_rows`, but the k-th row is multiplied by factors[k].
template <class T, class Index, class Offset, class Row, int TILE>
KERNEL write_terms(const i64* __restrict__ out_indptr, const i64* __restrict__ cuts,
                   const T* __restrict__ factors, const Row* __restrict__ rows, const T* __restrict__ data,
                   const Index* __restrict__ indices, const Offset* __restrict__ indptr,
                   T* __restrict__ out_data, Index* __restrict__ out_indices) {
  for_each_block<TILE>(out_indptr, cuts, [&](i64 entry, i64 row, bool is_own) {
    const i64 source = indptr[rows[row]] + (entry - out_indptr[row]);
    if (is_own) out_data[entry] = multiply(factors[row], data[source]), out_indices[entry] = indices[source];
  });
}

struct Match { i64 place; bool is_found; };

// Where a column is, or would go, in a row of another matrix.
template <class Index, class Offset>
INLINE Match find(const Index* indices, const Offset* indptr, i64 row, Index column) {
  const Offset start = indptr[row], stop = indptr[row + 1];
  const Offset place = start + count_below(indices + start, stop - start, column);
  return {place, place < stop && indices[place] == column};
}

// Each lane names a block to copy, or -1 for zeros, and its place, or -1 for none. The warp copies
// them together, so that the values of a large block are coalesced.
template <int BLOCK, class Value>
INLINE void copy_blocks(const Value* __restrict__ data, i64 source, Value* __restrict__ out, i64 place) {
#pragma unroll 4
  for (int i = lane(); i < 32 * BLOCK; i += 32) {
    const i64 from = BLOCK == 1 ? source : shuffle(source, i / BLOCK), to = BLOCK == 1 ? place : shuffle(place, i / BLOCK);
    const Value value = from >= 0 && to >= 0 ? load_read_only(data + from * BLOCK + i % BLOCK) : Value{};
    if (to >= 0) out[to * BLOCK + i % BLOCK] = value;
  }
}

// The other matrix's blocks, or zeros, at the places of this one's.
template <class Value, class Index, class Offset, class OtherOffset, int BLOCK, int TILE>
KERNEL gather_matches(const Offset* __restrict__ indptr, const i64* __restrict__ cuts,
                      const Index* __restrict__ indices, const Value* __restrict__ other_data,
                      const Index* __restrict__ other_indices, const OtherOffset* __restrict__ other_indptr,
                      Value* __restrict__ out) {
  for_each_block<TILE>(indptr, cuts, [&](i64 block, i64 row, bool is_own) {
    const Match other = find(other_indices, other_indptr, row, indices[block]);
    copy_blocks<BLOCK>(other_data, other.is_found ? other.place : -1, out, is_own ? block : -1);
  });
}

// Marks the blocks that the other matrix lacks. Tiles start at multiples of 32.
template <class Index, class Offset, class OtherOffset, int TILE>
KERNEL mark_lone(const Offset* __restrict__ indptr, const i64* __restrict__ cuts,
                 const Index* __restrict__ indices, const Index* __restrict__ other_indices,
                 const OtherOffset* __restrict__ other_indptr, u32* __restrict__ bits) {
  for_each_block<TILE>(indptr, cuts, [&](i64 block, i64 row, bool is_own) {
    const bool is_lone = is_own && !find(other_indices, other_indptr, row, indices[block]).is_found;
    const u32 marks = __ballot_sync(WHOLE_WARP, is_lone);
    if (lane() == 0) bits[block / 32] = marks;
  });
}

// Puts one matrix's blocks at their places in the union, with the other's or zeros beside them.
// The marks are those of the second matrix's lone blocks, which are all that it has to place.
template <class Value, class OtherValue, class Index, class Offset, class OtherOffset, int BLOCK, bool IS_FIRST, int TILE>
KERNEL spread_over_union(const Offset* __restrict__ indptr, const i64* __restrict__ cuts,
                         const Value* __restrict__ data, const Index* __restrict__ indices,
                         const OtherValue* __restrict__ other_data, const Index* __restrict__ other_indices,
                         const OtherOffset* __restrict__ other_indptr, const u32* __restrict__ bits,
                         const u16* __restrict__ before_word, const i64* __restrict__ before_group,
                         Value* __restrict__ out, OtherValue* __restrict__ other_out,
                         Index* __restrict__ out_indices) {
  const Marks lone{bits, before_word, before_group};
  for_each_block<TILE>(indptr, cuts, [&](i64 block, i64 row, bool is_own) {
    i64 place = -1, match = -1;
    if (is_own && (IS_FIRST || bits[block / 32] >> block % 32 & 1)) {
      const Match other = find(other_indices, other_indptr, row, indices[block]);
      place = IS_FIRST ? block + lone.rank(other.place) : other.place + lone.rank(block);
      match = other.is_found ? other.place : -1;
      out_indices[place] = indices[block];
    }
    copy_blocks<BLOCK>(data, block, out, place);
    copy_blocks<BLOCK>(other_data, match, other_out, place);
  });
}
