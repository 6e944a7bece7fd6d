#include "qat/fake_quant.h"

#include <cmath>

#include "core/autograd/ops.h"
#include "core/error.h"

namespace ingot::qat {

const PackedMatrix& FakeQuantWeight::packed(TrainingBackend& backend) {
  if (is_current()) return *packed_;
  packed_.reset();
  packed_version_ = latent_.version();
  return packed_.emplace(with_subject(name_, [&] { return backend.pack(latent_.value(), spec_); }));
}

Weight FakeQuantWeight::shipped(ThreadPool& threads) const {
  if (is_current()) {
    Weight weight = Weight(*packed_).on(nullptr);
    // A device packs a NaN without complaint. Packing again here names its row.
    if (std::isfinite(largest_magnitude(weight.packed()->row_sums().values()))) return weight;
  }
  return with_subject(
      name_, [&] { return PackedMatrix::quantize(latent_.value().on_host(), spec_, threads); });
}

Variable FakeQuantLinear::forward(Tape& tape, const Variable& input) {
  return ops::quantized_linear(tape, input, weight(), bias(), quantized_->packed(tape.backend()),
                               inputs_);
}

Variable FakeQuantEmbedding::forward(Tape& tape, std::span<const int32_t> ids) {
  return ops::embed(tape, weight(), quantized_->packed(tape.backend()), ids);
}

}  // namespace ingot::qat
