// Norms, activations and the rounding of activations.

#include "runtime/cuda/kernels/input_records.cuh"
#include "runtime/cuda/kernels/rows.h"

namespace ingot::cuda {
namespace {

template <class Rounding>
__global__ __launch_bounds__(kMostRowThreads) void write_rows(INGOT_ARGUMENTS(WriteRows) a) {
  const RowReader row(a.source, blockIdx.x);
  const int64_t start = int64_t{blockIdx.x} * row.columns();
  for_values<Rounding>(row, a.grid, 0, 1, [&](int first, const Octet& x) {
    x.store(a.output_type, a.output, start + first, start + row.columns());
  });
}

__device__ inline TokenSlots slots_of_block(const PrepareInputs& a) {
  return {a.layout, a.records, static_cast<int>(blockIdx.x), a.token_terms + blockIdx.x};
}

template <class Rounding>
__global__ __launch_bounds__(kMostRowThreads,
                             std::is_same_v<Rounding, KnownGrid<grids::kBlockInt8>>
                                 ? 3
                                 : 1) void prepare_codes(INGOT_ARGUMENTS(PrepareInputs) a) {
  const TokenSlots slots = slots_of_block(a);
  const RowReader row(a.source, blockIdx.x);
  const QuantSpec& spec = Rounding::of(a.grid);
  const GroupRanges ranges(row, spec);
  row.for_octets(blockIdx.y, gridDim.y, [&](int first) {
    write_codes(spec, ranges, row.columns(), first, row.read(first), slots);
  });
}

template <class Rounding>
__global__ __launch_bounds__(kMostRowThreads,
                             1) void prepare_halves(INGOT_ARGUMENTS(PrepareInputs) a) {
  const TokenSlots slots = slots_of_block(a);
  write_halves<Rounding>(RowReader(a.source, blockIdx.x), a.grid, slots, blockIdx.y, gridDim.y);
}

template <class Choose>
auto for_activation_grid(const QuantSpec& grid, const Choose& choose) {
  return for_grid<KnownGrid<grids::kBlockInt8>, KnownGrid<grids::kAsymmetricInt8>,
                  KnownGrid<grids::kTorchaoInt8>>(grid, choose);
}

}  // namespace

Kernel<WriteRows> write_rows_kernel(const std::optional<QuantSpec>& grid) {
  if (!grid) return kernel_of<WriteRows>(write_rows<NoGrid>);
  return for_activation_grid(
      *grid, []<class Rounding>(Rounding) { return kernel_of<WriteRows>(write_rows<Rounding>); });
}

Kernel<PrepareInputs> prepare_inputs_kernel(bool integers, const std::optional<QuantSpec>& grid) {
  if (!integers)
    return kernel_of<PrepareInputs>(grid ? prepare_halves<Version1Grid> : prepare_halves<NoGrid>);
  return for_activation_grid(*grid, []<class Rounding>(Rounding) {
    return kernel_of<PrepareInputs>(prepare_codes<Rounding>);
  });
}

}  // namespace ingot::cuda
