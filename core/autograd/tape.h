#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/autograd/training_backend.h"
#include "core/autograd/variable.h"

namespace ingot {

// Remembers the operations of a forward pass, and replays their gradients in reverse. Use it from
// one thread at a time.
class Tape {
 public:
  enum class Mode : uint8_t { kRecord, kForwardOnly };

  explicit Tape(std::shared_ptr<TrainingBackend> backend, Mode mode = Mode::kRecord)
      : backend_(std::move(backend)), mode_(mode) {}
  // Frees the memory that its steps have been reusing.
  ~Tape();
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  // Adds `weight` times the gradient of a one-element `loss` to every parameter behind it, and
  // clears the tape. As it goes, it shows `on_complete` each variable that it will add no more to.
  using Listener = std::function<void(const Variable& variable)>;
  void backward(const Variable& loss, float weight = 1, const Listener& on_complete = {});

  // The same for any loss that has this gradient at `result`. It may overwrite the gradient.
  void backward_from(Variable result, Tensor gradient);

  // The same for a loss that is a mean over the rows of `input`, which it returns. It takes
  // `rows_at_once` of them through `piece_loss` and back at a time, so a language model's logits
  // are never all in memory. That may use parameters, but no other result of this tape. A tape that
  // does not record only computes the loss.
  using PieceLoss = std::function<Variable(Tape& tape, const Variable& rows, int64_t first_row)>;
  double backward_in_pieces(Variable input, int64_t rows_at_once, const PieceLoss& piece_loss,
                            float weight = 1, const Listener& on_complete = {});

  // Whether fake-quant layers round, as they do at first. Otherwise they compute in float. Change
  // it only between passes.
  void set_quantizing(bool quantizing) { quantizing_ = quantizing; }
  bool is_quantizing() const { return quantizing_; }

  // Returns body(input), but keeps none of its activations: the backward pass runs it again, and
  // gets the same gradients. The body may read parameters and earlier results, but what it
  // returns is all that later operations may take from it.
  using Body = std::function<Variable(Tape& tape, const Variable& input)>;
  Variable recompute(const Variable& input, const Body& body);

  // The rest is for writing operations.

  // Given the gradient of an operation's result, which it may overwrite, accumulates its inputs'.
  using Backward = std::function<void(Tape& tape, Tensor gradient)>;

  TrainingBackend& backend() const { return *backend_; }
  Tensor allocate(Shape shape) { return backend_->allocate(std::move(shape)); }
  bool tracks(const Variable& input) const {
    return mode_ == Mode::kRecord && input.needs_gradient();
  }
  // Wraps an operation's result. `backward` is kept only if the tape tracks one of the inputs.
  Variable record(Tensor result, std::initializer_list<Variable> inputs, Backward backward);
  // Adds to a variable's gradient, if it needs one. It may keep `gradient`, and later write to it.
  void accumulate(const Variable& variable, Tensor gradient);
  // TrainingBackend::product_factor, shared by layers that ask for the same one in a row.
  const Tensor& product_factor(const Variable& input, const std::optional<QuantSpec>& grid);

 private:
  struct Entry {
    Variable result;
    Backward backward;
    std::vector<Variable> inputs;  // Those that need a gradient, without their values.
  };

  struct Factor {
    Variable input;
    uint64_t version = 0;
    std::optional<QuantSpec> grid;
    Tensor rounded;
  };

  void replay(const Listener& on_complete = {});

  std::shared_ptr<TrainingBackend> backend_;
  Mode mode_;
  bool quantizing_ = true;
  std::vector<Entry> entries_;
  // Set while recompute() runs a body for the first time.
  std::vector<Variable>* body_inputs_ = nullptr;
  Factor newest_factor_;
};

}  // namespace ingot
