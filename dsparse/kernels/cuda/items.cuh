// For kernels over a flat array. A thread takes ITEMS of its elements, a CTA's width apart.
#include "threads.cuh"

template <int ITEMS, class Visit> INLINE void for_each_item(i64 size, Visit visit) {
#pragma unroll
  for (int item = 0; item < ITEMS; item++) {
    const i64 i = (i64(blockIdx.x) * ITEMS + item) * THREADS + threadIdx.x;
    if (i < size) visit(i);
  }
}

// The finaliser of SplitMix64.
INLINE u64 scramble(u64 z) {
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ z >> 27) * 0x94d049bb133111ebull;
  return z ^ z >> 31;
}
