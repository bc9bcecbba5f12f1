// One pass of a stable radix sort, by the digit of `bits` bits from bit `shift` up. There are at
// most THREADS digits, and thread d looks after digit d.
//
// `table` holds a zeroed counter and then rows with a number for each digit: the place of its first
// key; for each group of tiles, its keys in earlier groups; and for each tile, those earlier in its group.
#include "items.cuh"
#include "reduce.cuh"

struct Digits {
  int shift, count;
  INLINE Digits(int shift, int bits) : shift(shift), count(1 << bits) {}
  template <class Key> INLINE int of(Key key) const { return key >> shift & (count - 1); }
  INLINE i64 cell(i64 row) const { return 1 + row * count + threadIdx.x; }

  // The lanes of this warp that have the same digit.
  INLINE u32 peers(int digit) const {
    u32 lanes = WHOLE_WARP;
#pragma unroll
    for (int bit = 1; bit < THREADS; bit *= 2) {
      if (bit == count) break;
      const u32 set = __ballot_sync(WHOLE_WARP, digit & bit);
      lanes &= digit & bit ? set : ~set;
    }
    return lanes;
  }
};

// A CTA takes a group of tiles. The one that ends last sums over the groups.
template <class Key, int ITEMS>
KERNEL count_digits(const Key* __restrict__ keys, i64 size, i64 shift, i64 bits, i64 tiles_a_group, i64* table) {
  constexpr int TILE = ITEMS * THREADS, IN_FLIGHT = 16;
  __shared__ u32 counts[THREADS];
  const Digits digits(shift, bits);
  const bool has_digit = threadIdx.x < digits.count;
  const i64 groups = gridDim.x, first_tile = blockIdx.x * tiles_a_group;
  counts[threadIdx.x] = 0;
  for (i64 tile = first_tile; tile < first_tile + tiles_a_group && tile * TILE < size; tile++) {
    Key own[ITEMS];
#pragma unroll
    for (int j = 0; j < ITEMS; j++) own[j] = keys[smaller(tile * TILE + j * THREADS + threadIdx.x, size - 1)];
    if (const i64 ahead = (tile + 2) * TILE; ahead + TILE <= size) prefetch_tile(keys + ahead, TILE);
    if (has_digit) table[digits.cell(1 + groups + tile)] = counts[threadIdx.x];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < ITEMS; j++)
      if (tile * TILE + j * THREADS + threadIdx.x < size) atomicAdd(counts + digits.of(own[j]), 1u);
    __syncthreads();
  }
  if (has_digit) table[digits.cell(1 + blockIdx.x)] = counts[threadIdx.x];
  if (!ends_last(reinterpret_cast<u32*>(table), groups)) return;

  i64 total = 0;
  for (i64 first = 0; has_digit && first < groups; first += IN_FLIGHT) {
    u32 loaded[IN_FLIGHT];
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++) loaded[j] = load_past_l1(table + digits.cell(1 + smaller(first + j, groups - 1)));
#pragma unroll
    for (int j = 0; j < IN_FLIGHT; j++)
      if (first + j < groups) table[digits.cell(1 + first + j)] = total, total += loaded[j];
  }
  const i64 before = scan_cta(total).before;
  if (has_digit) table[digits.cell(0)] = before;
}

// A CTA sorts a tile in shared memory, so that each digit's entries are written side by side. The
// threads past the end hold the last digit, and so stay at the end.
template <class Key, class Value, class Index, int ITEMS>
KERNEL move_by_digit(const Key* __restrict__ keys, const Value* __restrict__ values,
                     const Index* __restrict__ indices, i64 size, i64 shift, i64 bits, i64 tiles_a_group,
                     const i64* __restrict__ table, Key* __restrict__ out_keys,
                     Value* __restrict__ out_values, Index* __restrict__ out_indices) {
  constexpr int TILE = ITEMS * THREADS;
  __shared__ union {
    u16 before_warp[WARPS][THREADS];
    Key keys[TILE];
    Value values[TILE];
    Index indices[TILE];
  } staged;
  __shared__ i64 offsets[THREADS];
  const Digits digits(shift, bits);
  const bool has_digit = threadIdx.x < digits.count;
  const i64 begin = i64(blockIdx.x) * TILE, groups = (gridDim.x + u32(tiles_a_group) - 1) / u32(tiles_a_group);
  const int count = smaller<i64>(TILE, size - begin), warp = threadIdx.x / 32;
  const auto source = [&](int j) { return begin + smaller(item_in_warp_order<ITEMS>(j), count - 1); };

  Key own[ITEMS];
#pragma unroll
  for (int j = 0; j < ITEMS; j++) own[j] = keys[source(j)];
  prefetch_tile(values + begin, count), prefetch_tile(indices + begin, count);
  const auto digit_at = [&](int j) { return item_in_warp_order<ITEMS>(j) < count ? digits.of(own[j]) : digits.count - 1; };
  const auto in_row = [&](i64 row) { return has_digit ? table[digits.cell(row)] : 0; };
  const i64 offset = in_row(0) + in_row(1 + blockIdx.x / u32(tiles_a_group)) + in_row(1 + groups + blockIdx.x);

  u16* const seen = staged.before_warp[warp];
  for (int digit = lane(); digit < digits.count; digit += 32) seen[digit] = 0;
  int places[ITEMS];
#pragma unroll
  for (int j = 0; j < ITEMS; j++) {
    const u32 peers = digits.peers(digit_at(j));
    __syncwarp();
    places[j] = seen[digit_at(j)] + __popc(peers & ~(~0u << lane()));
    __syncwarp();
    if (peers >> lane() == 1) seen[digit_at(j)] = places[j] + 1;
  }
  __syncthreads();
  int total = 0;
  for (int w = 0; has_digit && w < WARPS; w++) total += staged.before_warp[w][threadIdx.x];
  int before = scan_cta(total).before;
  offsets[threadIdx.x] = offset - before;
  for (int w = 0; has_digit && w < WARPS; w++) {
    const int in_warp = staged.before_warp[w][threadIdx.x];
    staged.before_warp[w][threadIdx.x] = before, before += in_warp;
  }
  __syncthreads();
#pragma unroll
  for (int j = 0; j < ITEMS; j++) places[j] += seen[digit_at(j)];

  const auto stage = [&](const auto& items, auto* sorted) {
    __syncthreads();
#pragma unroll
    for (int j = 0; j < ITEMS; j++) sorted[places[j]] = items[j];
    __syncthreads();
  };
  int sorted_digits[ITEMS];
  const auto write = [&](const auto* sorted, auto* out) {
#pragma unroll
    for (int j = 0, i = threadIdx.x; j < ITEMS; j++, i += THREADS)
      if (i < count) out[offsets[sorted_digits[j]] + i] = sorted[i];
  };
  stage(own, staged.keys);
  Index own_indices[ITEMS];
#pragma unroll
  for (int j = 0; j < ITEMS; j++)
    own_indices[j] = load_once(indices + source(j)), sorted_digits[j] = digits.of(staged.keys[j * THREADS + threadIdx.x]);
  write(staged.keys, out_keys);
  stage(own_indices, staged.indices);
  Value own_values[ITEMS];
#pragma unroll
  for (int j = 0; j < ITEMS; j++) own_values[j] = load_once(values + source(j));
  write(staged.indices, out_indices);
  stage(own_values, staged.values);
  write(staged.values, out_values);
}

// out[k] is how many of the sorted keys are below k. The CTA first narrows the search.
template <class Key, class Offset, int ITEMS>
KERNEL find_starts(const Key* __restrict__ keys, i64 size, Offset* __restrict__ out, i64 count) {
  const Range range = find_range(size, [&](i64 i, int end) { return keys[i] >= (i64(blockIdx.x) + end) * ITEMS * THREADS; });
  for_each_item<ITEMS>(count, [&](i64 k) {
    out[k] = range.first + count_below(keys + range.first, Offset(range.last - range.first), k);
  });
}
