// Atomic additions to a sum for each column. Where the columns are few they would wait for each
// other in the L2 cache, so if CACHED a CTA keeps its own sums of the first ones in shared memory.
#include "threads.cuh"

// The whole CTA must make it, and flush it.
template <class T, bool CACHED> struct ColumnSums {
  T* const out;
  const i64 step;
  // Neighbouring threads add to different copies, of which there are a power of two.
  const int cached, copies;

  INLINE ColumnSums(T* out, i64 step, int cached, int copies)
      : out(out), step(step), cached(cached), copies(copies) {
    if (!CACHED) return;
    for (int i = threadIdx.x; i < cached * copies; i += THREADS) dynamic_shared<T>()[i] = T{};
    __syncthreads();
  }

  INLINE void add_to(i64 column, T term, i64 shift = 0) const {
    if (CACHED && column < cached)
      atomic_add(dynamic_shared<T>() + int(column) * copies + (threadIdx.x & (copies - 1)), term);
    else atomic_add(out + column * step + shift, term);
  }

  INLINE void flush() const {
    if (!CACHED) return;
    __syncthreads();
    const int team = smaller(copies, 32);
    for (int first = threadIdx.x - lane(); first < cached * copies; first += THREADS) {
      const int i = first + lane();
      const T sum = sum_lanes(i < cached * copies ? dynamic_shared<T>()[i] : T{}, team);
      if (i % team == 0 && !is_zero(sum)) atomic_add(out + i / copies * step, sum);
    }
  }
};
