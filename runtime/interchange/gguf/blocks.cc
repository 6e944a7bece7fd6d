// A block is taken apart into fields, each an array of bytes. A type lists the planes of bits that
// make up its fields, and both directions walk that one list.

#include "runtime/interchange/gguf/blocks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "core/quant/grids.h"

namespace ingot::gguf {

// A field of fewer than 8 bits holds a signed integer minus its lowest value.
enum class Field : uint8_t {
  kCodes,
  kScale,    // The bytes of ggml's d: an f16, MXFP4's E8M0, or NVFP4's four E4M3.
  kOffset,   // Those of m, or with two levels of dmin, which is subtracted.
  kScales,   // With two levels: each group's multiple of d.
  kOffsets,  // Each group's multiple of dmin.
};

// Some bits of each of `count` elements of a field. A run of `run` bytes holds as many elements in
// its lowest bits, then the next as many in the bits above those, and so on until it is full.
struct Plane {
  Field field;
  int byte;  // Where in the block it starts.
  int count;
  int bits = 8;
  int run = 1;
  int element_bit = 0;  // The lowest of the element's bits that it holds.
  int first = 0;        // The first element.
  int byte_bit = 0;     // The lowest bit that it uses in a byte.
};

namespace {

using enum Field;

constexpr Plane kQ4[] = {{kScale, 0, 2}, {kCodes, 2, 32, 4, 16}};
constexpr Plane kQ4Min[] = {{kScale, 0, 2}, {kOffset, 2, 2}, {kCodes, 4, 32, 4, 16}};
constexpr Plane kQ5[] = {{kScale, 0, 2}, {kCodes, 2, 32, 1, 1, 4}, {kCodes, 6, 32, 4, 16}};
constexpr Plane kQ5Min[] = {
    {kScale, 0, 2}, {kOffset, 2, 2}, {kCodes, 4, 32, 1, 1, 4}, {kCodes, 8, 32, 4, 16}};
constexpr Plane kQ8[] = {{kScale, 0, 2}, {kCodes, 2, 32, 8, 32}};
constexpr Plane kMxfp4[] = {{kScale, 0, 1}, {kCodes, 1, 32, 4, 16}};
constexpr Plane kNvfp4[] = {{kScale, 0, 4}, {kCodes, 4, 64, 4, 8}};
constexpr Plane kIq4Xs[] = {
    {kScale, 0, 2}, {kScales, 2, 8, 2, 1, 4}, {kScales, 4, 8, 4, 1}, {kCodes, 8, 256, 4, 16}};
constexpr Plane kQ2K[] = {{kScales, 0, 16, 4, 16},
                          {kOffsets, 0, 16, 4, 16, 0, 0, 4},
                          {kCodes, 16, 256, 2, 32},
                          {kScale, 80, 2},
                          {kOffset, 82, 2}};
constexpr Plane kQ3K[] = {{kCodes, 0, 256, 1, 32, 2},
                          {kCodes, 32, 256, 2, 32},
                          {kScales, 96, 16, 4, 8},
                          {kScales, 104, 16, 2, 4, 4},
                          {kScale, 108, 2}};
constexpr Plane kQ6K[] = {
    {kCodes, 0, 256, 4, 64}, {kCodes, 128, 256, 2, 32, 4}, {kScales, 192, 16}, {kScale, 208, 2}};

// Q4_K and Q5_K start alike. The first four groups have their 6-bit multiples whole, in bytes 4 to
// 11. The other four have their top two bits above those, and the rest in bytes 12 to 15.
template <class... Planes>
constexpr auto after_six_bit_multiples(Planes... codes) {
  return std::to_array<Plane>({{kScale, 0, 2},
                               {kOffset, 2, 2},
                               {kScales, 4, 4, 6, 4},
                               {kScales, 4, 4, 2, 4, 4, 4, 6},
                               {kOffsets, 8, 4, 6, 4},
                               {kOffsets, 8, 4, 2, 4, 4, 4, 6},
                               {kScales, 12, 4, 4, 4, 0, 4},
                               {kOffsets, 12, 4, 4, 4, 0, 4, 4},
                               codes...});
}
constexpr auto kQ4K = after_six_bit_multiples(Plane{kCodes, 16, 256, 4, 32});
constexpr auto kQ5K =
    after_six_bit_multiples(Plane{kCodes, 16, 256, 1, 32, 4}, Plane{kCodes, 48, 256, 4, 32});

constexpr Type kTypes[] = {{0, "F32", 0, 1, 4, {}, {}, DType::kF32},
                           {1, "F16", 1, 1, 2, {}, {}, DType::kF16},
                           {30, "BF16", 32, 1, 2, {}, {}, DType::kBf16},
                           {2, "Q4_0", 2, 32, 18, grids::kQ4, kQ4},
                           {3, "Q4_1", 3, 32, 20, grids::kQ4Min, kQ4Min},
                           {6, "Q5_0", 8, 32, 22, grids::kQ5, kQ5},
                           {7, "Q5_1", 9, 32, 24, grids::kQ5Min, kQ5Min},
                           {8, "Q8_0", 7, 32, 34, grids::kQ8, kQ8},
                           {10, "Q2_K", 10, 256, 84, grids::kQ2K, kQ2K},
                           {11, "Q3_K", 11, 256, 110, grids::kQ3K, kQ3K},
                           {12, "Q4_K", 14, 256, 144, grids::kQ4K, kQ4K},
                           {13, "Q5_K", 16, 256, 176, grids::kQ5K, kQ5K},
                           {14, "Q6_K", 18, 256, 210, grids::kQ6K, kQ6K},
                           {20, "IQ4_NL", 25, 32, 18, grids::kIq4Nl, kQ4},
                           {23, "IQ4_XS", 30, 256, 136, grids::kIq4Xs, kIq4Xs},
                           {39, "MXFP4", 38, 32, 17, grids::kMxfp4, kMxfp4},
                           {40, "NVFP4", 39, 64, 36, grids::kNvfp4, kNvfp4}};

constexpr std::pair<uint32_t, std::string_view> kOtherTypes[] = {
    {9, "Q8_1"},   {15, "Q8_K"},  {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"},
    {21, "IQ3_S"}, {22, "IQ2_S"}, {24, "I8"},      {25, "I16"},    {26, "I32"},     {27, "I64"},
    {28, "F64"},   {29, "IQ1_M"}, {34, "TQ1_0"},   {35, "TQ2_0"},  {41, "Q1_0"},    {42, "Q2_0"}};

constexpr int kLargestBlock = 256;
constexpr int kMostGroups = 16;
constexpr int8_t kLowestQ8Code = -127;

struct Fields {
  std::array<uint8_t, kLargestBlock> codes;
  std::array<uint8_t, 4> scale;
  std::array<uint8_t, 2> offset;
  std::array<uint8_t, kMostGroups> scales;
  std::array<uint8_t, kMostGroups> offsets;

  uint8_t* of(Field field) {
    return std::array{codes.data(), scale.data(), offset.data(), scales.data(),
                      offsets.data()}[static_cast<int>(field)];
  }
};

// Adds `bits` bits of each of `count` bytes to the target's, in which they are zero so far.
void move_bits(const uint8_t* source, int from, int bits, int count, uint8_t* target, int to) {
  const uint64_t mask = ((1u << bits) - 1) * 0x0101010101010101u;
  int i = 0;
  for (; i + 8 <= count; i += 8) {
    uint64_t given = 0;
    uint64_t held = 0;
    std::memcpy(&given, source + i, sizeof given);
    std::memcpy(&held, target + i, sizeof held);
    held |= (given >> from & mask) << to;
    std::memcpy(target + i, &held, sizeof held);
  }
  for (; i < count; ++i) target[i] |= (source[i] >> from & mask) << to;
}

// Calls body(plane, elements, byte, bit) for each `plane.run` elements that lie side by side.
template <class Body>
void for_each_run(const Type& type, Fields& fields, const Body& body) {
  for (const Plane& plane : type.planes) {
    uint8_t* elements = fields.of(plane.field) + plane.first;
    int byte = plane.byte;
    int bit = plane.byte_bit;
    for (int i = 0; i < plane.count; i += plane.run) {
      body(plane, elements + i, byte, bit);
      bit += plane.bits;
      if (bit < 8) continue;
      bit = 0;
      byte += plane.run;
    }
  }
}

int bias_for(int bits) { return bits < 8 ? 1 << (bits - 1) : 0; }
int code_bias(const QuantSpec& grid) {
  return is_integer(grid.format) ? bias_for(bits_of(grid.format)) : 0;
}
int multiple_bias(const QuantSpec& grid) {
  return grid.is_affine() ? 0 : bias_for(grid.scale_bits);
}

void put_f16(float value, uint8_t* bytes) {
  const auto narrow = static_cast<F16>(value);
  std::memcpy(bytes, &narrow, sizeof narrow);
}

float f16_at(const uint8_t* bytes) {
  F16 narrow = 0;
  std::memcpy(&narrow, bytes, sizeof narrow);
  return narrow;
}

// A packed matrix keeps each multiple in a whole byte, so a damaged one may have larger ones.
uint8_t stored_multiple(const Type& type, const QuantSpec& grid, float unit, float value) {
  const int stored =
      (unit == 0 ? 0 : static_cast<int>(std::lrint(value / unit))) + multiple_bias(grid);
  if (grid.scale_bits < 8 && stored >> grid.scale_bits != 0)
    fail(ErrorCode::kCorrupt, "a scale does not fit the {} bits of {}", grid.scale_bits, type.name);
  return static_cast<uint8_t>(stored);
}

// `grids` starts with that of the block's first column.
void put_grids(const Type& type, const QuantSpec& grid, const Grid* grids, Fields& fields) {
  const int64_t groups =
      std::max<int64_t>(1, type.block_values / grid.group_length(type.block_values));
  if (grid.scale_bits != 0) {
    put_f16(grids->scale_unit, fields.scale.data());
    put_f16(-grids->offset_unit, fields.offset.data());
    for (int64_t i = 0; i < groups; ++i) {
      fields.scales[i] = stored_multiple(type, grid, grids->scale_unit, grids[i].scale);
      fields.offsets[i] = stored_multiple(type, grid, grids->offset_unit, grids[i].offset);
    }
  } else if (grid.scale_type == DType::kE4m3) {
    for (int64_t i = 0; i < groups; ++i)
      fields.scale[i] = E4m3(grids[i].scale / grid.tensor_scale_or_one()).bits;
  } else if (grid.scale_type == DType::kE8m0) {
    fields.scale[0] = std::bit_cast<uint8_t>(E8m0(grids->scale));
  } else {
    put_f16(grids->scale, fields.scale.data());
    put_f16(grids->offset, fields.offset.data());
  }
}

Grid grid_at(const QuantSpec& grid, const Fields& fields, int64_t group) {
  if (grid.scale_type == DType::kE8m0)
    return {static_cast<float>(std::bit_cast<E8m0>(fields.scale[0]))};
  if (grid.scale_type == DType::kE4m3) {
    // ggml's E4M3 has no sign, and takes the NaN for zero.
    const uint8_t bits = fields.scale[group] & 0x7F;
    const auto scale = static_cast<float>(std::bit_cast<E4m3>(bits));
    return {bits == 0x7F ? 0 : scale * grid.tensor_scale_or_one()};
  }
  const float scale = f16_at(fields.scale.data());
  const float offset = f16_at(fields.offset.data());
  if (grid.scale_bits == 0) return {scale, grid.weight_zero_point(), offset};
  const auto multiple = static_cast<int8_t>(fields.scales[group] - multiple_bias(grid));
  const float offset_unit = grid.is_affine() ? -offset : 0;
  return {scale * static_cast<float>(multiple), grid.weight_zero_point(),
          offset_unit * static_cast<float>(fields.offsets[group]), scale, offset_unit};
}

}  // namespace

std::span<const Type> types() { return kTypes; }

std::optional<QuantSpec> Type::input_grid() const {
  if (!grid) return std::nullopt;
  QuantSpec inputs = grids::kBlockInt8;
  if (grid->scale_bits != 0) inputs.group_size = grid->super_size;
  return inputs;
}

const Type& type_with_id(uint32_t id) {
  for (const Type& type : kTypes) {
    if (std::cmp_equal(type.id, id)) return type;
  }
  std::string name = format("number {}", id);
  for (const auto& [other_id, other_name] : kOtherTypes) {
    if (other_id == id) name = other_name;
  }
  std::string known;
  for (const Type& type : kTypes) known += format("{}{}", known.empty() ? "" : ", ", type.name);
  fail(ErrorCode::kUnsupported, "its type is {}, which Ingot lacks; it reads {}", name, known);
}

const Type& float_type(DType type) { return *std::ranges::find(kTypes, type, &Type::float_type); }

const Type* type_like(const QuantSpec& grid) {
  if (grid.then_e4m3 || (grid.has_offset() && !grid.is_affine())) return nullptr;
  for (const Type& type : kTypes) {
    if (!type.grid) continue;
    const QuantSpec& own = *type.grid;
    const bool has_own_groups = own.scale_bits != 0 || own.format == NumberFormat::kE2m1;
    if (grid.format == own.format && grid.is_affine() == own.is_affine() &&
        grid.scale_bits == own.scale_bits && grid.super_size == own.super_size &&
        (!has_own_groups || grid.group_size == own.group_size)) {
      return &type;
    }
  }
  return nullptr;
}

void pack_row(const Type& type, const QuantSpec& grid, const int8_t* codes, const Grid* grids,
              int64_t columns, std::byte* blocks) {
  const int bias = code_bias(grid);
  const int64_t length = grid.group_length(columns);
  auto* block = reinterpret_cast<uint8_t*>(blocks);
  std::fill_n(block, type.bytes_of(columns), 0);
  Fields fields = {};
  for (int64_t first = 0; first < columns; first += type.block_values, block += type.block_bytes) {
    for (int64_t i = 0; i < type.block_values; ++i)
      fields.codes[i] = static_cast<uint8_t>(std::max(codes[first + i], kLowestQ8Code) + bias);
    put_grids(type, grid, grids + first / length, fields);
    for_each_run(type, fields, [&](const Plane& plane, const uint8_t* elements, int byte, int bit) {
      move_bits(elements, plane.element_bit, plane.bits, plane.run, block + byte, bit);
    });
  }
}

void unpack_row(const Type& type, const QuantSpec& grid, const std::byte* blocks, int64_t columns,
                int8_t* codes, Grid* grids) {
  const int bias = code_bias(grid);
  const int64_t groups = type.block_values / grid.group_size;
  const auto* block = reinterpret_cast<const uint8_t*>(blocks);
  for (int64_t first = 0; first < columns; first += type.block_values, block += type.block_bytes) {
    Fields fields = {};
    for_each_run(type, fields, [&](const Plane& plane, uint8_t* elements, int byte, int bit) {
      move_bits(block + byte, bit, plane.bits, plane.run, elements, plane.element_bit);
    });
    for (int64_t i = 0; i < type.block_values; i += kBlockColumns) {
      // Of a known length, so that it vectorizes.
      for (int j = 0; j < kBlockColumns; ++j)
        codes[first + i + j] = static_cast<int8_t>(fields.codes[i + j] - bias);
    }
    for (int64_t group = 0; group < groups; ++group) *grids++ = grid_at(grid, fields, group);
  }
}

}  // namespace ingot::gguf
