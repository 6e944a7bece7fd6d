#include "runtime/cuda/kernels/packed_row.cuh"
#include "runtime/cuda/kernels/rows.h"

namespace ingot::cuda {
namespace {

// Neighbouring lanes take neighbouring rows, which lie side by side in a tile.
template <class Rounding>
__global__ __launch_bounds__(kReadThreads) void read_rows(INGOT_ARGUMENTS(ReadRows) a) {
  follow_earlier_kernels();
  const int index = static_cast<int>(blockIdx.x) * 8 + thread_index() % 8;
  const int first = static_cast<int>(blockIdx.y) * kReadThreads + thread_index() / 8 * kOctet;
  const int64_t columns = a.table.columns;
  if (index >= a.count || first >= columns) return;
  const int row = a.ids != nullptr ? a.ids[index] : index;
  const PackedParts table = known_as<Rounding>(a.table);
  const Octet values = a.dense != nullptr ? Octet::load(a.dense_type, a.dense,
                                                        row * columns + first, (row + 1) * columns)
                                          : PackedRow(table, row).values(first);
  values.store(a.output_type, a.output, index * columns + first, (index + 1) * columns);
}

}  // namespace

Kernel<ReadRows> read_rows_kernel(const QuantSpec& grid) {
  return for_weight_grid(
      grid, []<class Rounding>(Rounding) { return kernel_of<ReadRows>(read_rows<Rounding>); });
}

}  // namespace ingot::cuda
