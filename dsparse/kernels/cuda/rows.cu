// Moving whole rows. Where a kernel takes `cuts`, a CTA takes a tile.
#include "tally.cuh"
#include "tiles.cuh"

template <class Offset, class Row, int TILE>
KERNEL write_rows(const Offset* __restrict__ indptr, i64 row_count, const i64* __restrict__ cuts,
                  Row* __restrict__ out) {
  for_each_block<TILE>(indptr, row_count, cuts, [&](i64 block, i64 row, bool is_own) {
    if (is_own) out[block] = row;
  });
}

// The length of the k-th of `size` picked rows of single entries, and zero for the place past them.
template <int R, int C, class Index, class Offset, class Row>
INLINE i64 picked_length(const Index* indices, const Offset* indptr, i64 columns, const Row* rows, i64 size, i64 k) {
  const i64 block_row = u64(rows[smaller(k, size - 1)]) / R, stop = indptr[block_row + 1];
  i64 length = (stop - indptr[block_row]) * C;
  if (u64(columns) % C && length) length -= larger<i64>(0, (i64(indices[stop - 1]) + 1) * C - columns);
  return k < size ? length : 0;
}

// The first pass of the picked rows' indptr: how many entries come before each CTA's rows.
template <class Index, class Offset, class Row, int R, int C, int ITEMS>
KERNEL count_picked(const Index* __restrict__ indices, const Offset* __restrict__ indptr, i64 columns,
                    const Row* __restrict__ rows, i64 size, i64* before_cta, u64* tally) {
  i64 sum = 0;
#pragma unroll
  for (int j = 0; j < ITEMS; j++)
    sum += picked_length<R, C>(indices, indptr, columns, rows, size, (i64(blockIdx.x) * ITEMS + j) * THREADS + threadIdx.x);
  as_tally(tally).publish_total(sum_cta(sum), before_cta);
}

template <class Index, class Offset, class Row, class Position, int R, int C, int ITEMS>
KERNEL place_picked(const Index* __restrict__ indices, const Offset* __restrict__ indptr, i64 columns,
                    const Row* __restrict__ rows, i64 size, const i64* __restrict__ before_cta,
                    Position* __restrict__ out) {
  scan_items<ITEMS>(
      i64(blockIdx.x) * ITEMS * THREADS, size + 1, before_cta[blockIdx.x],
      [&](i64 k) { return picked_length<R, C>(indices, indptr, columns, rows, size, k); },
      [&](i64 k, i64 sum) { out[k] = sum; });
}

// The tiles are those of the CSR result, whose k-th row is row `rows[k]` of the source. For the
// terms of a sparse product it is SCALED by factors[k].
template <class Position, class Value, class Index, class Offset, class Row, class Column, int R, int C,
          bool SCALED, int TILE>
KERNEL gather_rows(const Position* __restrict__ out_indptr, i64 row_count, const i64* __restrict__ cuts,
                   const Value* __restrict__ data, const Index* __restrict__ indices,
                   const Offset* __restrict__ indptr, const Row* __restrict__ rows,
                   const Value* __restrict__ factors, Value* __restrict__ out_data,
                   Column* __restrict__ out_indices) {
  for_each_block<TILE>(out_indptr, row_count, cuts, [&](i64 entry, i64 k, bool is_own) {
    const typename Bits<sizeof(Position)>::type along = entry - out_indptr[k];
    const u64 row = rows[k], block = indptr[row / R] + i64(along / C);
    Value value = data[(block * R + row % R) * C + along % C];
    if constexpr (SCALED && !is_half<Value>) value = multiply(factors[k], value);
    if (is_own) out_data[entry] = value, out_indices[entry] = Column(indices[block]) * C + along % C;
  });
}

// Each row goes to its next free place in a wider matrix, `shift` block columns to the right.
template <class Offset, class Value, class Index, class Position, class Column, int BLOCK, int TILE>
KERNEL append_rows(const Offset* __restrict__ indptr, i64 row_count, const i64* __restrict__ cuts,
                   const Value* __restrict__ data, const Index* __restrict__ indices,
                   const Position* __restrict__ next_free, i64 shift, Value* __restrict__ out_data,
                   Column* __restrict__ out_indices) {
  for_each_block<TILE>(indptr, row_count, cuts, [&](i64 block, i64 row, bool is_own) {
    const i64 place = next_free[row] + (block - indptr[row]);
    if (is_own) out_indices[place] = indices[block] + shift;
    copy_blocks<BLOCK>(data, block, out_data, is_own ? place : -1);
  });
}
