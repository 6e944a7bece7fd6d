#include "core/autograd/ops.h"
#include "runtime/cuda/testing.h"

namespace ingot::qat {
namespace {

using namespace ingot::testing;

class CudaLoss : public CudaTest {};

TEST_F(CudaLoss, KlIgnoresTheRowsThatTheHostIgnores) {
  const std::vector<int32_t> targets = {kIgnoredTarget, 0, kIgnoredTarget, kIgnoredTarget, 0};
  const Tensor reference = random_tensor({5, 301}, 1);
  const Variable on_host = Variable::parameter(random_tensor({5, 301}, 2));
  const Variable on_gpu = Variable::parameter(on_host.value().on(&gpu()));
  const auto loss = [&](Tape tape, const Variable& logits) {
    const Variable mean = ops::kl_divergence(tape, logits, reference, targets);
    tape.backward(mean);
    return mean.value().data()[0];
  };
  EXPECT_NEAR(loss(Tape(cuda_), on_gpu), loss(Tape(reference_), on_host), 1e-4);
  EXPECT_TRUE(Near(on_gpu.gradient().on_host(), on_host.gradient(), 0, 1e-4));
}

}  // namespace
}  // namespace ingot::qat
