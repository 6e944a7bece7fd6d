#include "runtime/interchange/export/compressed_layer.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/arithmetic.h"
#include "runtime/interchange/export/rows.h"

namespace ingot::exporting {
namespace {

bool is_nvfp4(const QuantSpec& grid) { return grid.scale_type == DType::kE4m3; }

// The rows and columns that share one stored scale.
struct Block {
  int64_t rows;
  int64_t columns;  // Or kPerRow.
};

// A scale may be repeated, which changes no value. One for the whole tensor is stored for each row,
// since vLLM joins layers, and rounds them again if their tensors' scales differ. The format has no
// short last group, so groups are cut until they fit. They fit every layer alike, since some
// readers take one scheme for the whole model.
Block block_of(const PackedMatrix& matrix, int64_t row_divisor) {
  const QuantSpec& grid = matrix.spec();
  const int64_t columns = matrix.columns();
  if (grid.group_rows > 1) return {grid.group_rows, grid.group_size};
  if (grid.group_size == kPerRow) return {1, kPerRow};
  const int64_t least = std::min(grid.group_size, kBlockColumns);
  if (columns % least != 0) {
    if (grid.format != NumberFormat::kE2m1 && grid.groups(columns) == 1) return {1, kPerRow};
    fail(ErrorCode::kUnsupported,
         "compressed-tensors cannot hold {} weights in rows of {} values, which is no multiple of "
         R"({}; the nearest that it holds is weights: "{}/row" in a recipe's rule)",
         to_string(grid), columns, least, bits_of(grid.format) == 4 ? "int4" : "int8");
  }
  return {1, std::gcd<int64_t>(row_divisor, grid.group_size)};
}

// The pairs that vLLM has kernels for. It refuses a model with any other, which therefore goes
// with float inputs.
bool runs_together(const QuantSpec& weights, const Block& block, int64_t columns,
                   const QuantSpec& inputs) {
  if (weights.format != inputs.format) return false;
  if (weights.format == NumberFormat::kE2m1) return is_nvfp4(weights) && is_nvfp4(inputs);
  if (block.rows > 1) {
    return weights.format == NumberFormat::kE4m3 && inputs.group_size == block.columns &&
           columns % block.columns == 0;
  }
  return block.columns == kPerRow && inputs.group_size == kPerRow;
}

Json common_arguments(const QuantSpec& grid) {
  return {{"num_bits", bits_of(grid.format)},
          {"type", is_integer(grid.format) ? "int" : "float"},
          {"symmetric", !grid.has_zero_point()},
          {"dynamic", false}};
}

Json weight_arguments(const QuantSpec& grid, const Block& block) {
  Json json = common_arguments(grid);
  if (block.rows > 1) {
    json.update({{"strategy", "block"}, {"block_structure", {block.rows, block.columns}}});
  } else if (block.columns == kPerRow) {
    json["strategy"] = "channel";
  } else {
    json["strategy"] = is_nvfp4(grid) ? "tensor_group" : "group";
    json["group_size"] = block.columns;
  }
  return json;
}

Json input_arguments(const QuantSpec& grid) {
  Json json = common_arguments(grid);
  if (is_nvfp4(grid)) {
    json.update({{"strategy", "tensor_group"}, {"dynamic", "local"}});
  } else if (grid.is_calibrated()) {
    json["strategy"] = "tensor";
  } else {
    json.update({{"strategy", grid.group_size == kPerRow ? "token" : "group"}, {"dynamic", true}});
  }
  if (grid.group_size != kPerRow) json["group_size"] = grid.group_size;
  return json;
}

template <class T>
StreamedTensor small_tensor(const std::vector<T>& values) {
  return streamed(Tensor::from<T>(values, {std::ssize(values)}));
}

// `fill` turns one row into `columns` values of `type`.
StreamedTensor tensor_of_rows(const Weight& weight, DType type, int64_t columns,
                              std::function<void(const CodedRow&, std::byte*)> fill) {
  return {type, {weight.rows(), columns}, [=, &weight](const ByteSink& sink) {
            CodedRow coded(*weight.packed());
            const auto encode = [&](int64_t row, std::byte* target) {
              coded.read(row);
              fill(coded, target);
            };
            stream_rows(weight, columns * size_of(type), encode, sink);
          }};
}

// As little-endian words, these bytes have the first code lowest, whatever the word's size.
StreamedTensor codes_of(const Weight& weight, DType type, int bits, int bias) {
  const int64_t words = ceil_div(weight.columns() * bits, 8 * size_of(type));
  const int64_t bytes = words * size_of(type);
  return tensor_of_rows(weight, type, words, [=](const CodedRow& row, std::byte* target) {
    const int8_t* codes = row.codes.data();
    for (int64_t i = 0; i < bytes; ++i) {
      target[i] = static_cast<std::byte>(
          bits == 8 ? codes[i] + bias : (codes[2 * i] + bias) | (codes[2 * i + 1] + bias) << 4);
    }
  });
}

template <class Scale>
StreamedTensor scales_of(const Weight& weight, DType type, int64_t length,
                         Scale (*scale_at)(const CodedRow&, int64_t column)) {
  const int64_t groups = length == kPerRow ? 1 : weight.columns() / length;
  return tensor_of_rows(weight, type, groups, [=](const CodedRow& row, std::byte* target) {
    for (int64_t group = 0; group < groups; ++group) {
      const Scale scale = scale_at(row, group * length);
      std::memcpy(target + group * sizeof scale, &scale, sizeof scale);
    }
  });
}

StreamedTensor block_scales(const Weight& weight, const Block& block) {
  const Shape shape = {ceil_div(weight.rows(), block.rows),
                       ceil_div(weight.columns(), block.columns)};
  return {DType::kF32, shape, [=, &weight](const ByteSink& sink) {
            CodedRow coded(*weight.packed());
            std::vector<float> scales;
            for (int64_t row = 0; row < weight.rows(); row += block.rows) {
              coded.read(row);
              for (const Grid& grid : coded.grids) scales.push_back(grid.scale);
            }
            sink(std::as_bytes(std::span(scales)));
          }};
}

StreamedTensor scales_of(const Weight& weight, const Block& block) {
  if (block.rows > 1) return block_scales(weight, block);
  switch (weight.packed()->spec().scale_type) {
    case DType::kE4m3:
      return scales_of<E4m3>(weight, DType::kE4m3, block.columns,
                             [](const CodedRow& row, int64_t at) { return row.e4m3_scale_at(at); });
    case DType::kE8m0:
      return scales_of<E8m0>(
          weight, DType::kU8, block.columns,
          [](const CodedRow& row, int64_t at) { return E8m0(row.scale_at(at)); });
    default:
      // Even those that f16 holds: the library multiplies in the scale's type, and would round.
      return scales_of<float>(weight, DType::kF32, block.columns,
                              [](const CodedRow& row, int64_t at) { return row.scale_at(at); });
  }
}

}  // namespace

CompressedLayer compress_layer(const Weight& weight, const QuantSpec& stored,
                               const std::optional<QuantSpec>& inputs, int64_t row_divisor) {
  const PackedMatrix& matrix = *weight.packed();
  const QuantSpec& grid = matrix.spec();
  using enum NumberFormat;
  const bool has_type =
      std::ranges::count(std::array{kInt4, kInt8, kE4m3, kE2m1}, stored.format) > 0;
  const bool has_short_groups = grid.scale_bits != 0 && grid.group_size < kBlockColumns;
  if (grid.has_offset() || grid.then_e4m3 || !has_type || has_short_groups) {
    fail(ErrorCode::kUnsupported,
         "compressed-tensors cannot hold {} weights exactly: {}; the nearest that it holds is "
         "--scheme int4 --method gptq",
         to_string(grid),
         grid.then_e4m3      ? "it does not round a second time"
         : !has_type         ? "it has no type with their values"
         : grid.has_offset() ? "their offsets are real numbers, and its zero points are integers"
                             : "its readers take no integer groups this short");
  }
  const Block block = block_of(matrix, row_divisor);
  CompressedLayer layer;
  layer.scheme["weights"] = weight_arguments(stored, block);
  StreamedTensors& tensors = layer.tensors;
  if (inputs && runs_together(stored, block, matrix.columns(), *inputs)) {
    layer.inputs = inputs;
    layer.scheme["input_activations"] = input_arguments(*inputs);
    // A layer that saw only zeros has no range, and the library divides by its scale.
    const float scale = inputs->tensor_scale_or_one();
    if (is_nvfp4(*inputs)) {
      tensors["input_global_scale"] = small_tensor<float>({1 / scale});
    } else if (inputs->is_calibrated()) {
      tensors["input_scale"] = small_tensor<float>({scale});
    }
  }

  tensors["weight_scale"] = scales_of(weight, block);
  Json& format_name = layer.scheme["format"];
  if (grid.format == NumberFormat::kE2m1) {
    format_name = to_string(grid) + "-pack-quantized";
    tensors["weight_packed"] = codes_of(weight, DType::kU8, 4, 0);
    if (is_nvfp4(grid)) {
      tensors["weight_global_scale"] =
          small_tensor<float>({1 / matrix.spec().tensor_scale_or_one()});
    }
  } else if (grid.format == NumberFormat::kE4m3) {
    format_name = "float-quantized";
    tensors["weight"] = codes_of(weight, DType::kE4m3, 8, 0);
  } else if (layer.inputs) {
    format_name = "int-quantized";
    tensors["weight"] = codes_of(weight, DType::kI8, 8, 0);
  } else {
    format_name = "pack-quantized";
    tensors["weight_packed"] =
        codes_of(weight, DType::kI32, bits_of(stored.format), -lowest_code(stored.format));
    tensors["weight_shape"] = small_tensor<int64_t>(weight.shape());
  }
  return layer;
}

}  // namespace ingot::exporting
