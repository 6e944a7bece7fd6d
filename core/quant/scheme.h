#pragma once

// A scheme is data: it says which grid values are rounded to. How codes are chosen on that grid, by
// plain rounding or by training, is a method's business.

#include <cstdint>
#include <string>
#include <string_view>

#include "core/dtype.h"

namespace ingot {

enum class NumberFormat : uint8_t { kInt4, kInt8 };

constexpr int bits_of(NumberFormat format) { return format == NumberFormat::kInt4 ? 4 : 8; }
constexpr int lowest_code(NumberFormat format) { return -(1 << (bits_of(format) - 1)); }
constexpr int highest_code(NumberFormat format) { return -lowest_code(format) - 1; }

// How a group's scale follows from its values.
enum class ScaleRule : uint8_t {
  kSignedExtreme,  // The first value of largest magnitude over the lowest code: GGUF's Q4_0.
  kAbsMax,         // The largest magnitude over the highest code: GGUF's Q8_0.
  kHalfRange,      // The largest magnitude over half the codes' range: torchao's symmetric rule.
  kMinMax,  // The values' range over the codes', with a zero point: torchao's asymmetric one.
};

// Where a value halfway between two codes goes.
enum class Rounding : uint8_t { kHalfEven, kHalfUp, kHalfAway };

// A group size that stands for a whole row: one output channel of a weight, or one token.
inline constexpr int kPerRow = 0;
// Every other group size is a multiple of this, the unit in which kernels walk a row.
inline constexpr int kBlockColumns = 32;

// The grid of one matrix. Each row is cut into groups, of which the last may be short.
struct QuantSpec {
  NumberFormat format = NumberFormat::kInt8;
  int group_size = kBlockColumns;
  ScaleRule rule = ScaleRule::kAbsMax;
  Rounding rounding = Rounding::kHalfEven;
  DType scale_type = DType::kF32;

  bool operator==(const QuantSpec&) const = default;
  bool has_zero_point() const { return rule == ScaleRule::kMinMax; }
  // In a row of `columns` values: the length of a full group, and the number of groups.
  int64_t group_length(int64_t columns) const;
  int64_t groups(int64_t columns) const;
};

// A linear layer's grids. That of the inputs is fitted to each token at run time.
struct LayerScheme {
  QuantSpec weights;
  QuantSpec inputs;

  bool operator==(const LayerScheme&) const = default;
};

struct Scheme {
  std::string name;
  LayerScheme linear;
  LayerScheme head;  // The embedding takes the grid of the head's weights, so that a tie survives.
  DType kv_type = DType::kF16;

  // "w4a8" or "8da4w", in any letter case. A `group_size` of 0 keeps the preset's own.
  static Scheme preset(std::string_view name, int group_size = 0);
};

// Each fails, with the reason, on a grid that the kernels cannot run in that role.
void check_weight_spec(const QuantSpec& spec);
void check_input_spec(const QuantSpec& spec);

// "int4/32", or "int8/row".
std::string to_string(const QuantSpec& spec);

}  // namespace ingot
