#include "qat/fake_quant.h"

#include <algorithm>

#include "core/autograd/adapters.h"
#include "core/autograd/fixed_grids.h"
#include "core/error.h"
#include "runtime/model/health.h"

namespace ingot::qat {
namespace {

Tensor copy_in_f32(const Tensor& values) {
  return values.dtype() == DType::kF32 ? values.clone() : values.to(DType::kF32);
}

}  // namespace

bool is_extra_parameter(std::string_view name) {
  return name.ends_with(kScaleFactorsSuffix) || name.ends_with(kLoraDownSuffix) ||
         name.ends_with(kLoraUpSuffix) || name.ends_with(kTokenRowsSuffix) ||
         name.ends_with(kTokenUnitSuffix);
}

FakeQuantWeight::FakeQuantWeight(std::string name, Variable latent, const Weight& start)
    : name_(std::move(name)), latent_(std::move(latent)) {
  if (start.dense() != nullptr) return;
  start_ = start;
  const QuantSpec& spec = start.packed()->spec();
  if (!has_free_scales(spec)) return;
  Tensor ones = Tensor::empty(DType::kF32, {start.rows(), spec.supers(start.columns())});
  std::ranges::fill(ones.values(), 1.0f);
  factors_ = Variable(ones, true);
}

NamedVariables FakeQuantWeight::extra_parameters() const {
  return {{std::string(kScaleFactorsSuffix), factors_},
          {std::string(kLoraDownSuffix), adapters_.down},
          {std::string(kLoraUpSuffix), adapters_.up},
          {std::string(kTokenRowsSuffix), added_.rows},
          {std::string(kTokenUnitSuffix), added_.unit}};
}

void FakeQuantWeight::add(ops::Adapters adapters) {
  require(!adapters_.up && !added_.rows, "{} has adapters already", name_);
  adapters_ = std::move(adapters);
  stored_.reset();
}

void FakeQuantWeight::add(AddedRows added) {
  require(!adapters_.up && !added_.rows, "{} has adapters already", name_);
  added_ = std::move(added);
  stored_.reset();
}

uint64_t FakeQuantWeight::version() const {
  uint64_t total = 0;
  for (const Variable* part :
       {&latent_, &factors_, &adapters_.down, &adapters_.up, &added_.rows, &added_.unit})
    total += *part ? part->version() : 0;
  return total;
}

Tensor FakeQuantWeight::merged(TrainingBackend& backend) const {
  if (added_.rows) {
    Tensor sum = copy_in_f32(latent_.value());
    Tensor rows = added_.rows.value().clone();
    backend.scale_columns(added_.unit.value(), rows);
    backend.add_to_rows(rows, added_.tokens, sum);
    return sum;
  }
  if (!adapters_.up) return latent_.value();
  Tensor sum = backend.allocate(latent_.value().shape());
  backend.merge_adapters(latent_.value(), adapters_.up.value(), adapters_.down.value(), sum);
  return sum;
}

void FakeQuantWeight::receive(Weight stored, bool quantized) {
  stored_ = std::move(stored);
  stored_is_quantized_ = quantized;
}

const Weight& FakeQuantWeight::received(bool quantized) const {
  if (!stored_ || stored_is_quantized_ != quantized) {
    fail(ErrorCode::kInvalidArgument, "another rank holds {}, and has not sent it {}", name_,
         quantized ? "quantized" : "in float");
  }
  return *stored_;
}

const Weight& FakeQuantWeight::stored(TrainingBackend& backend, bool quantized) {
  if (is_remote_) return received(quantized);
  if (stored_ && is_current(quantized)) return *stored_;
  stored_.reset();
  stored_version_ = version();
  stored_is_quantized_ = quantized;
  const Weight& result = stored_.emplace(with_subject(name_, [&]() -> Weight {
    const Tensor values = quantized && keeps_codes() ? Tensor() : merged(backend);
    if (!quantized) return backend.product_factor(values.to(DType::kF32), {});
    if (spec_) return backend.pack(values, *spec_);
    if (!start_) return values;
    start_ = start_->on(backend.forward().device());
    return backend.repack(*start_->packed(), values, factors_.value());
  }));
  // A frozen matrix that lies in a file is not read again before the next step.
  latent_.value().release_pages();
  return result;
}

Variable FakeQuantWeight::trained(Tape& tape) {
  Variable whole =
      factors_.needs_gradient() && tape.is_quantizing()
          ? ops::with_learned_scales(tape, latent_, factors_, *stored(tape.backend()).packed())
          : latent_;
  if (!added_.rows) return whole;
  return ops::with_added_rows(tape, whole, added_.tokens,
                              ops::scale_columns(tape, added_.rows, added_.unit.value()));
}

Weight FakeQuantWeight::shipped(ThreadPool& threads) const {
  if (is_remote_) {
    Weight weight = received(true).on(nullptr);
    if (!runtime::is_finite(weight))
      fail(ErrorCode::kNumeric, "{} holds a NaN or an infinity", name_);
    return weight;
  }
  if (stored_ && is_current(true) && stored_->packed() != nullptr) {
    Weight weight = stored_->on(nullptr);
    // A device packs a NaN without complaint. Packing again here names its row.
    if (runtime::is_finite(weight)) return weight;
  }
  Tensor values = keeps_codes() ? Tensor() : latent_.value().on_host();
  if (adapters_.up) {
    const Tensor base = std::exchange(values, Tensor::empty(DType::kF32, values.shape()));
    merge_adapters(base, adapters_.up.value().on_host(), adapters_.down.value().on_host(), values,
                   threads);
    base.release_pages();
  } else if (added_.rows) {
    std::exchange(values, copy_in_f32(values)).release_pages();
    const Tensor rows = added_.rows.value().on_host();
    const Tensor unit = added_.unit.value().on_host();
    for (int64_t i = 0; i < rows.rows(); ++i) {
      for (int64_t j = 0; j < rows.columns(); ++j)
        values.row(added_.tokens[i])[j] += rows.row(i)[j] * unit.data()[j];
    }
  }
  return with_subject(name_, [&]() -> Weight {
    if (spec_) return PackedMatrix::quantize(values, *spec_, threads);
    if (!start_) return values.clone();
    return repack(*start_->on(nullptr).packed(), values, factors_.value().on_host(), threads);
  });
}

Variable FakeQuantLinear::forward(Tape& tape, const Variable& input) {
  const bool rounds = tape.is_quantizing();
  const Variable scaled = input_scales_ ? ops::scale_columns(tape, input, input_scales_) : input;
  Variable output = ops::quantized_linear(
      tape, scaled, quantized_->trained(tape), bias(), quantized_->stored(tape.backend(), rounds),
      rounds ? grids_.inputs : std::nullopt, quantized_->adapters());
  if (rounds && grids_.outputs) output = ops::fake_quantize(tape, output, *grids_.outputs);
  if (!beside_.up) return output;
  const auto times = [&](const Variable& factor, const Variable& matrix) {
    return ops::quantized_linear(tape, factor, matrix, {}, matrix.value(), std::nullopt);
  };
  return ops::add(tape, output, times(times(input, beside_.down), beside_.up));
}

NamedVariables FakeQuantLinear::extra_parameters() const {
  NamedVariables extras = quantized_->extra_parameters();
  if (!beside_.up) return extras;
  extras[std::string(kLoraDownSuffix)] = beside_.down;
  extras[std::string(kLoraUpSuffix)] = beside_.up;
  return extras;
}

Variable FakeQuantEmbedding::forward(Tape& tape, std::span<const int32_t> ids) {
  return ops::embed(tape, quantized_->trained(tape),
                    quantized_->stored(tape.backend(), tape.is_quantizing()), ids);
}

}  // namespace ingot::qat
