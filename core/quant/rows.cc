#include "core/quant/rows.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot {
namespace {

PackedMatrix repacked(const PackedMatrix& like, int64_t rows,
                      const PackedMatrix::RowSource& source) {
  ThreadPool threads(1);
  const PackedMatrix built =
      PackedMatrix::build(like.spec(), rows, like.columns(), threads, source);
  // Building fits a second grid to these rows, where the first one's must stay.
  return {like.spec(), rows, like.columns(), built.parts()};
}

}  // namespace

Weight rows_of(const Weight& weight, int64_t first, int64_t count) {
  const PackedMatrix* packed = weight.packed();
  if (packed == nullptr) return weight.dense()->slice_rows(first, count);
  if (first % kTileRows != 0 || (count % kTileRows != 0 && first + count != packed->rows())) {
    return repacked(*packed, count, [&](int64_t row, int8_t* codes, Grid* grids) {
      packed->read_row(first + row, codes, grids);
    });
  }
  PackedMatrix::Parts parts = packed->parts();
  for (const auto& [name, member] : PackedMatrix::kParts) {
    Tensor& part = parts.*member;
    const int64_t height = member == &PackedMatrix::Parts::row_sums ? 1 : kTileRows;
    if (part) part = part.slice_rows(first / height, ceil_div(count, height));
  }
  return PackedMatrix(packed->spec(), count, packed->columns(), std::move(parts));
}

Weight stacked(std::span<const Weight> weights) {
  const Weight& top = weights.front();
  if (weights.size() == 1) return top;
  std::vector<int64_t> starts = {0};
  for (const Weight& weight : weights) {
    require(weight.columns() == top.columns() &&
                (top.packed() == nullptr ? weight.dense() != nullptr
                                         : weight.packed() != nullptr &&
                                               weight.packed()->spec() == top.packed()->spec()),
            "rows of different widths or grids cannot be one matrix");
    starts.push_back(starts.back() + weight.rows());
  }
  if (top.packed() != nullptr) {
    return repacked(*top.packed(), starts.back(), [&](int64_t row, int8_t* codes, Grid* grids) {
      const auto index = std::ranges::upper_bound(starts, row) - starts.begin() - 1;
      weights[index].packed()->read_row(row - starts[index], codes, grids);
    });
  }
  Shape shape = top.shape();
  shape[0] = starts.back();
  const Tensor whole = Tensor::empty(top.dense()->dtype(), std::move(shape));
  for (size_t i = 0; i < weights.size(); ++i)
    weights[i].dense()->copy_to(whole.slice_rows(starts[i], weights[i].rows()));
  return whole;
}

bool has_separate_rows(const QuantSpec& grid) {
  return grid.group_rows == 1 && grid.scale_type != DType::kE4m3 && !grid.then_e4m3;
}

}  // namespace ingot
