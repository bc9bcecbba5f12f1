// out = alpha * A.T @ X + beta * Y, where a vector is a matrix of one column. A is read once.
#include "products.cuh"
#include "sums.cuh"
#include "tiles.cuh"

// out = beta * Y comes first. One thread an element.
template <class Y, class Beta, class T, bool WIDE>
KERNEL scale(STRIDED const Y* y, i64 y_step, i64 y_column_step, Beta beta, STRIDED T* out, i64 out_step,
             i64 out_column_step, i64 rows, i64 width) {
  const i64 row = WIDE ? thread_in_grid() / width : thread_in_grid(), j = WIDE ? thread_in_grid() % width : 0;
  if (row < rows)
    out[row * out_step + j * out_column_step] =
        scale_and_add(T{}, convert<T>(1), beta, y + row * y_step + j * y_column_step);
}

// A team of lanes takes one column of a block, and adds its sums atomically. A CTA takes a tile, or
// if CACHED every grid-th.
template <class Value, class Index, class Offset, class X, class Alpha, class T, int R, int C, int TEAM,
          int TILE, bool ACROSS, bool CACHED>
KERNEL add_transposed(const Value* __restrict__ data, const Index* __restrict__ indices,
                      const Offset* __restrict__ indptr, i64 rows, i64 columns,
                      const i64* __restrict__ cuts, i64 tiles, STRIDED const X* __restrict__ x, i64 x_step,
                      i64 x_column_step, i64 width, Alpha alpha, STRIDED T* __restrict__ out,
                      i64 out_step, i64 out_column_step, i64 cached, i64 copies) {
  constexpr int IN_FLIGHT = 4, TEAMS = THREADS / TEAM;
  const T a = read_scalar<T>(alpha);
  const ColumnSums<T, CACHED> totals(out, out_step, cached, copies);
  for (u32 turn = blockIdx.x; turn < tiles; turn += gridDim.x) {
    const Tile tile(cuts, turn);
    const u32 size = tile.blocks() * C;
    prefetch_tile(data + tile.begin * R * C, size * R), prefetch_tile(indices + tile.begin, tile.blocks());
    const u32* block_rows = list_rows<TILE>(tile, indptr);
    // Of short rows, a warp takes the k-th entries of 32: in a stencil their sums lie side by side.
    const u32 length = (tile.blocks() + (tile.last_row - tile.first_row) / 2) / larger<i64>(1, tile.last_row - tile.first_row);
    const u32 across = ACROSS && length > 1 && length < 32 ? size / (32 * length) * 32 * length : 0;
    for (u32 done = threadIdx.x / TEAM; done < size; done += IN_FLIGHT * TEAMS) {
      const Value* values[IN_FLIGHT];
      Value first_values[IN_FLIGHT];
      i64 targets[IN_FLIGHT], first_rows[IN_FLIGHT];
#pragma unroll
      for (int k = 0; k < IN_FLIGHT; k++) {
        u32 item = smaller(done + k * TEAMS, size - 1);
        if (item < across) item = (item / 32 / length * 32 + item % 32) * length + item / 32 % length;
        const i64 block = tile.begin + item / C;
        values[k] = data + block * R * C + item % C;
        first_values[k] = ACROSS ? *values[k] : load_once(values[k]);
        targets[k] = i64(ACROSS ? indices[block] : load_once(indices + block)) * C + item % C;
        first_rows[k] = i64(block_rows[item / C]) * R;
      }

      for (i64 j = threadIdx.x % TEAM; j < (TEAM == 1 ? 1 : width); j += TEAM) {
        T sums[IN_FLIGHT] = {};
        for (int r = 0; r < R; r++) {
#pragma unroll
          for (int k = 0; k < IN_FLIGHT; k++) {
            if (R > 1 && first_rows[k] + r >= rows) continue;
            const T factor = convert<T>(x[(first_rows[k] + r) * x_step + j * x_column_step]);
            sums[k] = multiply_add(convert<T>(r ? values[k][r * C] : first_values[k]), factor, sums[k]);
          }
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++)
          if (done + k * TEAMS < size && (C == 1 || targets[k] < columns))
            totals.add_to(targets[k], scaled(sums[k], a), j * out_column_step);
      }
    }
    if (!CACHED) return;
    __syncthreads();
  }
  totals.flush();
}
