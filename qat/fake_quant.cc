#include "qat/fake_quant.h"

#include "core/autograd/ops.h"
#include "core/error.h"

namespace ingot::qat {

const PackedMatrix& FakeQuantWeight::packed(ThreadPool& threads) {
  if (packed_ && packed_version_ == latent_.version()) return *packed_;
  const PackedMatrix& fresh = packed_.emplace(
      with_subject(name_, [&] { return PackedMatrix::quantize(latent_.value(), spec_, threads); }));
  packed_version_ = latent_.version();
  return fresh;
}

Variable FakeQuantLinear::forward(Tape& tape, const Variable& input) {
  return ops::quantized_linear(tape, input, weight(), bias(),
                               quantized_->packed(tape.backend().forward().threads()), inputs_);
}

Variable FakeQuantEmbedding::forward(Tape& tape, std::span<const int32_t> ids) {
  return ops::embed(tape, weight(), quantized_->packed(tape.backend().forward().threads()), ids);
}

}  // namespace ingot::qat
