// Memory access, searching and cooperation between threads. A CTA is a CUDA thread block, so
// that "block" always means a block of the matrix.
#include "numbers.cuh"

// The launcher reads these two marks. It lets a STRIDED pointer be a non-contiguous array.
// With no second bound the compiler saves registers by making loads wait for each other.
#define KERNEL __global__ void __launch_bounds__(THREADS, 1024 / THREADS)
#define STRIDED

[[maybe_unused]] constexpr u32 WHOLE_WARP = ~0u;
[[maybe_unused]] constexpr int WARPS = THREADS / 32;

INLINE int lane() { return threadIdx.x % 32; }
INLINE i64 thread_in_grid() { return i64(blockIdx.x) * THREADS + threadIdx.x; }
template <class T> INLINE T smaller(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T larger(T a, T b) { return a < b ? b : a; }

// A thread takes every grid-th of `size` items.
template <class Visit> INLINE void for_each_in_grid(i64 size, Visit visit) {
#pragma unroll 4
  for (i64 i = thread_in_grid(); i < size; i += i64(gridDim.x) * THREADS) visit(i);
}

// The memory that a launch asks for with `shared_bytes`.
template <class T> INLINE T* dynamic_shared() {
  extern __shared__ uint4 memory[];
  return reinterpret_cast<T*>(memory);
}

// N neighbouring values, moved by one aligned access of up to 16 bytes.
template <class T, int N> struct alignas(N * sizeof(T)) Pack { T at[N]; };

template <int BYTES> struct Bits;
template <> struct Bits<1> { using type = u8; };
template <> struct Bits<2> { using type = u16; };
template <> struct Bits<4> { using type = u32; };
template <> struct Bits<8> { using type = u64; };
template <> struct Bits<16> { using type = uint4; };

template <class To, class From> INLINE To bit_cast(From from) {
  union { From from; To to; } both{from};
  return both.to;
}

// Hides how a pointer was made. Otherwise each access through it repeats that 64-bit arithmetic.
template <class T> INLINE T* rebased(T* pointer) {
  asm("" : "+l"(pointer));
  return pointer;
}

// For data that is read only once, and should not push the rest out of the caches.
template <class T> INLINE T load_once(const T* pointer) {
  return bit_cast<T>(__ldcs(reinterpret_cast<const typename Bits<sizeof(T)>::type*>(pointer)));
}
// For data that no thread writes, behind a pointer that does not show it.
template <class T> INLINE T load_read_only(const T* pointer) {
  return bit_cast<T>(__ldg(reinterpret_cast<const typename Bits<sizeof(T)>::type*>(pointer)));
}
// The CTA starts to bring `count` elements into the L2 cache, or the first of them.
template <class T> INLINE void prefetch_tile(const T* first, u32 count) {
  if (threadIdx.x * 64 < count * sizeof(T))
    asm volatile("prefetch.global.L2 [%0];" : : "l"(reinterpret_cast<const u8*>(first) + threadIdx.x * 64));
}
// For what another CTA of this launch wrote.
template <class T> INLINE T load_past_l1(const T* pointer) {
  return bit_cast<T>(__ldcg(reinterpret_cast<const typename Bits<sizeof(T)>::type*>(pointer)));
}
template <int N, class T> INLINE const Pack<T, N>* as_pack(const T* pointer) {
  return reinterpret_cast<const Pack<T, N>*>(pointer);
}
template <int N, class T> INLINE void store_pack(T* pointer, Pack<T, N> pack) {
  *reinterpret_cast<Pack<T, N>*>(pointer) = pack;
}

// How many of `size` sorted values are below `bound`.
template <class T, class Size> INLINE Size count_below(const T* sorted, Size size, i64 bound) {
  Size below = 0;
  while (size > 0) {
    const Size half = size / 2;
    const bool further = sorted[below + half] < bound;
    below += further ? half + 1 : 0;
    size = further ? size - half - 1 : half;
  }
  return below;
}

// The first of `size` places from which on `holds(place)`, or `size`. The whole warp must call it.
template <class Test> INLINE i64 first_where(i64 size, Test holds) {
  i64 first = 0;
  while (size > 0) {
    const i64 step = (size + 31) / 32, probe = (lane() + 1) * step - 1;
    const i64 passed = step * __popc(__ballot_sync(WHOLE_WARP, probe < size && !holds(first + probe)));
    first += passed, size = smaller(step - 1, size - passed);
  }
  return first;
}

struct Range { i64 first, last; };

// `first_where` for holds(place, 0) and holds(place, 1), a warp each. The whole CTA must call it, once.
template <class Test> INLINE Range find_range(i64 size, Test holds) {
  __shared__ i64 ends[2];
  if (const int end = threadIdx.x / 32; end < 2) {
    const i64 place = first_where(size, [&](i64 i) { return holds(i, end); });
    if (lane() == 0) ends[end] = place;
  }
  __syncthreads();
  return {ends[0], ends[1]};
}

template <class T> INLINE T shuffle_xor(T value, int mask) {
  if constexpr (is_complex<T>) return {shuffle_xor(value.re, mask), shuffle_xor(value.im, mask)};
  else return __shfl_xor_sync(WHOLE_WARP, value, mask);
}

// The value of lane `source`, counted round and round within each aligned team of `width`.
template <class T> INLINE T shuffle(T value, int source, int width = 32) {
  if constexpr (is_complex<T>) return {shuffle(value.re, source, width), shuffle(value.im, source, width)};
  else return __shfl_sync(WHOLE_WARP, value, source & (width - 1), width);
}

// The sum over this lane and the `reach` lanes below it. The whole warp must call it.
template <class T> INLINE T running_sum(T value, int reach = lane()) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const T below = shuffle(value, lane() - distance);
    if (distance <= reach) value = add(below, value);
  }
  return value;
}

// The sum over each aligned team of `width` lanes. The whole warp must call it.
template <class T> INLINE T sum_lanes(T value, int width) {
  for (int mask = width / 2; mask > 0; mask /= 2) value = add(value, shuffle_xor(value, mask));
  return value;
}

// The sum of load(first + k * STRIDE) for k = start, start + step, ... below `count`.
template <class T, int STRIDE, int IN_FLIGHT, class Size, class Load>
INLINE T sum_every(Size first, Size count, int start, int step, Load load) {
  T sum{};
#pragma unroll 1
  for (Size k = start; k < count; k += IN_FLIGHT * step) {
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++)
      if (k + j * step < count) sum = add(sum, load(first + (k + j * step) * STRIDE));
  }
  return sum;
}

// Each team of `width` lanes sums its own run load(first), load(first + STRIDE), ... into its
// first lane. The whole warp must call it, and takes over any run that would hold it up. The order
// of the additions depends only on `count` and `width`.
template <class T, int STRIDE, int IN_FLIGHT = 4, class Size, class Load>
INLINE T sum_runs(Size first, Size count, int width, Load load) {
  const int member = lane() & (width - 1);
  const bool is_long = width < 32 && count > 48 * width;
  T sum = sum_lanes(sum_every<T, STRIDE, IN_FLIGHT>(first, is_long ? 0 : count, member, width, load), width);
  for (u32 left = __ballot_sync(WHOLE_WARP, is_long && member == 0); left; left &= left - 1) {
    const int owner = __ffs(left) - 1;
    const Size start = __shfl_sync(WHOLE_WARP, first, owner);
    const Size size = __shfl_sync(WHOLE_WARP, count, owner);
    const T whole = sum_lanes(sum_every<T, STRIDE, IN_FLIGHT>(start, size, lane(), 32, load), 32);
    if (lane() == owner) sum = whole;
  }
  return sum;
}

// Publishes this thread's stores, and tells the last of `expected` arrivals that it is the last.
// The counter is then zero again. __threadfence() would also empty this SM's L1 cache.
INLINE bool arrive(u32* counter, u32 expected) {
  u32 before;
  asm volatile("atom.release.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(counter), "r"(expected - 1) : "memory");
  return before == expected - 1;
}

INLINE void atomic_add(f64* sum, f64 value) { atomicAdd(sum, value); }
INLINE void atomic_add(f32* sum, f32 value) {
  // atomicAdd flushes subnormal numbers to zero, which matters only beside a tiny value.
  if (magnitude(value) >= magnitude(1e-30f)) {
    atomicAdd(sum, value);
  } else if (!is_zero(value)) {
    u32 expected, found = 0;
    do {
      expected = found;
      const u32 updated = __float_as_uint(add(__uint_as_float(expected), value));
      found = atomicCAS(reinterpret_cast<u32*>(sum), expected, updated);
    } while (found != expected);
  }
}
template <class Integer> INLINE void atomic_add(Integer* sum, Integer value) {
  using Unsigned = typename Bits<sizeof(Integer)>::type;
  atomicAdd(reinterpret_cast<Unsigned*>(sum), Unsigned(value));
}
template <class Real> INLINE void atomic_add(Complex<Real>* sum, Complex<Real> value) {
  atomic_add(&sum->re, value.re);
  atomic_add(&sum->im, value.im);
}
