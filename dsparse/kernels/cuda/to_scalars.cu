// BSR to CSR. A block row's values keep their range of the array, and only change their order in
// it. `cut_off` is null, or counts the columns past the shape's edge in all earlier block rows.
#include "tiles.cuh"

// A thread writes PACK neighbouring entries, and finds their block. Every value is read once, in
// runs of C that share their cache lines with what the same CTA reads next. Any CTAs past the
// tiles only help with the rows.
template <class Value, class Index, class Offset, class Column, class Position, int R, int C,
          int PACK, int TILE, bool OVERHANG>
KERNEL to_scalars(const Offset* __restrict__ indptr, i64 row_count, const i64* __restrict__ cuts, i64 tiles,
                  const Value* __restrict__ data, const Index* __restrict__ indices, i64 rows,
                  i64 columns, const i64* __restrict__ cut_off, Value* __restrict__ out_data,
                  Column* __restrict__ out_indices, Position* __restrict__ out_indptr) {
  using Unsigned = typename Bits<sizeof(Position)>::type;
  constexpr int IN_FLIGHT = 4;
  __shared__ Pack<Offset, 2> extents[TILE];
  __shared__ i64 block_rows[OVERHANG ? TILE : 1];

  for_each_in_grid(rows + 1, [&](u64 row) {
    const auto columns_before = [&](i64 i) { return i64(indptr[i]) * C - (OVERHANG && cut_off ? cut_off[i] : 0); };
    const i64 r = row % R, before = columns_before(row / R);
    out_indptr[row] = before * R + r * (columns_before((row + R - 1) / R) - before);
  });
  if (blockIdx.x >= tiles) return;

  const Tile tile(indptr, row_count, cuts, TILE, blockIdx.x);
  for (int block = threadIdx.x; block < tile.blocks(); block += THREADS) {
    const i64 row = tile.row_of(indptr, tile.begin + block);
    extents[block] = {{indptr[row], indptr[row + 1] - indptr[row]}};
    if (OVERHANG) block_rows[block] = row;
  }
  __syncthreads();

  const u32 size = tile.blocks() * R * C;
  for (u32 done = threadIdx.x * PACK; done < size; done += IN_FLIGHT * THREADS * PACK) {
    // Threads past the end repeat the last item: behind a branch, each load would wait its turn.
    const auto item_at = [&](int j) { return smaller<u32>(done + j * THREADS * PACK, size - PACK); };
    Pack<Value, PACK> values[IN_FLIGHT];
    Index block_columns[IN_FLIGHT];
    Unsigned lines[IN_FLIGHT];
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) {
      const u32 item = item_at(j);
      const Pack<Offset, 2> extent = extents[item / (R * C)];
      const Unsigned first = extent.at[0], length = extent.at[1];
      const Unsigned line = (Unsigned(tile.begin) - first) * R + item / C;
      const Unsigned r = line / length, block = first + line % length;
      values[j] = *as_pack<PACK>(data + ((block * R + r) * C + item % C));
      block_columns[j] = indices[block];
      lines[j] = r;
    }
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) {
      const u32 item = item_at(j);
      const i64 column = i64(block_columns[j]) * C + item % C;
      i64 place = tile.begin * R * C + item;
      if (OVERHANG) {
        const i64 row = block_rows[item / (R * C)];
        if (row * R + i64(lines[j]) >= rows || column >= columns) continue;
        if (cut_off) place -= cut_off[row] * R + i64(lines[j]) * (cut_off[row + 1] - cut_off[row]);
      }
      Pack<Column, PACK> pack;
#pragma unroll
      for (int k = 0; k < PACK; k++) pack.at[k] = column + k;
      store_pack(out_data + place, values[j]);
      store_pack(out_indices + place, pack);
    }
  }
}
