// The diagonals of a packed matrix. A warp takes a slice of 32 * ROWS rows, and a thread ROWS of
// them, 32 apart, whose values on one diagonal lie together. So every access is coalesced. A
// product reads each value once and no index. A zero is padding, and never meets x.
#include "products.cuh"
#include "tiles.cuh"

template <int ROWS> INLINE i64 place_of(u64 row, int diagonal, int count) {
  return ((row / (32 * ROWS) * count + diagonal) * 32 + row % 32) * ROWS + row / 32 % ROWS;
}

// One thread an entry. It is a stray if it is zero, or on none of the diagonals.
template <class Stored, class Index, class Offset, class Shift, int ROWS, int TILE>
KERNEL fill_diagonals(const Offset* __restrict__ indptr, i64 row_count, const i64* __restrict__ cuts,
                      const Stored* __restrict__ data, const Index* __restrict__ indices,
                      const Shift* __restrict__ offsets, i64 count, Stored* __restrict__ values,
                      bool* __restrict__ is_stray) {
  for_each_block<TILE>(indptr, row_count, cuts, [&](i64 entry, i64 row, bool is_own) {
    if (!is_own) return;
    const Stored value = data[entry];
    const i64 offset = indices[entry] - row;
    const int diagonal = count_below(offsets, int(count - 1), offset);
    const bool fits = offsets[diagonal] == offset && !is_zero(value);
    if (fits) values[place_of<ROWS>(row, diagonal, count)] = value;
    is_stray[entry] = !fits;
  });
}

// If DOT, the matrix is square, and each slice leaves its share of vdot(x, A @ x) in `dots`.
template <class Stored, class Value, class Shift, class X, class Y, class Alpha, class Beta, class T,
          class S, int COUNT, int ROWS, int IN_FLIGHT, bool CODED, bool X_STRIDED, bool DOT>
KERNEL multiply_diagonals(const Stored* __restrict__ values, const Value* __restrict__ dictionary,
                          const Shift* __restrict__ offsets, i64 rows, i64 columns,
                          STRIDED const X* __restrict__ x, i64 x_step, STRIDED const Y* y, i64 y_step,
                          Alpha alpha, Beta beta, STRIDED T* out, i64 out_step, S* dots) {
  using Unsigned = typename Bits<sizeof(Shift)>::type;
  const i64 slice = thread_in_grid() / 32, first_row = slice * 32 * ROWS + lane();
  if (first_row - lane() >= rows) return;
  const Pack<Stored, ROWS>* mine = rebased(as_pack<ROWS>(values) + slice * COUNT * 32 + lane());

  T sums[ROWS] = {};
#pragma unroll(COUNT <= 32 ? 32 : 1)
  for (int done = 0; done < COUNT; done += IN_FLIGHT) {
    Pack<Stored, ROWS> stored[IN_FLIGHT];
    X factors[IN_FLIGHT][ROWS];
#pragma unroll
    for (int d = 0; d < IN_FLIGHT; d++)
      if (done + d < COUNT) stored[d] = load_once(mine + (done + d) * 32);
#pragma unroll
    for (int d = 0; d < IN_FLIGHT; d++) {
      if (done + d >= COUNT) break;
      const Shift column = Shift(first_row) + offsets[done + d];
      const i64 step = X_STRIDED ? x_step : 1;
      const X* first = x + column * step;
#pragma unroll
      for (int j = 0; j < ROWS; j++)
        factors[d][j] = Unsigned(column + 32 * j) < Unsigned(columns) ? first[32 * j * step] : X{};
    }
#pragma unroll
    for (int d = 0; d < IN_FLIGHT; d++) {
      if (done + d >= COUNT) break;
#pragma unroll
      for (int j = 0; j < ROWS; j++) {
        const T value = decode<T, CODED>(stored[d].at[j], dictionary);
        const T sum = multiply_add(value, convert<T>(factors[d][j]), sums[j]);
        if (!is_zero(stored[d].at[j])) sums[j] = sum;
      }
    }
  }
  if constexpr (DOT) {
    S dot{};
#pragma unroll
    for (int j = 0; j < ROWS; j++)
      if (first_row + 32 * j < rows) dot = add_dot(dot, convert<T>(x[(first_row + 32 * j) * x_step]), sums[j]);
    dot = sum_lanes(dot, 32);
    if (lane() == 0) dots[slice] = dot;
  }
#pragma unroll
  for (int j = 0; j < ROWS; j++) {
    const i64 row = first_row + 32 * j;
    if (row < rows) out[row * out_step] = scale_and_add(sums[j], alpha, beta, y + row * y_step);
  }
}

// One thread gathers one column, so no addition is atomic. Neighbouring warps share their sectors.
template <class Stored, class Value, class Shift, class X, class Y, class Alpha, class Beta, class T,
          int COUNT, int ROWS, bool CODED>
KERNEL multiply_diagonals_transposed(const Stored* __restrict__ values,
                                     const Value* __restrict__ dictionary,
                                     const Shift* __restrict__ offsets, i64 rows, i64 columns,
                                     STRIDED const X* __restrict__ x, i64 x_step, STRIDED const Y* y,
                                     i64 y_step, Alpha alpha, Beta beta, STRIDED T* out, i64 out_step) {
  const i64 column = thread_in_grid();
  if (column >= columns) return;
  T sum{};
#pragma unroll 9
  for (int d = 0; d < COUNT; d++) {
    const u64 wanted = column - offsets[d], row = smaller<u64>(wanted, rows - 1);
    const Stored stored = values[place_of<ROWS>(row, d, COUNT)];
    const T more = multiply_add(decode<T, CODED>(stored, dictionary), convert<T>(x[i64(row) * x_step]), sum);
    if (row == wanted && !is_zero(stored)) sum = more;
  }
  out[column * out_step] = scale_and_add(sum, alpha, beta, y + column * y_step);
}
