#include "qat/fake_quant.h"

#include <algorithm>
#include <cmath>

#include "core/autograd/fixed_grids.h"
#include "core/autograd/ops.h"
#include "core/error.h"

namespace ingot::qat {

FakeQuantWeight::FakeQuantWeight(std::string name, Variable latent, const Weight& start)
    : name_(std::move(name)), latent_(std::move(latent)) {
  if (start.dense() != nullptr) return;
  start_ = start;
  const QuantSpec& spec = start.packed()->spec();
  if (!has_free_scales(spec)) return;
  Tensor ones = Tensor::empty(DType::kF32, {start.rows(), spec.groups(start.columns())});
  std::ranges::fill(ones.values(), 1.0f);
  factors_ = Variable(ones, true);
}

NamedVariables FakeQuantWeight::extra_parameters() const {
  return {{std::string(kScaleFactorsSuffix), factors_}};
}

const Weight& FakeQuantWeight::stored(TrainingBackend& backend) {
  if (is_current()) return *stored_;
  stored_.reset();
  stored_version_ = version();
  return stored_.emplace(with_subject(name_, [&]() -> Weight {
    if (spec_) return backend.pack(latent_.value(), *spec_);
    if (!start_) return latent_.value();
    start_ = start_->on(backend.forward().device());
    return backend.repack(*start_->packed(), latent_.value(), factors_.value());
  }));
}

Variable FakeQuantWeight::trained(Tape& tape) {
  return factors_
             ? ops::with_learned_scales(tape, latent_, factors_, *stored(tape.backend()).packed())
             : latent_;
}

Weight FakeQuantWeight::shipped(ThreadPool& threads) const {
  if (!spec_ && !start_) return latent_.value().on_host().clone();
  if (is_current()) {
    Weight weight = stored_->on(nullptr);
    // A device packs a NaN without complaint. Packing again here names its row.
    if (std::isfinite(largest_magnitude(weight.packed()->row_sums().values()))) return weight;
  }
  return with_subject(name_, [&] {
    const Tensor latent = latent_.value().on_host();
    return spec_
               ? PackedMatrix::quantize(latent, *spec_, threads)
               : repack(*start_->on(nullptr).packed(), latent, factors_.value().on_host(), threads);
  });
}

Variable FakeQuantLinear::forward(Tape& tape, const Variable& input) {
  const Variable scaled = input_scales_ ? ops::scale_columns(tape, input, input_scales_) : input;
  const Variable output = ops::quantized_linear(tape, scaled, quantized_->trained(tape), bias(),
                                                quantized_->stored(tape.backend()), grids_.inputs);
  return grids_.outputs ? ops::fake_quantize(tape, output, *grids_.outputs) : output;
}

Variable FakeQuantEmbedding::forward(Tape& tape, std::span<const int32_t> ids) {
  return ops::embed(tape, quantized_->trained(tape), quantized_->stored(tape.backend()), ids);
}

}  // namespace ingot::qat
