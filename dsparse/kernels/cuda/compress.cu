// The second pass of compression: it reads the marks and the marked entries, and writes those.
#include "marks.cuh"

template <class Value, class Index>
KERNEL copy_marked(const u32* __restrict__ bits, const u16* __restrict__ before_word,
                   const i64* __restrict__ before_group, i64 words, const Value* __restrict__ data,
                   const Index* __restrict__ indices, Value* __restrict__ out_data,
                   Index* __restrict__ out_indices) {
  Marks{bits, before_word, before_group}.for_each(
      words,
      [&](i64 word, int bit) {
        return Entry<Value, Index>{data[word * 32 + bit], indices[word * 32 + bit]};
      },
      [&](Entry<Value, Index> entry, i64 rank) {
        out_data[rank] = entry.value;
        out_indices[rank] = entry.column;
      });
}

// Adds one to the count of each marked value's column.
template <class Index, int R, int C>
KERNEL count_columns(const u32* __restrict__ bits, const u16* __restrict__ before_word,
                     const i64* __restrict__ before_group, i64 words,
                     const Index* __restrict__ indices, i64* __restrict__ counts) {
  Marks{bits, before_word, before_group}.for_each(
      words,
      [&](i64 word, int bit) {
        const u64 value = word * 32 + bit;
        return i64(indices[value / (R * C)]) * C + i64(value % C);
      },
      [&](i64 column, i64) { atomic_add(counts + column, i64(1)); });
}
