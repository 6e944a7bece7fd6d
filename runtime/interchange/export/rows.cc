#include "runtime/interchange/export/rows.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace ingot::exporting {
namespace {

constexpr int64_t kBandBytes = 4 << 20;

}  // namespace

void release_pages(const Weight& weight) {
  if (const PackedMatrix* packed = weight.packed()) {
    for (const auto& [name, part] : PackedMatrix::kParts) (packed->parts().*part).release_pages();
  } else {
    weight.dense()->release_pages();
  }
}

CodedRow::CodedRow(const PackedMatrix& source)
    : matrix(source),
      group_length(source.spec().group_length(source.columns())),
      codes(round_up(source.columns(), kBlockColumns)),
      grids(source.spec().groups(source.columns())) {}

void CodedRow::read(int64_t row) {
  matrix.read_row(row, codes.data(), grids.data());
  if (matrix.spec().scale_type != DType::kE8m0) return;
  // The least E8M0 scale is zero here and 2^-127 elsewhere, so its codes must be zeros.
  for (size_t group = 0; group < grids.size(); ++group) {
    if (grids[group].scale == 0) std::fill_n(&codes[group * group_length], group_length, 0);
  }
}

E4m3 CodedRow::e4m3_scale_at(int64_t column) const {
  return E4m3(scale_at(column) / matrix.spec().tensor_scale_or_one());
}

void stream_rows(const Weight& source, int64_t row_bytes, const RowEncoder& encode,
                 const ByteSink& sink) {
  // A row of scales is short, but all of its codes are read for it.
  const int64_t band = ceil_div(kBandBytes, std::max(row_bytes, source.columns()));
  std::vector<std::byte> bytes;
  for (int64_t first = 0; first < source.rows(); first += band) {
    const int64_t count = std::min(band, source.rows() - first);
    bytes.resize(count * row_bytes);
    for (int64_t i = 0; i < count; ++i) encode(first + i, &bytes[i * row_bytes]);
    release_pages(source);
    sink(bytes);
  }
}

RowEncoder float_rows(const Weight& source, DType type) {
  if (const Tensor* dense = source.dense(); dense != nullptr && dense->dtype() == type) {
    return [dense](int64_t row, std::byte* target) {
      std::ranges::copy(dense->slice_rows(row, 1).bytes(), target);
    };
  }
  return [&source](int64_t row, std::byte* target) {
    source.read_rows(row, 1, reinterpret_cast<float*>(target));
  };
}

}  // namespace ingot::exporting
