#include "core/autograd/tape.h"

#include <algorithm>
#include <unordered_map>

#include "core/error.h"

namespace ingot {

Tape::~Tape() {
  entries_.clear();
  newest_factor_ = {};
  backend_->buffers().clear();
}

Variable Tape::record(Tensor result, std::initializer_list<Variable> inputs, Backward backward) {
  const bool tracked = std::ranges::any_of(inputs, [&](const Variable& x) { return tracks(x); });
  Variable variable(std::move(result), tracked);
  if (tracked) entries_.push_back({variable.without_value(), std::move(backward)});
  if (std::vector<Variable>* used = tracked ? &entries_.back().inputs : body_inputs_) {
    for (const Variable& input : inputs) {
      if (input.needs_gradient()) used->push_back(input.without_value());
    }
  }
  return variable;
}

void Tape::accumulate(const Variable& variable, Tensor gradient) {
  if (!variable.needs_gradient()) return;
  if (Tensor& total = variable.gradient()) {
    backend_->forward().add(total, gradient, total);
  } else {
    total = std::move(gradient);
  }
}

const Tensor& Tape::product_factor(const Variable& input, const std::optional<QuantSpec>& grid) {
  Factor& newest = newest_factor_;
  if (newest.input != input || newest.version != input.version() || newest.grid != grid) {
    newest = {input.without_value(), input.version(), grid,
              backend_->product_factor(input.value(), grid)};
  }
  return newest.rounded;
}

void Tape::backward(const Variable& loss, float weight, const Listener& on_complete) {
  require(loss.value().size() == 1, "backward: a loss has one element, not the shape {}",
          to_string(loss.value().shape()));
  require(std::ranges::find(entries_, loss, &Entry::result) != entries_.end(),
          "backward: this tape has no record of how the loss depends on any parameter");
  loss.gradient() = Tensor::from<float>({&weight, 1}, loss.value().shape());
  replay(on_complete);
}

void Tape::backward_from(Variable result, Tensor gradient) {
  require(gradient.shape() == result.value().shape(),
          "backward: a gradient of shape {} for a result of {}", to_string(gradient.shape()),
          to_string(result.value().shape()));
  accumulate(std::exchange(result, {}), std::move(gradient));
  replay();
}

double Tape::backward_in_pieces(Variable input, int64_t rows_at_once, const PieceLoss& piece_loss,
                                float weight, const Listener& on_complete) {
  const int64_t count = input.value().rows();
  const bool is_tracked = tracks(input);
  Tensor gradient = is_tracked ? allocate(input.value().shape()) : Tensor();
  std::vector<Entry> earlier = std::exchange(entries_, {});
  std::vector<Variable> used = {input.without_value()};
  double mean = 0;
  for (int64_t first = 0; first < count; first += rows_at_once) {
    const int64_t length = std::min(rows_at_once, count - first);
    const double share = static_cast<double>(length) / static_cast<double>(count);
    const Variable rows(input.value().slice_rows(first, length), is_tracked);
    const Variable loss = piece_loss(*this, rows, first);
    mean += share * loss.value().data()[0];
    if (mode_ == Mode::kForwardOnly) continue;
    backward(loss, static_cast<float>(weight * share),
             [&](const Variable& variable) { used.push_back(variable); });
    if (is_tracked) std::exchange(rows.gradient(), {}).copy_to(gradient.slice_rows(first, length));
  }
  if (mode_ == Mode::kForwardOnly) return mean;
  // The listener hears of the pieces' parameters only now, since each piece has added to them.
  input = input.without_value();
  const Variable whole(Tensor(), true);
  whole.gradient() = std::move(gradient);
  entries_ = std::move(earlier);
  entries_.push_back({whole,
                      [input](Tape& tape, Tensor all) { tape.accumulate(input, std::move(all)); },
                      std::move(used)});
  replay(on_complete);
  return mean;
}

Variable Tape::recompute(const Variable& input, const Body& body) {
  if (mode_ == Mode::kForwardOnly) return body(*this, input);
  std::vector<Variable> inputs;
  mode_ = Mode::kForwardOnly;
  body_inputs_ = &inputs;
  const auto record_again = [this] {
    mode_ = Mode::kRecord;
    body_inputs_ = nullptr;
  };
  Variable result;
  try {
    result = Variable(body(*this, input).value(), true);
  } catch (...) {
    record_again();
    throw;
  }
  record_again();
  // While entries are replayed the tape is empty, so it then holds the body's alone.
  entries_.push_back({result.without_value(),
                      [=](Tape& tape, Tensor gradient) {
                        tape.accumulate(body(tape, input), std::move(gradient));
                        tape.replay();
                      },
                      std::move(inputs)});
  return result;
}

void Tape::replay(const Listener& on_complete) {
  newest_factor_ = {};
  std::unordered_map<const void*, int64_t> uses;
  for (const Entry& entry : entries_) {
    for (const Variable& input : entry.inputs) ++uses[input.identity()];
  }
  // Each entry goes once it has run, and its activations' memory serves the next gradients.
  for (auto entries = std::exchange(entries_, {}); !entries.empty(); entries.pop_back()) {
    const Entry& entry = entries.back();
    if (Tensor gradient = std::exchange(entry.result.gradient(), {})) {
      entry.backward(*this, std::move(gradient));
    }
    for (const Variable& input : entry.inputs) {
      if (--uses[input.identity()] == 0 && on_complete) on_complete(input);
    }
  }
}

}  // namespace ingot
