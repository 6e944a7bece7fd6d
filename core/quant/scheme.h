#pragma once

// A scheme is data: it says which grid values are rounded to. How codes are chosen on that grid, by
// plain rounding, by calibration or by training, is a method's business.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/dtype.h"
#include "core/quant/number_format.h"

namespace ingot {

// How a group's scale follows from its values.
enum class ScaleRule : uint8_t {
  kSignedExtreme,  // The first value of largest magnitude over the lowest value: GGUF's Q4_0.
  kAbsMax,         // The largest magnitude over the format's largest value.
  kHalfRange,      // The largest magnitude over half the codes' range: torchao's symmetric rule.
  kMinMax,         // The range, zero included, over the codes', with an integer zero point.
  kOffset,         // The range over the codes', with a real offset: tinygemm's rule.
  kFromMinimum,    // The same grid, counted from the minimum before the offset rounds it: quanto's.
  kPowerOfTwo,     // The largest magnitude's power of two over 4: the OCP's rule for MXFP4.
  kAffine,         // The range over the codes', counted up from the minimum: GGUF's Q4_1.
};

// Where a value halfway between two integer codes goes.
enum class Rounding : uint8_t { kHalfEven, kHalfUp, kHalfAway };

// A group size that stands for a whole row: one output channel of a weight, or one token.
inline constexpr int kPerRow = 0;
// As QuantSpec::group_rows, together with kPerRow: one scale for the whole tensor.
inline constexpr int kAllRows = 0;
// The unit in which kernels walk a row. Only NVFP4 and grids of two levels have a group of half
// that.
inline constexpr int kBlockColumns = 32;

// The grid of one matrix. Each row is cut into groups, of which the last may be short.
struct QuantSpec {
  NumberFormat format = NumberFormat::kInt8;
  int group_size = kBlockColumns;
  ScaleRule rule = ScaleRule::kAbsMax;
  Rounding rounding = Rounding::kHalfEven;
  DType scale_type = DType::kF32;  // An e4m3 scale is multiplied by tensor_scale.
  int group_rows = 1;              // How many rows share each scale.
  // Whether a code comes from value / scale, or from value * (1 / scale). Ties can tell them apart.
  bool divides = false;
  float smallest_scale = 0;
  // Whether the values that the codes stand for are rounded again: to E4M3, times tensor_scale.
  bool then_e4m3 = false;
  // Fitted to activations by calibration, and to a weight when it is packed, unless NVFP4 has one.
  float tensor_scale = 0;
  // Unless this is 0, scales have two levels, as in GGUF's K-quants. A group's scale is an integer
  // of this many bits, times a unit of scale_type that a super-group of columns shares. So is its
  // offset, with a unit of its own. The integers are signed unless there are offsets.
  int scale_bits = 0;
  int super_size = kPerRow;

  bool operator==(const QuantSpec&) const = default;
  constexpr bool has_zero_point() const { return rule == ScaleRule::kMinMax; }
  constexpr bool has_offset() const {
    return rule == ScaleRule::kOffset || rule == ScaleRule::kFromMinimum || is_affine();
  }
  constexpr bool is_affine() const { return rule == ScaleRule::kAffine; }
  // The zero point of each of a weight's groups.
  constexpr int weight_zero_point() const { return is_affine() ? lowest_code(format) : 0; }
  // The lowest version of a file that holds it.
  constexpr int format_version() const {
    return is_affine() || scale_bits != 0 ? 2 : facts_of(format).format_version;
  }
  // Later grids do without the sums that an input's zero point needs, to save their bytes.
  constexpr bool has_row_sums() const { return format_version() == 1; }
  // The lowest integer code that rounding gives. Q8_0's own quantizer never writes -128, and
  // kernels that move signs between operands mishandle it. A stored matrix may still hold it.
  constexpr int lowest_written_code() const {
    const bool is_q8 = format == NumberFormat::kInt8 && scale_type == DType::kF16 && !is_affine();
    return is_q8 ? -highest_code(format) : lowest_code(format);
  }
  // What stored values are multiplied by. A tensor of zeros has no scale, and needs none.
  constexpr float tensor_scale_or_one() const { return tensor_scale > 0 ? tensor_scale : 1; }
  // As a grid of activations: whether it needs a tensor_scale.
  bool is_calibrated() const { return group_rows == kAllRows || scale_type == DType::kE4m3; }
  // The same grid, with the tensor_scale that suits this largest magnitude.
  QuantSpec fitted_to(float magnitude) const;
  // In a row of `columns` values: the length of a full group, and the number of groups.
  int64_t group_length(int64_t columns) const;
  int64_t groups(int64_t columns) const;
  // The same for the columns that share a float scale: a super-group, or else a group.
  int64_t super_length(int64_t columns) const;
  int64_t supers(int64_t columns) const;
};

// Of each head at each position, in a KV cache of i8 or e4m3.
constexpr QuantSpec cache_grid(DType type) {
  return {type == DType::kI8 ? NumberFormat::kInt8 : NumberFormat::kE4m3, kPerRow};
}

// A linear layer's grids. Without one, its inputs stay in float.
struct LayerScheme {
  QuantSpec weights;
  std::optional<QuantSpec> inputs;

  bool operator==(const LayerScheme&) const = default;
};

struct Scheme {
  std::string name;
  LayerScheme linear;
  LayerScheme head;  // The embedding takes the grid of the head's weights, so that a tie survives.
  std::string method;  // The post-training method that it takes by default.
  DType kv_type = DType::kF16;

  // By name, in any letter case. A `group_size` of 0 keeps the preset's own.
  static Scheme preset(std::string_view name, int group_size = 0);
  static std::vector<std::string_view> preset_names();

  // Whether its linear layers' weights are integers of 4 bits or fewer. Those take a choice of
  // group size, and repay a search for their codes.
  bool has_few_bits() const {
    return is_integer(linear.weights.format) && bits_of(linear.weights.format) <= 4;
  }
};

// Each fails, with the reason, on a grid that the kernels cannot run in that role.
void check_weight_spec(const QuantSpec& spec);
void check_activation_spec(const QuantSpec& spec);

// Whether a product of these two is summed in integers. Any other is summed in f32.
bool multiplies_integers(const QuantSpec& weights, const std::optional<QuantSpec>& inputs);

// Such as "int4/32", "int8/row/asym", "fp8/tensor", "fp8/128x128", "nvfp4",
// "int5/32/min" or, with 6-bit scales in super-groups of 256, "int4/32/min/s6x256".
std::string to_string(const QuantSpec& spec);

}  // namespace ingot
