#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/autograd/training_backend.h"
#include "core/autograd/variable.h"
#include "core/cluster/communicator.h"

namespace ingot {

// What the learning rate is multiplied by: the one factor, and then each group's.
struct RelativeRate {
  float factor = 1;
  GroupRates groups;
};

struct AdamWOptions {
  float beta1 = 0.9f;
  float beta2 = 0.95f;
  float epsilon = 1e-8f;
  float weight_decay = 0;       // For matrices; never for gains and biases.
  float max_gradient_norm = 1;  // Of all gradients together. 0 turns clipping off.
  // By a parameter's name. One that is not listed takes the learning rate as it is.
  std::map<std::string, RelativeRate> rates;
  // Each has an optimizer of other parameters, and the norm is that of all their gradients.
  std::shared_ptr<Communicator> ranks = alone();
  // Whether large matrices have the moments of LeanUpdate, and their gradients wait in bf16. Both
  // together then take 3 bytes for each weight, in place of 12.
  bool is_lean = false;
};

// Adam with decoupled weight decay, as PyTorch computes it. Results do not depend on thread count.
class AdamW {
 public:
  struct State {
    int64_t steps = 0;
    TensorMap moments;  // Those of moment_names() for each parameter.
  };
  // A thinner matrix, such as an adapter, would save little, and its margins say less.
  static bool can_be_lean(const Shape& shape) {
    return shape.size() == 2 && shape[0] >= 32 && shape[1] >= 32;
  }
  std::vector<std::string> moment_names(const std::string& name, const Shape& shape) const;

  // It leaves frozen parameters out. With `saved`, it continues from a copy of another optimizer's
  // state().
  explicit AdamW(NamedVariables parameters, const AdamWOptions& options = {},
                 const State* saved = nullptr);

  // Updates each parameter that has a gradient, and drops the gradients. Returns their norm before
  // clipping; if that is not finite, it fails with kNumeric and updates nothing.
  float step(float learning_rate, TrainingBackend& backend);

  // If the variable's moments are lean, adds its gradient to the one in bf16, and frees it. Call
  // it as a backward pass completes each, and not all are ever in f32 at once.
  void narrow_gradient(const Variable& variable, TrainingBackend& backend);
  void narrow_gradients(TrainingBackend& backend);
  void drop_gradients();

  const State& state() const { return state_; }

 private:
  struct LeanGradient {
    Tensor narrowed;
    Margins squares;
  };

  bool is_lean(const Shape& shape) const { return options_.is_lean && can_be_lean(shape); }
  double squared_norm(TrainingBackend& backend);
  void step_lean(const std::string& name, const AdamWUpdate& update, const LeanGradient& gradient,
                 TrainingBackend& backend);

  NamedVariables parameters_;
  std::unordered_map<const void*, LeanGradient> lean_;  // By Variable::identity().
  AdamWOptions options_;
  State state_;
};

// A linear rise to `peak`, and then half a cosine that would reach zero one step after the last.
struct WarmupCosine {
  float peak;
  int64_t warmup_steps;
  int64_t steps;

  // Steps count from 0.
  float at(int64_t step) const;
};

}  // namespace ingot
