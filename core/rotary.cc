#include "core/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.h"
#include "core/rotary_table.h"

namespace ingot {
namespace {

using Kind = RopeScaling::Kind;

double ramp(double x, double from, double to) {
  return std::clamp((x - from) / (to - from), 0.0, 1.0);
}

struct Turn {
  double cosine = 1;
  double sine = 1;
};

// By Taylor's series, within 1e-10 for angles up to a million. The C library's results vary in
// their last bit with its version and with the processor.
Turn turn_by(double angle) {
  constexpr double kTau = 2 * std::numbers::pi;
  constexpr double kRounder = 0x1.8p52;  // A sum with it has no fraction bits.
  constexpr int kTerms = 12;
  const double turns = angle * (1 / kTau);
  const double x = (turns - ((turns + kRounder) - kRounder)) * kTau;  // From -pi to pi.
  Turn turn;
#pragma GCC unroll 12
  for (int term = kTerms; term > 0; --term) {
    turn.cosine = 1 - turn.cosine * (x * x * (1.0 / ((2 * term - 1) * 2 * term)));
    turn.sine = 1 - turn.sine * (x * x * (1.0 / (2 * term * (2 * term + 1))));
  }
  return {turn.cosine, turn.sine * x};
}

// How far one pair moves towards the divided frequency, from 0 to 1.
double divided_share(const RopeScaling& scaling, int64_t pair, double frequency, int64_t head_size,
                     double theta) {
  if (scaling.kind == Kind::kLinear) return 1;
  const double turns_at_one =
      static_cast<double>(scaling.original_positions) / (2 * std::numbers::pi);
  if (scaling.kind == Kind::kLlama3)
    return ramp(turns_at_one * frequency, scaling.fast_turns, scaling.slow_turns);
  // YaRN blends by the pair's index instead, between whole numbers.
  const auto size = static_cast<double>(head_size);
  const auto pair_making = [&](double turns) {
    return size / 2 * std::log(turns_at_one / turns) / std::log(theta);
  };
  const double first = std::max(std::floor(pair_making(scaling.fast_turns)), 0.0);
  const double last = std::min(std::ceil(pair_making(scaling.slow_turns)), size - 1);
  return ramp(static_cast<double>(pair), first, last == first ? first + 1 : last);
}

}  // namespace

[[gnu::cold]] void RopeScaling::check() const {
  require(std::isfinite(factor) && factor >= 1, "RoPE's factor must be 1 or more, not {}", factor);
  require(std::isfinite(attention_factor) && attention_factor > 0,
          "RoPE's attention_factor cannot be {}", attention_factor);
  require(std::isfinite(growth) && growth >= 0, "RoPE's llama_4_scaling_beta cannot be {}", growth);
  const bool is_plain = kind == Kind::kNone || kind == Kind::kLinear;
  require(original_positions >= 1 || (is_plain && growth == 0),
          "RoPE's original_max_position_embeddings cannot be {}", original_positions);
  for (const std::vector<float>* divisors : {&short_divisors, &long_divisors}) {
    for (const float divisor : *divisors) {
      require(std::isnormal(divisor) && divisor > 0,
              "RoPE's short_factor and long_factor cannot hold {}", divisor);
    }
  }
  if (is_plain || kind == Kind::kLong) return;
  const bool is_yarn = kind == Kind::kYarn;
  require(slow_turns > 0 && slow_turns < fast_turns && std::isfinite(fast_turns),
          "RoPE's {} = {} must lie between 0 and its {} = {}",
          is_yarn ? "beta_slow" : "low_freq_factor", slow_turns,
          is_yarn ? "beta_fast" : "high_freq_factor", fast_turns);
}

std::vector<float> rotary_frequencies(int64_t size, float theta, const RopeScaling& scaling,
                                      bool is_long) {
  const int64_t half = size / 2;
  std::vector<float> frequencies(half);
  for (int64_t i = 0; i < (scaling.turning_pairs != 0 ? scaling.turning_pairs : half); ++i) {
    // In f32, like the angles, as the models were trained. C libraries differ in a double's last
    // bit at most, which rounding to a float removes.
    const float exponent = static_cast<float>(i) / static_cast<float>(half);
    const auto period = static_cast<float>(std::pow(double{theta}, double{exponent}));
    if (scaling.kind == Kind::kLong) {
      frequencies[i] =
          1 / (period * (is_long ? scaling.long_divisors : scaling.short_divisors).at(i));
      continue;
    }
    const float plain = 1 / period;
    const double share =
        scaling.kind == Kind::kNone ? 0 : divided_share(scaling, i, plain, size, theta);
    frequencies[i] = static_cast<float>(plain * (1 - share + share / scaling.factor));
  }
  return frequencies;
}

float RotaryTable::gain_at(int32_t position) const {
  if (scaling_.growth == 0) return scaling_.attention_factor;
  const int64_t contexts = 1 + position / scaling_.original_positions;
  return scaling_.attention_factor *
         (1 + scaling_.growth * static_cast<float>(std::log(static_cast<double>(contexts))));
}

void RotaryTable::write(std::span<const int32_t> positions, std::span<const int32_t> lengths,
                        Tensor& rotations) const {
  const int64_t half = std::ssize(short_frequencies_);
  for (int64_t row = 0; row < rotations.rows(); ++row) {
    const bool is_long = !lengths.empty() && lengths[row] > scaling_.longest_short();
    const std::vector<float>& frequencies = is_long ? long_frequencies_ : short_frequencies_;
    const float gain = gain_at(positions[row]);
    for (int64_t i = 0; i < half; ++i) {
      const Turn turn = turn_by(static_cast<float>(positions[row]) * frequencies[i]);
      rotations.row(row)[i] = static_cast<float>(turn.cosine) * gain;
      rotations.row(row)[half + i] = static_cast<float>(turn.sine) * gain;
    }
  }
}

Tensor rotary_rotations(std::span<const int32_t> positions, int64_t size, float theta,
                        const RopeScaling& scaling, std::span<const int32_t> lengths) {
  Tensor rotations = Tensor::empty(DType::kF32, {std::ssize(positions), size});
  RotaryTable(size, theta, scaling).write(positions, lengths, rotations);
  return rotations;
}

}  // namespace ingot
