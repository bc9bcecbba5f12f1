// out = alpha * A @ x + beta * y, for CSR and BSR of any block size.
//
// A line is one row of one block. A CTA takes one tile, and of tall blocks one band of their lines.
// First LANES threads multiply each line by its part of x, and leave the sum in shared memory.
// Then teams add up the lines of each row. A row that is cut between tiles is finished by the CTA
// that ends last, always in the same order. The matrix is read once, and x through the caches.
#include "products.cuh"
#include "tiles.cuh"

template <class Value, class Index, class Offset, class X, class Y, class Alpha, class Beta, class T,
          int R, int C, int BAND, int LANES, int PASSES, int PACK, int X_PACK, int STEP, int SLACK,
          bool OVERHANG, bool X_STRIDED>
KERNEL spmv(const Value* __restrict__ data, const Index* __restrict__ indices,
            const Offset* __restrict__ indptr, i64 rows, i64 columns, const i64* __restrict__ cuts,
            T* pieces, u32* arrivals, STRIDED const X* __restrict__ x, i64 x_step, STRIDED const Y* y,
            i64 y_step, Alpha alpha, Beta beta, STRIDED T* out, i64 out_step) {
  constexpr int BANDS = (R + BAND - 1) / BAND, LINES_A_PASS = THREADS / LANES;
  __shared__ T line_sums[LINES_A_PASS * PASSES];

  const i64 tile_number = blockIdx.x / BANDS;
  const int band_start = blockIdx.x % BANDS * BAND;
  const Tile tile(cuts, tile_number);
  const int blocks = tile.blocks();

  // A segment is what the tile holds of one row of the matrix. Few segments get wide teams.
  const int whole_rows = tile.last_row - tile.first_row;
  const int segments = (whole_rows + (tile.last_row * R < rows)) * BAND;
  const int team_shift = smaller(5, __clz(smaller(segments, THREADS) - 1) - __clz(THREADS - 1));
  const int width = 1 << team_shift, team = threadIdx.x >> team_shift;
  const auto load_extent = [&](int segment) {
    const Offset* at = indptr + tile.first_row + u32(smaller(segment, segments - 1)) / BAND;
    return Pack<Offset, 2>{{at[0], at[1]}};
  };
  Pack<Offset, 2> extent = load_extent(team);

  if (blocks > 0) {
    const u32 member = threadIdx.x % LANES, first_line = threadIdx.x / LANES;
    const Value* tile_data = rebased(data + tile.begin * R * C + member * PACK);
    const Index* tile_indices = rebased(indices + tile.begin);
    // Threads past the tile's end repeat its last line, so that no load waits behind a branch.
    u32 lines[PASSES];
    Index block_columns[PASSES];
    T sums[PASSES] = {};
#pragma unroll
    for (int pass = 0; pass < PASSES; pass++) {
      const u32 line = smaller<u32>(first_line + pass * LINES_A_PASS, blocks * BAND - 1);
      lines[pass] = BANDS == 1 ? line : line / BAND * R + smaller<u32>(band_start + line % BAND, R - 1);
      block_columns[pass] = load_once(tile_indices + line / BAND);
    }

#pragma unroll(C <= 8 * LANES * PACK ? 8 : 1)
    for (int done = 0; done < C; done += LANES * PACK) {
      const int c = done + member * PACK;
      if (C % (LANES * PACK) != 0 && c >= C) break;
      Pack<Value, PACK> values[PASSES];
#pragma unroll
      for (int pass = 0; pass < PASSES; pass++)
        values[pass] = load_once(as_pack<PACK>(tile_data + u64(lines[pass]) * C + done));
#pragma unroll
      for (int pass = 0; pass < PASSES; pass++) {
#pragma unroll
        for (int k = 0; k < PACK; k += X_PACK) {
          const i64 column = i64(block_columns[pass]) * C + c + k;
          Pack<X, X_PACK> factors{};
          if (!OVERHANG || column < columns)
            factors = *as_pack<X_PACK>(x + (X_STRIDED ? column * x_step : column));
#pragma unroll
          for (int j = 0; j < X_PACK; j++)
            sums[pass] = multiply_add(convert<T>(values[pass].at[k + j]), convert<T>(factors.at[j]),
                                      sums[pass]);
        }
      }
    }
#pragma unroll
    for (int pass = 0; pass < PASSES; pass++) {
      const T sum = sum_lanes(sums[pass], LANES);
      if (member == 0) line_sums[first_line + pass * LINES_A_PASS] = sum;
    }
  }
  __syncthreads();

  const int teams = THREADS >> team_shift, first_in_warp = (threadIdx.x & ~31) >> team_shift;
  for (int done = 0; done + first_in_warp < segments; done += teams) {
    const u32 segment = done + team;
    if (done > 0) extent = load_extent(segment);
    const i64 block_row = tile.first_row + segment / BAND;
    const int r = band_start + segment % BAND;
    const i64 row = block_row * R + r;
    const bool starts_here = extent.at[0] >= Offset(tile.begin), ends_here = segment < whole_rows * BAND;
    const int first = starts_here ? extent.at[0] - Offset(tile.begin) : 0;
    const int stop = ends_here ? extent.at[1] - Offset(tile.begin) : blocks;
    const bool exists = segment < segments && (R == 1 || (r < R && row < rows)) && (ends_here || stop > first);

    T sum = sum_runs<T, BAND>(int(first * BAND + segment % BAND), exists ? stop - first : 0, width,
                              [&](int line) { return line_sums[line]; });
    bool finishes = exists && (lane() & (width - 1)) == 0;

    const bool is_cut = finishes && !(starts_here && ends_here);
    if (__any_sync(WHOLE_WARP, is_cut)) {
      // Each tile has two slots a line: for a row that starts in it, and for one that it continues.
      constexpr int SLOTS = BANDS * BAND;
      const i64 first_tile = (block_row + extent.at[0] + SLACK) / STEP;
      const i64 later_tiles = (block_row + extent.at[1]) / STEP - first_tile;
      if (is_cut) {
        pieces[(2 * tile_number + !starts_here) * SLOTS + r] = sum;
        finishes = arrive(arrivals + first_tile * SLOTS + r, later_tiles + 1);
      }
      const bool collects = is_cut && finishes;
      const T later = sum_runs<T, 2 * SLOTS>((2 * first_tile + 3) * SLOTS + r,
                                             collects ? later_tiles : 0, 1,
                                             [&](i64 slot) { return load_past_l1(pieces + slot); });
      if (collects) sum = add(load_past_l1(pieces + 2 * first_tile * SLOTS + r), later);
    }
    if (finishes) out[row * out_step] = scale_and_add(sum, alpha, beta, y + row * y_step);
  }
}
