// The runs of a packed matrix. The blocks keep their CSR order: a thread takes a run of RUN of
// them, a warp a slice of 32 runs, and then the next slice of its strip. So the work is the same
// for any row lengths, and there is no padding but at the very end. A product reads each value
// once, and for each block a bit and the bytes of its column that differ within the slice.
#include "products.cuh"
#include "sums.cuh"

// The slice's least column; how many bytes of the others it needs; how many rows end before it;
// and how many empty rows lie before its rows, or -1 if some lie among them.
template <class Index> struct alignas(4 * sizeof(Index)) Header { Index base, planes, rank, skipped; };

template <class Index> INLINE i64 row_of(const Header<Index>& header, const Index* rows, i64 rank) {
  return header.skipped < 0 ? rows[rank] : rank + header.skipped;
}

// What one thread reads of a slice. The first packs of values are on their way before any is used.
template <class Stored, int RUN, int BLOCK, int PACK, int SURE_PLANES, int PLANES> struct Run {
  static constexpr int PACKS = RUN * BLOCK / PACK, AHEAD = 96 / (PACK * sizeof(Stored));
  const Pack<Stored, PACK>* source;
  Pack<Stored, PACK> packs[PACKS];
  Pack<u32, (RUN + 3) / 4> bytes[PLANES];
  u32 ends;

  template <class Index>
  INLINE Run(const Stored* values, const u8* planes, const u32* end_bits, i64 slices, i64 slice,
             const Header<Index>& header) {
    const u64 first = (slice * 32 + lane()) * RUN;
    const auto load_plane = [&](int p) {
      const auto* at = reinterpret_cast<const typename Bits<RUN>::type*>(planes + p * slices * 32 * RUN + first);
      if constexpr (RUN < 4) bytes[p].at[0] = load_once(at);
      else bytes[p] = bit_cast<Pack<u32, RUN / 4>>(load_once(at));
    };
#pragma unroll
    for (int p = 0; p < SURE_PLANES; p++) load_plane(p);
    ends = load_once(end_bits + first / 32);
    source = rebased(as_pack<PACK>(values) + slice * PACKS * 32 + lane());
#pragma unroll
    for (int p = 0; p < smaller(AHEAD, PACKS); p++) packs[p] = load_once(source + 32 * p);
#pragma unroll
    for (int p = SURE_PLANES; p < PLANES; p++) {
      bytes[p] = {};
      if (p < header.planes) load_plane(p);
    }
    __syncwarp();  // or the compiler loads the values only after x, to save registers
    ends = ends >> first % 32 & ((1u << RUN) - 1);
  }

  INLINE u32 column_past_base(int k) const {
    u32 column = 0;
#pragma unroll
    for (int p = 0; p < PLANES; p++)
      column = __byte_perm(column, bytes[p].at[k / 4], 0x3210 + ((4 + k % 4 - p) << 4 * p));
    return column;
  }

  // Must be called for i = 0, 1, 2 and so on.
  INLINE Stored value(int i) {
    const int next = i / PACK + AHEAD;
    if (i % PACK == 0 && next < PACKS) packs[next] = load_once(source + 32 * next);
    return packs[i / PACK].at[i % PACK];
  }
};

// A warp packs one slice. `labels` is null, or gives each column another number.
template <class Stored, class Column, class Index, int RUN, int BLOCK, int PACK, int PLANES>
KERNEL fill_runs(const Stored* __restrict__ data, const Column* __restrict__ indices,
                 const Column* __restrict__ labels, i64 blocks, i64 slices,
                 Stored* __restrict__ values, u8* __restrict__ planes, Index* __restrict__ headers) {
  const i64 slice = thread_in_grid() / 32, first = thread_in_grid() * RUN;
  if (slice >= slices) return;
  i64 columns[RUN], least = ~0ull >> 1, most = 0;
#pragma unroll
  for (int k = 0; k < RUN; k++) {
    const Column column = indices[smaller(first + k, blocks - 1)];
    columns[k] = labels ? labels[column] : column;
    least = smaller(least, columns[k]), most = larger(most, columns[k]);
  }
  for (int mask = 16; mask > 0; mask /= 2)
    least = smaller(least, shuffle_xor(least, mask)), most = larger(most, shuffle_xor(most, mask));
  if (lane() == 0) headers[4 * slice] = least, headers[4 * slice + 1] = (71 - __clzll((most - least) | 1)) / 8;
#pragma unroll
  for (int p = 0; p < PLANES; p++) {
    Pack<u8, RUN> bytes;
#pragma unroll
    for (int k = 0; k < RUN; k++) bytes.at[k] = (columns[k] - least) >> 8 * p;
    store_pack(planes + p * slices * 32 * RUN + first, bytes);
  }
#pragma unroll 4
  for (int done = 0; done < RUN * BLOCK; done += PACK) {
    Pack<Stored, PACK> pack;
#pragma unroll
    for (int j = 0; j < PACK; j++)
      pack.at[j] = first * BLOCK + done + j < blocks * BLOCK ? data[first * BLOCK + done + j] : Stored{};
    store_pack(values + (slice * RUN * BLOCK + done) * 32 + lane() * PACK, pack);
  }
}

// Sums of rows wait in shared memory, `room` rows for each warp, to be written side by side. A
// strip leaves two pieces for `finish_rows`: its sum up to the first row's end, and after the last.
// If CACHED, a CTA keeps the first `cached` entries of x in shared memory, and takes many strips.
template <class Stored, class Value, class Index, class X, class Y, class Alpha, class Beta, class T,
          int R, int C, int RUN, int PACK, int SURE_PLANES, int PLANES, bool CODED, bool CACHED,
          bool OVERHANG, bool X_STRIDED>
KERNEL multiply_runs(const Stored* __restrict__ values, const Value* __restrict__ dictionary,
                     const u8* __restrict__ planes, const u32* __restrict__ end_bits,
                     const Index* __restrict__ headers, const Index* __restrict__ row_list, i64 slices,
                     i64 rows, i64 columns, STRIDED const X* __restrict__ x, i64 x_step,
                     STRIDED const Y* y, i64 y_step, Alpha alpha, Beta beta, STRIDED T* out,
                     i64 out_step, T* __restrict__ pieces, i64 strip_slices, i64 room, i64 cached) {
  const u32 warp = shuffle(threadIdx.x / 32, 0);  // shows the compiler that the lanes agree
  T* const shared = dynamic_shared<T>();
  T* const row_sums = shared + u32(cached) + warp * u32(room) * R;
  if constexpr (CACHED) {
#pragma unroll 8
    for (u32 i = threadIdx.x; i < cached; i += THREADS) shared[i] = convert<T>(x[i]);
    __syncthreads();
  }

  const u32 strip_size = strip_slices, all_slices = slices;
  for (u32 strip = blockIdx.x * WARPS + warp; strip * strip_size < all_slices; strip += gridDim.x * WARPS) {
    T sums[R] = {};
    T* head = pieces + i64(strip) * 2 * R;
    bool head_is_open = true;
    const u32 stop = smaller(all_slices, (strip + 1) * strip_size);
    for (u32 slice = strip * strip_size; slice < stop; slice++) {
      const Header<Index> header = reinterpret_cast<const Header<Index>*>(headers)[slice];
      Run<Stored, RUN, R * C, PACK, SURE_PLANES, PLANES> run(values, planes, end_bits, slices, slice, header);

      X factors[RUN][C];
      const i64 step = X_STRIDED ? x_step : 1, first_column = i64(header.base) * C;
      const X* from_base = rebased(x + first_column * step);
#pragma unroll
      for (int k = 0; k < RUN; k++) {
#pragma unroll
        for (int c = 0; c < C; c++) {
          const i64 past_base = i64(run.column_past_base(k)) * C + c;
          const bool reads = CACHED ? u32(first_column + past_base) >= u32(cached)
                                    : !OVERHANG || first_column + past_base < columns;
          factors[k][c] = reads ? load_read_only(from_base + past_base * step) : X{};
        }
      }
      const int ends_so_far = running_sum(__popc(run.ends)), ends = __shfl_sync(WHOLE_WARP, ends_so_far, 31);
      if constexpr (CACHED) {
#pragma unroll
        for (int k = 0; k < RUN; k++) {
          const u32 column = u32(header.base) + run.column_past_base(k);
          if (column < u32(cached)) factors[k][0] = convert<X>(shared[column]);
        }
      }

      T* const first_sum = row_sums + (ends_so_far - __popc(run.ends)) * R;
      T* next_sum = first_sum;
#pragma unroll
      for (int k = 0; k < RUN; k++) {
#pragma unroll
        for (int i = 0; i < R * C; i++)
          sums[i / C] = multiply_add(decode<T, CODED>(run.value(k * R * C + i), dictionary),
                                     convert<T>(factors[k][i % C]), sums[i / C]);
        if (run.ends >> k & 1) {
#pragma unroll
          for (int r = 0; r < R; r++) *next_sum++ = sums[r], sums[r] = T{};
        }
      }

      // What is left belongs to the next row that ends: in a later lane, or in a later slice.
      const u32 lanes_with_ends = __ballot_sync(WHOLE_WARP, run.ends != 0);
      const int reach = smaller(lane(), __clz(lanes_with_ends << (31 - lane())));
#pragma unroll
      for (int r = 0; r < R; r++) {
        const T carried = shuffle(running_sum(sums[r], reach), lane() - 1);
        if (run.ends && lane() > 0) first_sum[r] = add(carried, first_sum[r]);
        sums[r] = lane() == 0 ? carried : T{};
      }

      __syncwarp();
#pragma unroll 1
      for (u32 i = lane(); i < ends * R; i += 32) {
        const i64 row = row_of(header, row_list, i64(header.rank) + i / R) * R + i % R;
        if (head_is_open && i < R) head[i] = row_sums[i];
        else if (R == 1 || row < rows) out[row * out_step] = scale_and_add(row_sums[i], alpha, beta, y + row * y_step);
      }
      head_is_open &= ends == 0;
      __syncwarp();
    }
    if (lane() == 0) {
#pragma unroll
      for (int r = 0; r < R; r++) {
        if (head_is_open) head[r] = T{};
        head[R + r] = sums[r];
      }
    }
  }
}

// A team of `width` threads adds up the pieces of one row. An empty row has none.
template <class Index, class Y, class Alpha, class Beta, class T, int R>
KERNEL finish_rows(const Index* __restrict__ late_rows, const u32* __restrict__ late_indptr, i64 count,
                   i64 rows, i64 width, const T* __restrict__ pieces, STRIDED const Y* y, i64 y_step, Alpha alpha,
                   Beta beta, STRIDED T* out, i64 out_step) {
  const i64 team = thread_in_grid() >> (__ffs(width) - 1), late = smaller(team / R, count - 1), r = team % R;
  const i64 row = i64(late_rows[late]) * R + r, first = late_indptr[late], stop = late_indptr[late + 1];
  const bool exists = team < count * R && row < rows;
  const T sum = sum_runs<T, R, 16>(first * R + r, exists ? stop - first : 0, width, [&](i64 i) { return pieces[i]; });
  if (exists && (lane() & (width - 1)) == 0) out[row * out_step] = scale_and_add(sum, alpha, beta, y + row * y_step);
}

// One thread an entry: x in the order of the popular columns.
template <class Index, class X, class T>
KERNEL gather_popular(const Index* __restrict__ popular, i64 count, STRIDED const X* __restrict__ x,
                      i64 x_step, T* __restrict__ out) {
  const i64 i = thread_in_grid();
  if (i < count) out[i] = convert<T>(x[popular[i] * x_step]);
}

// out += alpha * A.T @ x, by atomic additions. A warp takes a slice, or if CACHED every grid-th.
// `ranks` rows are not empty.
template <class Stored, class Value, class Index, class Column, class X, class Alpha, class T, int R,
          int C, int RUN, int PACK, int SURE_PLANES, int PLANES, bool CODED, bool CACHED>
KERNEL add_runs_transposed(const Stored* __restrict__ values, const Value* __restrict__ dictionary,
                           const u8* __restrict__ planes, const u32* __restrict__ end_bits,
                           const Index* __restrict__ headers, const Index* __restrict__ row_list,
                           i64 slices, i64 rows, i64 columns, const Column* __restrict__ popular,
                           i64 ranks, STRIDED const X* __restrict__ x, i64 x_step, Alpha alpha,
                           STRIDED T* __restrict__ out, i64 out_step, i64 cached, i64 copies) {
  const ColumnSums<T, CACHED> totals(out, out_step, cached, copies);
  const T a = read_scalar<T>(alpha);
  for (i64 slice = thread_in_grid() / 32; slice < slices; slice += i64(gridDim.x) * WARPS) {
    const Header<Index> header = reinterpret_cast<const Header<Index>*>(headers)[slice];
    Run<Stored, RUN, R * C, PACK, SURE_PLANES, PLANES> run(values, planes, end_bits, slices, slice, header);
    const i64 first_rank = i64(header.rank) + running_sum(__popc(run.ends)) - __popc(run.ends);
#pragma unroll
    for (int k = 0; k < RUN; k++) {
      const i64 rank = first_rank + __popc(run.ends & ((1u << k) - 1));
      const i64 first_row = row_of(header, row_list, smaller(rank, ranks - 1)) * R;
      T sums[C] = {};
#pragma unroll
      for (int i = 0; i < R * C; i++) {
        const T factor = R == 1 || first_row + i / C < rows ? convert<T>(x[(first_row + i / C) * x_step]) : T{};
        sums[i % C] = multiply_add(decode<T, CODED>(run.value(k * R * C + i), dictionary), factor, sums[i % C]);
      }
      const i64 label = i64(header.base) + run.column_past_base(k);
      const i64 first_column = (popular ? popular[label] : label) * C;
#pragma unroll
      for (int c = 0; c < C; c++)
        if (rank < ranks && first_column + c < columns) totals.add_to(first_column + c, scaled(sums[c], a));
    }
    if (!CACHED) return;
  }
  totals.flush();
}
