// Between sparse and dense.
#include "marks.cuh"
#include "tiles.cuh"

// A CTA builds patches of 2^row_shift by 2^column_shift elements in shared memory, and writes each
// once, in the order of `out`'s memory. It takes PATCHES of them side by side. Each thread walks
// along its share of one row, and holds its next entry in registers.
template <class Value, class Index, class Offset, int R, int C, int ELEMENTS, int PATCHES,
          bool COLUMN_MAJOR>
KERNEL to_dense(const Value* __restrict__ data, const Index* __restrict__ indices,
                const Offset* __restrict__ indptr, i64 rows, i64 columns, i64 row_shift,
                i64 column_shift, STRIDED Value* __restrict__ out, i64 row_step, i64 column_step) {
  __shared__ Value patch[ELEMENTS + THREADS];
  const int height = 1 << row_shift, width = 1 << column_shift, team = THREADS >> row_shift;
  // An odd pitch lets a warp read down a column without bank conflicts.
  const int pitch = width + COLUMN_MAJOR;

  const u32 down = (rows + height - 1) >> row_shift, across = gridDim.x / down;
  const i64 top = i64(COLUMN_MAJOR ? blockIdx.x % down : blockIdx.x / across) << row_shift;
  i64 left = i64(COLUMN_MAJOR ? blockIdx.x / down : blockIdx.x % across) * PATCHES << column_shift;
  const i64 right = smaller(columns, left + i64(PATCHES) * width);

  // `at` counts the stored columns of the block row, C to a block.
  const int patch_row = threadIdx.x / team;
  const u64 row = top + patch_row;
  u64 at = 0, stop = 0;
  if (row < rows) {
    const Offset start = indptr[row / R], length = indptr[row / R + 1] - start;
    const Offset skipped = left ? count_below(indices + start, length, left / C) : 0;
    at = u64(start + skipped) * C + threadIdx.x % team;
    stop = u64(start + length) * C;
  }
  i64 column;
  Value value;
  const auto fetch = [&] {
    column = right;
    if (at >= stop) return;
    column = i64(indices[at / C]) * C + at % C;
    value = data[(at / C * R + row % R) * C + at % C];
  };
  fetch();
  for (int i = threadIdx.x; i < height * pitch; i += THREADS) patch[i] = Value{};

  const int fast_shift = COLUMN_MAJOR ? row_shift : column_shift;
  for (; left < right; left += width) {
    const int patch_rows = smaller<i64>(height, rows - top), patch_columns = smaller<i64>(width, right - left);
    __syncthreads();
    for (; column < left + patch_columns; at += team, fetch())
      if (C == 1 || column >= left) patch[patch_row * pitch + int(column - left)] = value;
    __syncthreads();
    Value* corner = out + top * row_step + left * column_step;
#pragma unroll 4
    for (int i = threadIdx.x; i < height * width; i += THREADS) {
      const int fast = i & ((1 << fast_shift) - 1), slow = i >> fast_shift;
      const int r = COLUMN_MAJOR ? fast : slow, c = COLUMN_MAJOR ? slow : fast;
      if (r < patch_rows && c < patch_columns) corner[r * row_step + c * column_step] = patch[r * pitch + c];
      patch[r * pitch + c] = Value{};
    }
  }
}

// For an `out` that is already zero. A CTA takes a tile.
template <class Value, class Index, class Offset, int R, int C, int TILE>
KERNEL scatter_blocks(const Offset* __restrict__ indptr, i64 row_count, const i64* __restrict__ cuts,
                      const Value* __restrict__ data, const Index* __restrict__ indices, i64 rows,
                      i64 columns, STRIDED Value* __restrict__ out, i64 row_step, i64 column_step) {
  for_each_block<TILE>(indptr, row_count, cuts, [&](i64 block, i64 block_row, bool is_own) {
    const i64 block_column = indices[block];
    for_each_value<R * C>([&](auto owner, int k) {
      const i64 row = owner(block_row) * R + k / C, column = owner(block_column) * C + k % C;
      const Value value = data[owner(block) * (R * C) + k];
      if (owner(int(is_own)) && row < rows && column < columns) out[row * row_step + column * column_step] = value;
    });
  });
}

// The second pass of dense to CSR: it reads the marks, and of the dense array only the nonzeros.
template <class Value, class Index, class Offset>
KERNEL gather_marked(u32* marks, i64 words, i64 rows, i64 words_a_row, STRIDED const Value* __restrict__ dense,
                     i64 row_step, i64 column_step, Value* __restrict__ out_data,
                     Index* __restrict__ out_indices, Offset* __restrict__ out_indptr) {
  const Marks nonzeros(marks, words);
  for_each_in_grid(rows + 1, [&](i64 row) { out_indptr[row] = nonzeros.rank(row * words_a_row * 32); });
  if (!words) return;
  const i64 first_word = thread_in_grid() - lane();
  const i64 first_row = first_word / words_a_row, first_column = first_word % words_a_row * 32;
  const i64 padded_width = words_a_row * 32;
  nonzeros.for_each(
      [&](i64, int bit) {
        i64 row = first_row, column = first_column + bit;
        if (column >= padded_width) {
          const u32 beyond = column - padded_width, width = smaller<i64>(padded_width, 32 * 32);
          row += 1 + beyond / width;
          column = beyond % width;
        }
        return Entry<Value, Index>{dense[row * row_step + column * column_step], Index(column)};
      },
      [&](Entry<Value, Index> entry, i64 rank) {
        out_data[rank] = entry.value;
        out_indices[rank] = entry.column;
      });
}

// One thread adds one triplet.
template <class Value, class Row, class Column>
KERNEL add_triplets(const Value* __restrict__ values, const Row* __restrict__ rows,
                    const Column* __restrict__ columns, i64 size, STRIDED Value* __restrict__ out,
                    i64 row_step, i64 column_step) {
  const i64 i = thread_in_grid();
  if (i < size) atomic_add(out + rows[i] * row_step + columns[i] * column_step, values[i]);
}

// One thread finds one element of a diagonal, by a binary search of its block row.
template <class Value, class Index, class Offset, int R, int C>
KERNEL read_diagonal(const Value* __restrict__ data, const Index* __restrict__ indices,
                     const Offset* __restrict__ indptr, i64 first_row, i64 first_column, i64 size,
                     Value* __restrict__ out) {
  const i64 i = thread_in_grid();
  if (i >= size) return;
  const u64 row = first_row + i, column = first_column + i;
  const Offset start = indptr[row / R], stop = indptr[row / R + 1];
  const i64 block = start + count_below(indices + start, stop - start, i64(column / C));
  const bool is_stored = block < stop && indices[block] == column / C;
  out[i] = is_stored ? data[(block * R + row % R) * C + column % C] : Value{};
}
