// A bit for each of some items, with counts that give a marked item's place among the marked.
// It takes 3/16 of a byte an item, where a prefix sum would take 4 or 8 bytes.
#include "tally.cuh"

// A thread has a word, and a CTA a group of THREADS words. There is one word more than the items
// need, so that the place just past the last has a rank too.
struct Marks {
  i64 words;
  u32* bits;
  u16* before_word;  // within its group
  i64* before_group;

  INLINE Marks(u32* memory, i64 words) : words(words), bits(memory) {
    const i64 padded = (words / THREADS + 1) * THREADS;
    before_word = reinterpret_cast<u16*>(bits + padded);
    before_group = reinterpret_cast<i64*>(before_word + padded);
  }

  // Every thread of the launch must call it. It publishes the number of marks.
  INLINE void set(u32 word, u64* tally) const {
    const Scan<int> counts = scan_cta(__popc(word));
    bits[thread_in_grid()] = word, before_word[thread_in_grid()] = counts.before;
    as_tally(tally).publish_total(counts.total, before_group);
  }

  INLINE bool has(i64 item) const { return load_read_only(bits + u64(item) / 32) >> (item & 31) & 1; }

  // How many of the items below `item` are marked.
  INLINE i64 rank(i64 item) const {
    const u64 word = u64(item) / 32;
    const u32 below = load_read_only(bits + word) & ~(~0u << (item & 31));
    return load_read_only(before_group + word / THREADS) + load_read_only(before_word + word) + __popc(below);
  }

  // The marked items of a warp's 32 words, counted from its first item.
  struct List { const u16* items; int count; i64 first_item, first_rank; };

  // With it, all the lanes are busy however few the marks are. The whole warp must call it.
  INLINE List list() const {
    __shared__ u16 lists[WARPS][32 * 32];
    u16* items = lists[threadIdx.x / 32];
    const i64 word = thread_in_grid(), first_word = word - lane();
    if (first_word >= words) return {items, 0, 0, 0};
    const i64 before_cta = before_group[blockIdx.x];
    u32 mine = bits[word];
    const int before = before_word[word], before_warp = shuffle(before, 0);
    const int count = shuffle(before + __popc(mine), 31) - before_warp;
    for (int k = before - before_warp; mine; mine &= mine - 1) items[k++] = lane() * 32 + __ffs(mine) - 1;
    __syncwarp();
    return {items, count, first_word * 32, before_cta + before_warp};
  }

  // store(load(the warp's first item, a marked one counted from there), rank)
  template <class Load, class Store> INLINE void for_each(Load load, Store store) const {
    constexpr int IN_FLIGHT = 4;
    const List own = list();
    for (int k = lane(); k < own.count; k += 32 * IN_FLIGHT) {
      decltype(load(0, 0)) loaded[IN_FLIGHT];
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++)
        if (k + 32 * j < own.count) loaded[j] = load(own.first_item, own.items[k + 32 * j]);
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++)
        if (k + 32 * j < own.count) store(loaded[j], own.first_rank + k + 32 * j);
    }
  }
};

// Not `abs(value) > tol`, so that NaN is large.
template <class Value, class Tol> INLINE bool is_large(Value value, Tol tol) {
  return magnitude(value) > magnitude(tol);
}
template <class Real> INLINE bool is_large(Complex<Real> value, Real tol) {
  if (is_large(value.re, tol) || is_large(value.im, tol)) return true;
  if (is_zero(value.re) || is_zero(value.im)) return false;
  return is_large(convert<Real>(hypot(convert<f64>(value.re), convert<f64>(value.im))), tol);
}

// This thread's word, where a warp's 32 words are those of test(load(0)), ... test(load(31)).
template <class Load, class Test> INLINE u32 ballot_words(Load load, Test test) {
  constexpr int IN_FLIGHT = sizeof(load(0)) > 4 ? 8 : 16;
  u32 mine = 0;
#pragma unroll 1
  for (int word = 0; word < 32; word += IN_FLIGHT) {
    decltype(load(0)) loaded[IN_FLIGHT];
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) loaded[j] = load(word + j);
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) {
      const u32 marks = __ballot_sync(WHOLE_WARP, test(loaded[j]));
      if (lane() == word + j) mine = marks;
    }
  }
  return mine;
}

template <class Value, class Index> struct Entry { Value value; Index column; };
