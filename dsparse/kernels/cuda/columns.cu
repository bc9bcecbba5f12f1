// CSR to CSC. Entries are dealt to buckets in whatever order they arrive, and each bucket is then
// sorted. A bucket is a column or, of a long column, the entries from one stretch of the matrix.
#include "sums.cuh"
#include "tiles.cuh"

// A thread takes ITEMS entries a turn, and adds one to the count of each one's column.
template <class Index, class Offset, int ITEMS, bool CACHED>
KERNEL count_entries(const Index* __restrict__ indices, i64 size, Offset* counts, i64 cached, i64 copies) {
  const ColumnSums<Offset, CACHED> sums(counts, 1, cached, copies);
  for (i64 first = i64(blockIdx.x) * ITEMS * THREADS; first < size; first += i64(gridDim.x) * ITEMS * THREADS) {
    Index columns[ITEMS];
#pragma unroll
    for (int j = 0; j < ITEMS; j++) columns[j] = load_once(indices + smaller(first + j * THREADS + threadIdx.x, size - 1));
#pragma unroll
    for (int j = 0; j < ITEMS; j++)
      if (first + j * THREADS + threadIdx.x < size) sums.add_to(columns[j], Offset(1));
  }
  sums.flush();
}

// `firsts` is null, or holds each column's first bucket. `share` is how far into the matrix the entry is.
template <class Offset> INLINE i64 bucket_of(i64 column, f64 share, const Offset* firsts) {
  if (!firsts) return column;
  const Offset first = firsts[column], count = firsts[column + 1] - first;
  return first + smaller(Offset(share * count), count - 1);
}

// One thread an entry.
template <class Index, class Offset>
KERNEL count_buckets(const Index* __restrict__ indices, i64 size, f64 per_entry,
                     const Offset* __restrict__ firsts, Offset* __restrict__ counts) {
  const i64 entry = thread_in_grid();
  if (entry < size) atomic_add(counts + bucket_of(load_once(indices + entry), entry * per_entry, firsts), Offset(1));
}

// A CTA takes a tile. Each entry moves its bucket's cursor on, and goes where that was.
template <class Offset, class Value, class Index, class Row, int TILE>
KERNEL deal_entries(const Offset* __restrict__ indptr, const i64* __restrict__ cuts,
                    const Value* __restrict__ data, const Index* __restrict__ indices, f64 per_entry,
                    const Offset* __restrict__ firsts, Offset* __restrict__ cursors,
                    Value* __restrict__ out_data, Row* __restrict__ out_indices) {
  using Unsigned = typename Bits<sizeof(Offset)>::type;
  constexpr int ITEMS = TILE / THREADS;
  const Tile tile(cuts, blockIdx.x);
  prefetch_tile(indices + tile.begin, tile.blocks()), prefetch_tile(data + tile.begin, tile.blocks());
  const u32* rows = list_rows<TILE>(tile, indptr);
  i64 places[ITEMS];
#pragma unroll
  for (int j = 0; j < ITEMS; j++) {
    const i64 entry = smaller(tile.begin + j * THREADS + threadIdx.x, tile.end - 1);
    places[j] = bucket_of(load_once(indices + entry), entry * per_entry, firsts);
  }
#pragma unroll
  for (int j = 0; j < ITEMS; j++)
    if (j * THREADS + threadIdx.x < tile.blocks())
      places[j] = atomicAdd(reinterpret_cast<Unsigned*>(cursors) + places[j], Unsigned(1));
#pragma unroll
  for (int j = 0; j < ITEMS; j++) {
    const int i = j * THREADS + threadIdx.x;
    if (i < tile.blocks()) out_data[places[j]] = load_once(data + tile.begin + i), out_indices[places[j]] = rows[i];
  }
}
