// A bit for each of some items, with counts that give a marked item's place among the marked.
// It takes 3/16 of a byte an item, where a prefix sum would take 4 or 8 bytes.
#include "threads.cuh"

struct Marks {
  const u32* bits;
  const u16* before_word;   // within its group of THREADS words
  const i64* before_group;

  // How many of the items below `item` are marked.
  INLINE i64 rank(i64 item) const {
    const u64 word = u64(item) / 32;
    const u32 below = item % 32 ? bits[word] & ~(~0u << item % 32) : 0;
    return before_group[word / THREADS] + before_word[word] + __popc(below);
  }

  // A warp takes 32 words and lists their marked items, so that all its lanes are busy however
  // few they are. It then calls store(load(first word, bit from there), rank) for each.
  template <class Load, class Store> INLINE void for_each(i64 words, Load load, Store store) const {
    __shared__ u16 lists[WARPS][32 * 32];
    u16* list = lists[threadIdx.x / 32];
    const i64 word = thread_in_grid(), first_word = word - lane();
    if (first_word >= words) return;
    const i64 before_cta = before_group[blockIdx.x];
    u32 mine = word < words ? bits[word] : 0;
    const int before = before_word[word], before_warp = __shfl_sync(WHOLE_WARP, before, 0);
    const int count = __shfl_sync(WHOLE_WARP, before + __popc(mine), 31) - before_warp;
    for (int k = before - before_warp; mine; mine &= mine - 1) list[k++] = lane() * 32 + __ffs(mine) - 1;
    __syncwarp();

    constexpr int IN_FLIGHT = 4;
    const i64 first_rank = before_cta + before_warp;
    for (int k = lane(); k < count; k += 32 * IN_FLIGHT) {
      decltype(load(first_word, 0)) loaded[IN_FLIGHT];
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++)
        if (k + 32 * j < count) loaded[j] = load(first_word, list[k + 32 * j]);
#pragma unroll
      for (int j = 0; j < IN_FLIGHT; j++)
        if (k + 32 * j < count) store(loaded[j], first_rank + k + 32 * j);
    }
  }
};

template <class Value, class Index> struct Entry { Value value; Index column; };
