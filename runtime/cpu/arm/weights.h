#pragma once

// Reads the codes and scales of a packed tile into NEON vectors, and scales integer sums.
//
// A 64-byte line of a tile is four vectors. Each holds a quad: four rows by four columns, which is
// one operand of sdot. That multiplies signed bytes, so a level that may be above 127 is read less
// a constant, and a sum starts at whatever makes up for that.
//
// Files with different instruction sets include this, so each must get its own copies.

#include <arm_neon.h>

#include <cstdint>

#include "core/quant/formats/pieces.h"
#include "runtime/cpu/integer_kernel.h"

namespace ingot::cpu::arm {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

inline constexpr int kQuads = 4;         // In a tile.
inline constexpr int kStepsPerHalf = 4;  // Of a block. Their inputs fill one vector.

// The codes of a matrix. With kHasTable they stand for listed levels, and otherwise for themselves.
template <int kBits, bool kHasTable>
class Codes {
 public:
  static constexpr int64_t kBlockBytes = int64_t{kBits} * 64;
  // Whether every weight is within 31 of zero, so that eight products fit 16 bits.
  static constexpr bool kIsSmall = kBits <= 5 && !(kBits == 4 && kHasTable);

  explicit Codes(const IntegerProduct& p) {
    const uint8x16_t bias = vdupq_n_u8(p.offsets != nullptr ? 0 : p.levels->bias);
    tables_[0] = vreinterpretq_s8_u8(vsubq_u8(vld1q_u8(p.levels->of_code), bias));
    tables_[1] = vreinterpretq_s8_u8(vsubq_u8(vld1q_u8(p.levels->of_second_code), bias));
  }

  // A span's sums start at this times InputSpan::offset. A table has the bias taken out already,
  // and a byte is its level less 128, which is int8's bias.
  static constexpr int32_t start_factor(bool is_affine) {
    if (kBits == 8) return is_affine ? 128 : 0;
    return is_affine || kHasTable ? 0 : 1;
  }

  // The weights of a quad in columns 4 * step to 4 * step + 3 of the block.
  int8x16_t weights(const uint8_t* block, int quad, int step) const {
    const auto line = [&](int index) { return vld1q_u8(block + index * 64 + quad * 16); };
    if constexpr (kBits == 2) {
      // A nibble holds two codes, and there is a table for each.
      const uint8x16_t bytes = line(step / 4);
      return vqtbl1q_s8(tables_[step % 2], step % 4 < 2 ? bytes & 15 : bytes >> 4);
    }
    uint8x16_t codes = {};
#pragma GCC unroll 3
    for (const formats::Piece& piece : formats::kPieces[kBits].of_step[step]) {
      if (piece.mask == 0) continue;
      const uint8x16_t bytes = line(piece.line);
      const uint8x16_t moved = piece.from >= piece.to ? bytes >> (piece.from - piece.to)
                                                      : bytes << (piece.to - piece.from);
      // Shifting a byte's top bits to the bottom clears the others.
      const bool is_alone = piece.to == 0 && piece.mask == 0xFF >> piece.from;
      // A later piece is merged by one bitwise select.
      codes = piece.to != 0 ? vbslq_u8(vdupq_n_u8(piece.mask), moved, codes)
              : is_alone    ? moved
                            : moved & piece.mask;
    }
    return kHasTable ? vqtbl1q_s8(tables_[0], codes) : vreinterpretq_s8_u8(codes);
  }

 private:
  int8x16_t tables_[2];
};

// Calls body(codes) with the product's kind of Codes.
template <class Body>
void with_codes(const IntegerProduct& p, const Body& body) {
  switch (p.levels->bits) {
    case 2:
      return body(Codes<2, true>(p));
    case 3:
      return body(Codes<3, true>(p));
    case 4:
      return p.levels->largest == 15 ? body(Codes<4, false>(p)) : body(Codes<4, true>(p));
    case 5:
      return body(Codes<5, false>(p));
    case 6:
      return body(Codes<6, false>(p));
    default:
      return body(Codes<8, false>(p));
  }
}

// Whether each block is a span, and there are no offsets.
inline bool is_usual(const IntegerProduct& p) {
  return p.blocks_per_span == 1 && p.offsets == nullptr;
}

// A float for each row of a tile.
struct RowFloats {
  float32x4_t of_quad[kQuads];
};

inline RowFloats from_f16(const void* values) {
  const auto* halves = static_cast<const uint16_t*>(values);
  const float16x8_t first = vreinterpretq_f16_u16(vld1q_u16(halves));
  const float16x8_t second = vreinterpretq_f16_u16(vld1q_u16(halves + 8));
  return {{vcvt_f32_f16(vget_low_f16(first)), vcvt_high_f32_f16(first),
           vcvt_f32_f16(vget_low_f16(second)), vcvt_high_f32_f16(second)}};
}

// Each of 16 bytes, in the top byte of a 32-bit lane.
inline int32x4_t in_top_bytes(const void* bytes, int quad) {
  constexpr uint32x4_t kPlaces = {0x00FFFFFF, 0x01FFFFFF, 0x02FFFFFF, 0x03FFFFFF};
  const uint8x16_t places = vreinterpretq_u8_u32(kPlaces + (static_cast<uint32_t>(quad) << 26));
  return vreinterpretq_s32_u8(vqtbl1q_u8(vld1q_u8(static_cast<const uint8_t*>(bytes)), places));
}

// The scales of a tile, or its offsets.
class GroupValues {
 public:
  static GroupValues scales(const IntegerProduct& p, int64_t tile) {
    return {p, tile, p.scales, p.scale_units};
  }
  static GroupValues offsets(const IntegerProduct& p, int64_t tile) {
    return {p, tile, p.offsets, p.offset_units};
  }

  RowFloats of_span(int64_t span) const {
    const uint8_t* values = values_ + (span >> p_.group_shift) * group_bytes_;
    if (p_.scale_type == ScaleType::kF16) [[likely]]
      return from_f16(values);
    RowFloats result;
    if (p_.scale_type == ScaleType::kTwoLevels) {
      result = from_f16(units_ + (first_super_ + (span >> p_.super_shift)) * 16);
#pragma GCC unroll 4
      for (int quad = 0; quad < kQuads; ++quad)
        result.of_quad[quad] *= vcvtq_n_f32_s32(in_top_bytes(values, quad), 24);
    } else if (p_.scale_type == ScaleType::kE8m0) {
#pragma GCC unroll 4
      for (int quad = 0; quad < kQuads; ++quad) {
        const uint32x4_t exponents = vreinterpretq_u32_s32(in_top_bytes(values, quad));
        result.of_quad[quad] = vreinterpretq_f32_u32(exponents >> 1);
      }
    } else {
#pragma GCC unroll 4
      for (int quad = 0; quad < kQuads; ++quad)
        result.of_quad[quad] = vld1q_f32(reinterpret_cast<const float*>(values) + 4 * quad);
    }
    return result;
  }

 private:
  GroupValues(const IntegerProduct& p, int64_t tile, const void* values, const void* units)
      : p_(p),
        group_bytes_(int64_t{16} * p.scale_bytes),
        values_(values == nullptr
                    ? nullptr
                    : static_cast<const uint8_t*>(values) + tile * p.groups * group_bytes_),
        units_(static_cast<const uint16_t*>(units)),
        first_super_(tile * p.supers) {}

  const IntegerProduct& p_;
  int64_t group_bytes_;
  const uint8_t* values_;
  const uint16_t* units_;
  int64_t first_super_;
};

// One span's step of the formula that LinearWeights states.
inline float32x4_t add_scaled(float32x4_t total, int32x4_t sums, float32x4_t weight_scales,
                              float32x4_t input_scales) {
  return vfmaq_f32(total, vcvtq_f32_s32(sums), weight_scales * input_scales);
}

}  // namespace
}  // namespace ingot::cpu::arm
