// out = alpha * A @ X + beta * Y for a row-major X, for CSR and BSR of any block size.
//
// A team of TEAM lanes takes one row of A, and each lane PACK columns of X: together, one panel. A
// CTA works down a long range of rows, so that the rows of X that they share stay in L1. A is read
// once for each panel. Rows of over LONG blocks are first multiplied in chunks, a warp to each.
#include "products.cuh"

template <class Value, class Index, class Column, class X, class T, int R, int C, int TEAM, int PACK>
struct Panel {
  using Sums = Pack<T, PACK>;
  const Value* data;
  const Index* indices;
  Column columns;
  const X* x;  // at this lane's columns
  i64 x_step;

  // Over `count` stored columns of row r of a block row, which count C to a block, from `first`.
  // The whole warp must call it. A team loads a batch of entries, and passes them round.
  INLINE Sums by_team(u64 first, int count, int r) const {
    constexpr int IN_FLIGHT = sizeof(T) > 8 ? 4 : 8, BATCH = TEAM > IN_FLIGHT ? TEAM : IN_FLIGHT;
    struct Batch { T values[BATCH / TEAM]; Column columns[BATCH / TEAM]; };
    const auto fetch = [&](int done) {
      Batch batch;
#pragma unroll
      for (int held = 0; held < BATCH / TEAM; held++) {
        const int k = done + held * TEAM + lane() % TEAM;
        const u64 at = first + k;
        batch.columns[held] = k < count ? Column(indices[at / C]) * C + Column(at % C) : columns;
        batch.values[held] = k < count ? convert<T>(data[(at / C * R + r) * C + at % C]) : T{};
      }
      return batch;
    };
    Sums sums{};
    Batch next = fetch(0);
    for (int done = 0; __any_sync(WHOLE_WARP, done < count); done += BATCH) {
      const Batch batch = next;
      next = fetch(done + BATCH);
#pragma unroll
      for (int group = 0; group < BATCH; group += IN_FLIGHT) {
        if (group > 0 && !__any_sync(WHOLE_WARP, done + group < count)) break;
        Pack<X, PACK> factors[IN_FLIGHT];
#pragma unroll
        for (int k = group; k < group + IN_FLIGHT; k++) {
          const Column column = shuffle(batch.columns[k / TEAM], k, TEAM);
          factors[k - group] = column < columns ? load_read_only(as_pack<PACK>(x + column * x_step)) : Pack<X, PACK>{};
        }
#pragma unroll
        for (int k = group; k < group + IN_FLIGHT; k++) {
          const T value = shuffle(batch.values[k / TEAM], k, TEAM);
#pragma unroll
          for (int j = 0; j < PACK; j++)
            sums.at[j] = multiply_add(value, convert<T>(factors[k - group].at[j]), sums.at[j]);
        }
      }
    }
    return sums;
  }

  // The same, where all teams are given one row and share it.
  INLINE Sums by_warp(u64 first, int count, int r) const {
    const int share = (count * TEAM + 31) / 32, skipped = lane() / TEAM * share;
    Sums sums = by_team(first + skipped, smaller(share, count - skipped), r);
#pragma unroll
    for (int j = 0; j < PACK; j++)
      for (int mask = TEAM; mask < 32; mask *= 2) sums.at[j] = add(sums.at[j], shuffle_xor(sums.at[j], mask));
    return sums;
  }
};

// A warp takes one row of a chunk of LONG blocks. The chunk's first and last block rows may be
// long; `pieces` has the shape (chunks, first or last, R, width).
template <class Value, class Index, class Offset, class Column, class X, class T, int R, int C,
          int TEAM, int PACK, int LONG>
KERNEL multiply_chunks(const Value* __restrict__ data, const Index* __restrict__ indices,
                       const Offset* __restrict__ indptr, Column columns,
                       STRIDED const X* __restrict__ x, i64 x_step, i64 width,
                       const i64* __restrict__ cuts, i64 chunks, i64 blocks, T* __restrict__ pieces) {
  const i64 chunk = thread_in_grid() / 32 / R, r = thread_in_grid() / 32 % R;
  if (chunk >= chunks) return;
  const i64 begin = chunk * LONG, end = smaller(begin + LONG, blocks);
  for (int is_last = 0; is_last < 2; is_last++) {
    // The row at the next cut, if it starts inside this chunk; the last chunk has no next cut.
    const i64 row = cuts[2 * (chunk + is_last)], start = indptr[row];
    if (is_last && (start <= begin || start >= end)) return;
    const i64 stop = indptr[row + 1], first = larger(start, begin);
    if (stop - start <= LONG) continue;
    for (i64 done = 0; done < width; done += TEAM * PACK) {
      const i64 j = done + lane() % TEAM * PACK;
      const Panel<Value, Index, Column, X, T, R, C, TEAM, PACK> panel{data, indices, columns, x + smaller(j, width - PACK), x_step};
      const auto sums = panel.by_warp(first * C, (smaller(stop, end) - first) * C, r);
      if (lane() < TEAM && j < width) store_pack(pieces + ((2 * chunk + is_last) * R + r) * width + j, sums);
    }
  }
}

template <class Value, class Index, class Offset, class Column, class X, class Y, class Alpha,
          class Beta, class T, int R, int C, int TEAM, int PACK, int LONG>
KERNEL spmm(const Value* __restrict__ data, const Index* __restrict__ indices,
            const Offset* __restrict__ indptr, Column columns, STRIDED const X* __restrict__ x,
            i64 x_step, i64 width, i64 rows, i64 rounds, const T* __restrict__ pieces,
            STRIDED const Y* y, i64 y_step, i64 y_column_step, Alpha alpha, Beta beta, T* out) {
  constexpr int TEAMS = THREADS / TEAM;
  const u32 panels = (width + TEAM * PACK - 1) / (TEAM * PACK);
  const i64 j = i64(blockIdx.x % panels * TEAM + lane() % TEAM) * PACK;
  const Panel<Value, Index, Column, X, T, R, C, TEAM, PACK> panel{data, indices, columns, rebased(x + smaller(j, width - PACK)), x_step};
  const auto load_extent = [&](u64 row) {
    return row < rows ? Pack<Offset, 2>{{indptr[row / R], indptr[row / R + 1]}} : Pack<Offset, 2>{};
  };

  u64 row = blockIdx.x / panels * rounds * TEAMS + threadIdx.x / TEAM;
  Pack<Offset, 2> next = load_extent(row);
  for (int left = rounds; left > 0; left--, row += TEAMS) {
    const Offset start = next.at[0], stop = next.at[1];
    next = load_extent(row + TEAMS);
    const bool is_chunked = stop - start > LONG;
    const int count = is_chunked ? 0 : (stop - start) * C;
    // A row that is far above the warp's mean would hold the others up.
    const bool is_shared = count > 16 + sum_lanes(count, 32) / 16;
    auto sums = panel.by_team(u64(start) * C, is_shared ? 0 : count, row % R);
    for (u32 owners = __ballot_sync(WHOLE_WARP, is_shared && lane() % TEAM == 0); owners; owners &= owners - 1) {
      const int owner = __ffs(owners) - 1;
      const auto whole = panel.by_warp(u64(shuffle(start, owner)) * C, shuffle(count, owner), shuffle(int(row % R), owner));
      if (lane() / TEAM == owner / TEAM) sums = whole;
    }
    if (row >= rows || j >= width) continue;

    if (is_chunked) {
#pragma unroll 4
      for (i64 chunk = start / LONG; chunk <= (stop - 1) / LONG; chunk++) {
        const auto piece = *as_pack<PACK>(pieces + ((2 * chunk + (start > chunk * LONG)) * R + row % R) * width + j);
#pragma unroll
        for (int k = 0; k < PACK; k++) sums.at[k] = add(sums.at[k], piece.at[k]);
      }
    }
#pragma unroll
    for (int k = 0; k < PACK; k++)
      sums.at[k] = scale_and_add(sums.at[k], alpha, beta, y + i64(row) * y_step + (j + k) * y_column_step);
    store_pack(out + row * width + j, sums);
  }
}
