#include "runtime/interchange/import/word_layers.h"

#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "core/error.h"
#include "core/quant/grids.h"
#include "runtime/interchange/import/other_quantizers.h"

namespace ingot::importing {
namespace {

using Tool = WordFormat::Tool;

constexpr int kWordBits = 32;
constexpr int kAwqBits = 4;
constexpr int kAwqCodes = kWordBits / kAwqBits;

// A layer with each value as code * scale + offset. Its tensors have the weight's rows.
struct Unsigned {
  NumberFormat format;
  int group_size;
  Tensor scales;   // f32 [rows, groups]
  Tensor offsets;  // The same.
  Tensor words;    // i32: a row of codes in each row. AWQ's has those of eight rows.
};

int code_at(const int32_t* words, int bits, int64_t index) {
  const int64_t first = index * bits / kWordBits;
  const int64_t shift = index * bits % kWordBits;
  uint64_t both = static_cast<uint32_t>(words[first]);
  if (shift + bits > kWordBits)
    both |= uint64_t{static_cast<uint32_t>(words[first + 1])} << kWordBits;
  return static_cast<int>(both >> shift) & ((1 << bits) - 1);
}

// Where AWQ keeps the code that the others keep at `index`.
int64_t awq_place(int64_t index) {
  const int64_t within = index % kAwqCodes;
  return index - within + within % 2 * (kAwqCodes / 2) + within / 2;
}

Tensor take_words(StoredLayer& stored, const char* part) {
  Tensor words = stored.take_required(part);
  if (words.dtype() != DType::kI32 || words.shape().size() != 2) {
    fail(ErrorCode::kCorrupt, "its {} should be a matrix of 32-bit words, not {} {}", part,
         name_of(words.dtype()), to_string(words.shape()));
  }
  return words;
}

Tensor take_floats(StoredLayer& stored, const char* part) {
  const Tensor values = stored.take_required(part);
  if (!is_float(values.dtype()) || values.shape().size() != 2) {
    fail(ErrorCode::kCorrupt, "its {} should be a matrix of floats, not {} {}", part,
         name_of(values.dtype()), to_string(values.shape()));
  }
  return as_f32(values);
}

Tensor transposed_words(const Tensor& words) {
  constexpr int64_t kBand = 16;  // A cache line of the result.
  Tensor result = Tensor::empty(DType::kI32, {words.columns(), words.rows()});
  const int32_t* source = words.data<int32_t>();
  for (int64_t first = 0; first < words.rows(); first += kBand) {
    for (int64_t column = 0; column < words.columns(); ++column) {
      int32_t* target = result.row<int32_t>(column);
      for (int64_t row = first; row < std::min(first + kBand, words.rows()); ++row)
        target[row] = source[row * words.columns() + column];
    }
  }
  words.release_pages();
  return result;
}

// That of `columns` codes in so many words.
NumberFormat format_of_words(int64_t words, int64_t columns, const char* part) {
  if (words * kWordBits % columns != 0) {
    fail(ErrorCode::kCorrupt, "its {} has {} words for a row, which {} columns cannot fill", part,
         words, columns);
  }
  const int64_t bits = words * kWordBits / columns;
  for (const NumberFormat format : kNumberFormats) {
    if (is_integer(format) && bits_of(format) == bits) return format;
  }
  fail(ErrorCode::kUnsupported, "its codes have {} bits, and Ingot's have 2 to 6, or 8", bits);
}

int group_size_of(const WordFormat& words, int64_t groups, int64_t columns) {
  if (groups == 1) return kPerRow;
  if (words.group_size > 0 && words.group_size < columns &&
      ceil_div(columns, words.group_size) == groups) {
    return static_cast<int>(words.group_size);
  }
  if (groups == 0 || columns % groups != 0)
    fail(ErrorCode::kCorrupt, "{} scales do not fit a row of {} values", groups, columns);
  return static_cast<int>(columns / groups);
}

void check_word_groups(const Tensor& indices, int group_size, int64_t columns) {
  if (!indices) return;
  const Tensor groups = with_shape(as_f32(indices), {columns}, "g_idx");
  for (int64_t i = 0; i < columns; ++i) {
    const int64_t group = group_size == kPerRow ? 0 : i / group_size;
    if (groups.data()[i] != static_cast<float>(group)) refuse_quantizer(std::string(kActOrder));
  }
}

void note_wrapped_zero(std::vector<std::string>& notes) {
  const std::string note =
      "Some of its zero points are 0, which GPTQ's first format stores as -1. Older quantizers let "
      "that spill into the neighbours, so check the model with `eval`.";
  if (std::ranges::count(notes, note) == 0) notes.push_back(note);
}

// GPTQModel writes the first format by taking a constant from each whole word, so a zero point of 0
// borrows from its neighbours. Adding the constant gives all of them back.
Tensor with_words_restored(const Tensor& zeros, int bits) {
  constexpr std::array<uint32_t, 3> kForThreeBits = {0x24924924, 0x92492492, 0x49249249};
  const uint32_t ones = ~0u / ((1u << bits) - 1);
  Tensor restored = zeros.clone();
  for (int64_t group = 0; group < zeros.rows(); ++group) {
    int32_t* words = restored.row<int32_t>(group);
    for (int64_t i = 0; i < zeros.columns(); ++i) {
      words[i] = static_cast<int32_t>(static_cast<uint32_t>(words[i]) +
                                      (bits == 3 ? kForThreeBits[i % 3] : ones));
    }
  }
  return restored;
}

// From `zeros`, which has a row of words for each group, to f32 [rows, groups].
Tensor zero_points(const WordFormat& words, Tensor zeros, int bits, int64_t rows,
                   std::vector<std::string>& notes) {
  // From version 7 on, GPTQModel treats fields of 3 bits one by one.
  const bool restores_words = words.stores_zeros_less_one && words.gptqmodel_version >= 0 &&
                              (bits != 3 || words.gptqmodel_version < 7);
  if (restores_words) zeros = with_words_restored(zeros, bits);
  Tensor points = Tensor::empty(DType::kF32, {rows, zeros.rows()});
  bool has_wrapped = false;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t place = words.tool == Tool::kAwq ? awq_place(row) : row;
    for (int64_t group = 0; group < zeros.rows(); ++group) {
      int zero = code_at(zeros.row<int32_t>(group), bits, place);
      if (words.stores_zeros_less_one && !restores_words) {
        zero = (zero + 1) % (1 << bits);
        has_wrapped = has_wrapped || zero == 0;
      }
      points.row(row)[group] = static_cast<float>(zero);
    }
  }
  if (has_wrapped && words.gptqmodel_version < 0) note_wrapped_zero(notes);
  return points;
}

Unsigned read_with_zeros(const WordFormat& words, const Shape& shape, StoredLayer& stored,
                         std::vector<std::string>& notes) {
  const bool is_awq = words.tool == Tool::kAwq;
  const int64_t rows = shape[0];
  const int64_t columns = shape[1];
  const Tensor codes = take_words(stored, "qweight");
  const NumberFormat format =
      is_awq ? NumberFormat::kInt4 : format_of_words(codes.rows(), columns, "qweight");
  const int bits = bits_of(format);
  if (bits == 5 || bits == 6) refuse_quantizer(ingot::format("GPTQ's planes of {} bits", bits));
  const Shape codes_shape =
      is_awq ? Shape{columns, ceil_div(rows, kAwqCodes)} : Shape{codes.rows(), rows};
  const Tensor scales = take_floats(stored, "scales");
  const int64_t groups = scales.rows();
  Unsigned layer = {format, group_size_of(words, groups, columns),
                    with_shape(scales, {groups, rows}, "scales").transposed()};
  check_word_groups(stored.take("g_idx"), layer.group_size, columns);
  layer.offsets = zero_points(words,
                              with_shape(take_words(stored, "qzeros"),
                                         {groups, ceil_div(rows * bits, kWordBits)}, "qzeros"),
                              bits, rows, notes);
  // Exact for a scale of 16 bits, as is its sum with a code's multiple.
  std::ranges::transform(layer.offsets.values(), layer.scales.values(), layer.offsets.data(),
                         [](float zero, float scale) { return -zero * scale; });
  layer.words = transposed_words(with_shape(codes, codes_shape, "qweight"));
  return layer;
}

Unsigned read_mlx(const WordFormat& words, const Shape& shape, StoredLayer& stored) {
  const Tensor codes = take_words(stored, "weight");
  const Tensor scales = take_floats(stored, "scales");
  const Shape grids_shape = {shape[0], scales.columns()};
  return {format_of_words(codes.columns(), shape[1], "weight"),
          group_size_of(words, scales.columns(), shape[1]),
          with_shape(scales, grids_shape, "scales"),
          with_shape(take_floats(stored, "biases"), grids_shape, "biases"),
          with_shape(codes, {shape[0], codes.columns()}, "weight")};
}

// It is symmetric if the middle code always stands for zero, and has f16 scales if those are exact.
QuantSpec grid_of_words(const Unsigned& layer) {
  const auto lowest = static_cast<float>(lowest_code(layer.format));
  const bool is_symmetric =
      std::ranges::equal(layer.scales.values(), layer.offsets.values(),
                         [=](float scale, float offset) { return offset == lowest * scale; });
  QuantSpec grid = !is_symmetric                         ? grids::affine_blocks(layer.format)
                   : layer.format == NumberFormat::kInt8 ? grids::kQ8
                                                         : grids::signed_blocks(layer.format);
  grid.group_size = layer.group_size;
  if (!holds_f16_values(layer.scales) || (!is_symmetric && !holds_f16_values(layer.offsets)))
    grid.scale_type = DType::kF32;
  return grid;
}

// AutoGPTQ gives every layer a bias.
void drop_bias_of_zeros(StoredLayer& stored) {
  const auto bias = stored.parts().find("bias");
  if (bias == stored.parts().end()) return;
  const Tensor values = as_f32(bias->second);
  if (std::ranges::count(values.values(), 0.0f) == values.size()) stored.parts().erase(bias);
}

}  // namespace

std::optional<QuantizedLayer> read_word_layer(const WordFormat& words,
                                              const runtime::LayerSpec& layer, StoredLayer& stored,
                                              ThreadPool& threads,
                                              std::vector<std::string>& notes) {
  if (!stored.parts().contains("scales")) return std::nullopt;
  const Unsigned given = words.tool == Tool::kMlx
                             ? read_mlx(words, layer.shape, stored)
                             : read_with_zeros(words, layer.shape, stored, notes);
  if (!layer.has_bias) drop_bias_of_zeros(stored);
  const QuantSpec grid = grid_of_words(given);
  const int bits = bits_of(grid.format);
  const int lowest = lowest_code(grid.format);
  const int64_t columns = layer.shape[1];
  const auto unpack = [&](int64_t row, int8_t* codes, Grid* grids) {
    if (words.tool == Tool::kAwq) {
      const int32_t* shared = given.words.row<int32_t>(row / kAwqCodes);
      const int64_t place = awq_place(row % kAwqCodes);
      for (int64_t i = 0; i < columns; ++i)
        codes[i] = static_cast<int8_t>(code_at(shared + i, kAwqBits, place) + lowest);
    } else {
      const int32_t* own = given.words.row<int32_t>(row);
      for (int64_t i = 0; i < columns; ++i)
        codes[i] = static_cast<int8_t>(code_at(own, bits, i) + lowest);
    }
    for (int64_t i = 0; i < given.scales.columns(); ++i) {
      grids[i] = {given.scales.row(row)[i], grid.weight_zero_point(),
                  grid.is_affine() ? given.offsets.row(row)[i] : 0};
    }
  };
  QuantizedLayer result = {PackedMatrix::build(grid, layer.shape[0], columns, threads, unpack)};
  given.words.release_pages();
  return result;
}

}  // namespace ingot::importing
