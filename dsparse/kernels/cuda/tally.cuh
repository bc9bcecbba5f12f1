// A few numbers that the CTAs of a launch work out together. The one that ends last writes them
// straight into the host's memory, which is quicker than a copy.
#include "reduce.cuh"

struct Tally {
  static constexpr int NUMBERS = 6;
  u64* host;
  u32 arrivals;
  u64 numbers[NUMBERS];  // zero between launches

  // The whole CTA must call each of these.
  INLINE void add(int k, i64 term) {
    term = sum_cta(term);
    if (threadIdx.x == 0 && term) atomic_add(numbers + k, u64(term));
  }

  INLINE void raise(int k, u64 value) {
    for (int mask = 16; mask > 0; mask /= 2) value = larger(value, shuffle_xor(value, mask));
    if (lane() == 0 && value > load_past_l1(numbers + k)) atomicMax(numbers + k, value);
  }

  INLINE void publish() {
    if (!ends_last(&arrivals, gridDim.x) || threadIdx.x >= NUMBERS) return;
    host[threadIdx.x] = load_past_l1(numbers + threadIdx.x);
    numbers[threadIdx.x] = 0;
  }

  // Publishes whether any thread of any CTA says so.
  INLINE void publish_any(bool is_so) {
    if (__syncthreads_or(is_so) && threadIdx.x == 0) numbers[0] = 1;
    publish();
  }

  // Publishes the sum of the CTAs' counts, and sets before[cta] to that of the earlier ones.
  INLINE void publish_total(i64 count, i64* before) {
    constexpr int ITEMS = 8;
    if (threadIdx.x == 0) before[blockIdx.x] = count;
    if (!ends_last(&arrivals, gridDim.x)) return;
    i64 total = 0;
    for (i64 first = 0; first < gridDim.x; first += ITEMS * THREADS)
      total = scan_items<ITEMS>(
          first, gridDim.x, total, [&](i64 cta) { return load_past_l1(before + cta); },
          [&](i64 cta, i64 sum) { before[cta] = sum; });
    if (threadIdx.x == 0) host[0] = total;
  }
};

INLINE Tally& as_tally(u64* memory) { return *reinterpret_cast<Tally*>(memory); }
