// Bringing each stored value together with its element of another array. A CTA takes a tile.
#include "marks.cuh"
#include "tiles.cuh"

struct Match { i64 place; bool is_found; };

// Where a column is, or would go, in a row of another matrix.
template <class Index, class Offset>
INLINE Match find(const Index* indices, const Offset* indptr, i64 row, Index column) {
  const Offset start = indptr[row], stop = indptr[row + 1];
  const Offset place = start + count_below(indices + start, stop - start, column);
  return {place, place < stop && indices[place] == column};
}

// The products with the other matrix's blocks, or zeros, at the places of this one's. It publishes
// whether the other has a value that is not finite, which would show at its own places too.
template <class Offset, class Value, class Index, class OtherValue, class OtherOffset, class T, int BLOCK, int TILE>
KERNEL multiply_matches(const Offset* __restrict__ indptr, i64 row_count, const i64* __restrict__ cuts, i64 tiles,
                        const Value* __restrict__ data, const Index* __restrict__ indices,
                        const OtherValue* __restrict__ other_data, const Index* __restrict__ other_indices,
                        const OtherOffset* __restrict__ other_indptr, i64 other_size, T* __restrict__ out, u64* tally) {
  if (blockIdx.x < tiles)
    for_each_block<TILE>(indptr, row_count, cuts, [&](i64 block, i64 row, bool is_own) {
      const Match other = find(other_indices, other_indptr, row, indices[block]);
      for_each_value<BLOCK>([&](auto owner, int k) {
        const i64 place = owner(block) * BLOCK + k;
        const OtherValue factor = value_of<BLOCK>(other_data, owner(other.is_found ? other.place : -1), k);
        const T product = multiply(convert<T>(load_once(data + place)), convert<T>(factor));
        if (owner(int(is_own))) out[place] = product;
      });
    });
  T zero{};
  for_each_in_grid(other_size, [&](i64 i) { zero = multiply_add(convert<T>(other_data[i]), T{}, zero); });
  as_tally(tally).publish_any(!is_zero(zero));
}

// Marks the blocks that the other matrix lacks. Tiles start at multiples of 32.
template <class Index, class Offset, class OtherOffset, int TILE>
KERNEL mark_lone(const Offset* __restrict__ indptr, i64 row_count, const i64* __restrict__ cuts,
                 const Index* __restrict__ indices, const Index* __restrict__ other_indices,
                 const OtherOffset* __restrict__ other_indptr, u32* __restrict__ bits) {
  for_each_block<TILE>(indptr, row_count, cuts, [&](i64 block, i64 row, bool is_own) {
    const bool is_lone = is_own && !find(other_indices, other_indptr, row, indices[block]).is_found;
    const u32 marks = __ballot_sync(WHOLE_WARP, is_lone);
    if (lane() == 0) bits[block / 32] = marks;
  });
}

enum { KEEP_BOTH, ADD, SUBTRACT, MAXIMUM, MINIMUM };

template <int OPERATION, class T> INLINE T operate(T a, T b) {
  if constexpr (OPERATION >= MAXIMUM) return beats<OPERATION == MAXIMUM>(b, a) ? b : a;
  else return add(a, OPERATION == SUBTRACT ? negate(b) : b);
}

// Writes the union of two matrices, given the marks of the second's lone blocks, and publishes
// whether a block, or a lane's share of a large one, became zero.
// The two's tiles alternate, so that their stores meet in the L2 cache.
template <class Offset, class Value, class Index, class OtherOffset, class OtherValue, class Position,
          int BLOCK, int OPERATION, int TILE>
KERNEL unite(const Offset* __restrict__ indptr, i64 row_count, const i64* __restrict__ cuts,
             const Value* __restrict__ data, const Index* __restrict__ indices,
             const OtherOffset* __restrict__ other_indptr, const i64* __restrict__ other_cuts,
             const OtherValue* __restrict__ other_data, const Index* __restrict__ other_indices,
             i64 first_tiles, i64 tiles, u32* marks, i64 words, Value* __restrict__ out,
             OtherValue* __restrict__ other_out, Index* __restrict__ out_indices,
             Position* __restrict__ out_indptr, u64* tally) {
  const Marks lone(marks, words);
  bool has_zero = false;
  // The whole warp must call it. Each of the three may be -1.
  const auto put = [&](i64 block, i64 other_block, i64 place) {
    if constexpr (OPERATION == KEEP_BOTH) {
      copy_blocks<BLOCK>(data, block, out, place), copy_blocks<BLOCK>(other_data, other_block, other_out, place);
    } else {
      u32 nonzero = 0;
      for_each_value<BLOCK>([&](auto owner, int k) {
        const Value term = value_of<BLOCK>(other_data, owner(other_block), k);
        const Value result = operate<OPERATION>(value_of<BLOCK>(data, owner(block), k), term);
        if (const i64 to = owner(place); to >= 0) out[to * BLOCK + k] = result;
        nonzero |= u32(!is_zero(result)) << owner(lane());
      });
      for (int mask = 16; BLOCK > 1 && mask > 0; mask /= 2) nonzero |= shuffle_xor(nonzero, mask);
      has_zero |= place >= 0 && !(nonzero >> lane() & 1);
    }
  };
  const auto place_own = [&](i64 block, i64 row, bool is_own) {
    const Match other = find(other_indices, other_indptr, row, indices[block]);
    const i64 place = block + lone.rank(other.place);
    if (is_own) out_indices[place] = indices[block];
    put(block, other.is_found ? other.place : -1, is_own ? place : -1);
  };
  const auto place_lone = [&](i64 block, i64 row, bool is_own) {
    i64 place = -1;
    if (is_own && lone.has(block)) {
      place = find(indices, indptr, row, other_indices[block]).place + lone.rank(block);
      out_indices[place] = other_indices[block];
    }
    put(-1, place < 0 ? -1 : block, place);
  };

  if (const i64 cta = blockIdx.x; cta < tiles) {  // any others only help with the rows
    const i64 tile = first_tiles * cta / tiles;
    if (first_tiles * (cta + 1) / tiles > tile) for_each_block<TILE>(indptr, row_count, cuts, place_own, tile);
    else for_each_block<TILE>(other_indptr, row_count, other_cuts, place_lone, cta - tile);
  }
  for_each_in_grid(row_count + 1, [&](i64 row) { out_indptr[row] = indptr[row] + lone.rank(other_indptr[row]); });
  as_tally(tally).publish_any(has_zero);
}

// Multiplies each value by its element of a dense array. A step of 0 broadcasts that.
template <class Offset, class Value, class Index, class X, class T, int R, int C, int TILE>
KERNEL scale_blocks(const Offset* __restrict__ indptr, i64 row_count, const i64* __restrict__ cuts,
                    const Value* __restrict__ data, const Index* __restrict__ indices, i64 rows, i64 columns,
                    STRIDED const X* __restrict__ dense, i64 row_step, i64 column_step, T* __restrict__ out) {
  for_each_block<TILE>(indptr, row_count, cuts, [&](i64 block, i64 block_row, bool is_own) {
    const Index block_column = C > 1 || column_step ? indices[block] : 0;
    for_each_value<R * C>([&](auto owner, int k) {
      const i64 row = i64(owner(u32(block_row))) * R + k / C, column = i64(owner(block_column)) * C + k % C;
      const i64 place = owner(block) * (R * C) + k;
      const bool is_inside = R * C == 1 || (row < rows && column < columns);
      const X factor = is_inside ? dense[row * row_step + column * column_step] : X{};
      const T product = multiply(convert<T>(load_once(data + place)), convert<T>(factor));
      if (owner(int(is_own))) out[place] = product;
    });
  });
}
