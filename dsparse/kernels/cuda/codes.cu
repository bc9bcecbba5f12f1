// Dictionaries of values, which are taken as words of bits. Each kernel reads them once.
#include "items.cuh"

// Puts each nonzero word in a hash table, and gives up once `count` has passed `limit`.
template <class Word, int SLOTS, int ITEMS>
KERNEL collect_words(const Word* __restrict__ words, i64 size, i64 limit, u64* table, u32* count) {
  bool is_full = load_past_l1(count) > limit;
  for_each_item<ITEMS>(is_full ? 0 : size, [&](i64 i) {
    const u64 word = words[i];
    u32 slot = scramble(word) % SLOTS;
    if (word == 0 || is_full || table[slot] == word) return;
    for (int probes = 0; probes < SLOTS && !is_full; probes++, slot = (slot + 1) % SLOTS) {
      // A slot is written once, so what the cache holds is right unless it is zero.
      u64 found = table[slot];
      if (found == 0) found = load_past_l1(table + slot);
      if (found == 0) found = atomicCAS(table + slot, 0ull, word);
      if (found == 0) is_full = atomicAdd(count, 1u) >= limit;
      if (found == 0 || found == word) return;
      if (probes % 16 == 15) is_full = load_past_l1(count) > limit;
    }
  });
}

template <class Word, class Code, int ITEMS>
KERNEL encode_words(const Word* __restrict__ words, i64 size, const Word* __restrict__ sorted, i64 count,
                    Code* __restrict__ codes) {
  for_each_item<ITEMS>(size, [&](i64 i) { codes[i] = count_below(sorted, int(count), words[i]); });
}
