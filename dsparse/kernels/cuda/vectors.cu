// The dense operations of solvers. A thread takes every grid-th element, several at a time, and
// each vector is read or written once. Sums and scalars have the 64-bit type S.
#include "reduce.cuh"

// A fused complex product would leave a rounding error as its imaginary part.
template <class S> INLINE S real_part(S a) { return convert<S>(convert<f64>(a)); }

INLINE f64 quotient(f64 a, f64 b) { return a / b; }
// Scaled first, so that the square of b cannot overflow or vanish.
INLINE Complex<f64> quotient(Complex<f64> a, Complex<f64> b) {
  const f64 scale = larger(fabs(b.re), fabs(b.im)), re = b.re / scale, im = b.im / scale;
  const f64 bottom = (re * re + im * im) * scale;
  return {(a.re * re + a.im * im) / bottom, (a.im * re - a.re * im) / bottom};
}

// A `Factor` of vectors.py.
template <class S> INLINE S factor_of(const S* top, const S* bottom, bool is_rooted, bool is_stopped) {
  const S above = top ? *top : convert<S>(1);
  if (!bottom) return above;
  const S below = is_rooted ? convert<S>(sqrt(convert<f64>(*bottom))) : *bottom;
  return is_stopped || is_zero(below) ? S{} : quotient(above, below);
}

// first = a0/b0 u0 + a1/b1 u1 + a2/b2 u2, and second likewise of the terms 3 to 5, from the old
// values of both. USED, NEGATED and ROOTED have a bit for each term, and a null `against` is 1.
// `square` and `dot` are of the second vector, which is only measured if it is null. They may be
// among the factors, since the CTA that writes them is the last to end.
template <class T, class S, int USED, int NEGATED, int ROOTED, int IN_FLIGHT, bool SQUARE, bool DOT>
KERNEL combine(T* first, const S* a0, const S* b0, const T* u0, const S* a1, const S* b1, const T* u1,
               const S* a2, const S* b2, const T* u2, T* second, const S* a3, const S* b3, const T* u3,
               const S* a4, const S* b4, const T* u4, const S* a5, const S* b5, const T* u5,
               const S* gauge, f64 least, const T* against, i64 size, S* square, S* dot, S* partials,
               u32* arrivals) {
  const S *const tops[] = {a0, a1, a2, a3, a4, a5}, *const bottoms[] = {b0, b1, b2, b3, b4, b5};
  const T* const vectors[] = {u0, u1, u2, u3, u4, u5};
  const bool is_stopped = gauge && convert<f64>(*gauge) <= least;
  T factors[6];
#pragma unroll
  for (int k = 0; k < 6; k++) {
    if (!(USED >> k & 1)) continue;
    factors[k] = convert<T>(factor_of(tops[k], bottoms[k], ROOTED >> k & 1, is_stopped));
    if (NEGATED >> k & 1) factors[k] = negate(factors[k]);
  }

  S sums[2] = {};
  const i64 grid = i64(gridDim.x) * THREADS;
  for (i64 start = thread_in_grid(); start < size; start += IN_FLIGHT * grid) {
    T loaded[IN_FLIGHT][7] = {};
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) {
      const i64 i = start + j * grid;
#pragma unroll
      for (int k = 0; k < 6; k++)
        if (USED >> k & 1 && i < size) loaded[j][k] = vectors[k][i];
      if (DOT && i < size) loaded[j][6] = against ? against[i] : convert<T>(1);
    }
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) {
      const i64 i = start + j * grid;
      if (i >= size) break;
      T results[2] = {};
#pragma unroll
      for (int k = 0; k < 6; k++)
        if (USED >> k & 1) results[k / 3] = multiply_add(factors[k], loaded[j][k], results[k / 3]);
      if (USED & 7) first[i] = results[0];
      if (second) second[i] = results[1];
      if (SQUARE) sums[0] = add_dot(sums[0], results[1], results[1]);
      if (DOT) sums[1] = add_dot(sums[1], loaded[j][6], results[1]);
    }
  }
  if constexpr (SQUARE || DOT) {
    sum_ctas(sums, blockIdx.x, gridDim.x, partials, arrivals, [&](int k, S total) {
      if (k == 0 && SQUARE) *square = real_part(total);
      if (k == 1 && DOT) *dot = total;
    });
  }
}

// out = conj(basis) @ vector. Each of `groups` groups of CTAs takes ROWS rows.
template <class T, class S, int ROWS>
KERNEL project(const T* __restrict__ basis, i64 rows, const T* __restrict__ vector, i64 size, i64 groups,
               S* out, S* partials, u32* arrivals) {
  const u32 group = blockIdx.x % u32(groups), cta = blockIdx.x / u32(groups), ctas = gridDim.x / u32(groups);
  const int count = smaller<i64>(ROWS, rows - group * ROWS);
  const T* mine = basis + group * ROWS * size;
  S sums[ROWS] = {};
  for (i64 i = i64(cta) * THREADS + threadIdx.x; i < size; i += i64(ctas) * THREADS) {
    const T factor = vector[i];
    T loaded[ROWS] = {};
#pragma unroll
    for (int k = 0; k < ROWS; k++)
      if (k < count) loaded[k] = mine[k * size + i];
#pragma unroll
    for (int k = 0; k < ROWS; k++) sums[k] = add_dot(sums[k], loaded[k], factor);
  }
  sum_ctas(sums, cta, ctas, partials + group * ROWS * ctas, arrivals + group, [&](int k, S total) {
    if (k < count) out[group * ROWS + k] = total;
  });
}

// out += factors @ basis, or minus that. `square` may be null.
template <class T, class S, int ROWS, bool NEGATED>
KERNEL add_rows(const T* __restrict__ basis, i64 rows, const S* __restrict__ factors, T* __restrict__ out,
                i64 size, S* square, S* partials, u32* arrivals) {
  S sums[1] = {};
  for (i64 i = thread_in_grid(); i < size; i += i64(gridDim.x) * THREADS) {
    T result = out[i];
    for (int done = 0; done < rows; done += ROWS) {
      T loaded[ROWS];
#pragma unroll
      for (int k = 0; k < ROWS; k++) loaded[k] = done + k < rows ? basis[(done + k) * size + i] : T{};
#pragma unroll
      for (int k = 0; k < ROWS; k++) {
        const T factor = done + k < rows ? convert<T>(factors[done + k]) : T{};
        result = multiply_add(NEGATED ? negate(factor) : factor, loaded[k], result);
      }
    }
    out[i] = result;
    sums[0] = add_dot(sums[0], result, result);
  }
  if (square) sum_ctas(sums, blockIdx.x, gridDim.x, partials, arrivals, [&](int, S total) { *square = real_part(total); });
}

// out[places] += terms, at distinct places, and `dot` gains what that adds to vdot(against, out).
template <class T, class Index, class S>
KERNEL add_at_and_dot(const T* __restrict__ terms, const Index* __restrict__ places, i64 size,
                      T* __restrict__ out, const T* __restrict__ against, S* dot, S* partials, u32* arrivals) {
  S sums[1] = {};
  for (i64 i = thread_in_grid(); i < size; i += i64(gridDim.x) * THREADS) {
    const Index place = places[i];
    sums[0] = add_dot(sums[0], against[place], terms[i]);
    out[place] = add(out[place], terms[i]);
  }
  sum_ctas(sums, blockIdx.x, gridDim.x, partials, arrivals, [&](int, S total) { *dot = add(*dot, total); });
}

// One thread. `copy` may be null.
template <class S>
KERNEL append_row(const S* __restrict__ row, i64 width, S* __restrict__ ring, i64 rows, i64* count,
                  S* __restrict__ copy) {
  if (threadIdx.x > 0) return;
  S* const target = ring + (*count)++ % rows * width;
  for (int k = 0; k < width; k++) {
    target[k] = row[k];
    if (copy) copy[k] = row[k];
  }
}
