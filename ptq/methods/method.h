#pragma once

// A method chooses codes and scales for the layers that read one input.

#include <string>
#include <string_view>
#include <vector>

#include "core/autograd/training_backend.h"
#include "core/error.h"
#include "core/quant/weight.h"
#include "ptq/observer.h"

namespace ingot::ptq {

// Sums over the calibration tokens, whose inputs are the rows of X.
struct Moments {
  Tensor inputs;  // transpose(X) * X
  // Where X comes from the model as quantized so far, one of these two says what the float model
  // would have given. The first is transpose(float inputs - X) * X. The second, for a layer that
  // adds to the residual stream, is transpose(Y) * X, where adding Y would restore the float
  // stream.
  Tensor input_errors;
  Tensor wanted_outputs;
};

struct Problem {
  struct Layer {
    Tensor weight;  // [outputs, inputs], in any float type.
    QuantSpec grid;
    std::string name = "a layer";  // For errors.
  };
  std::vector<Layer> layers;
  const Observer* observer =
      nullptr;  // Of the float model's input. Each is set if the method needs it.
  const Moments* moments = nullptr;
  RangeRule range_rule;
  double smoothing = 0;
};

struct Solution {
  std::vector<PackedMatrix> weights;
  Tensor input_scales;  // If the weights' columns were divided by these.
};

struct Method {
  enum class Moment : uint8_t { kNone, kOfFloatInputs, kOfQuantizedInputs };

  Solution (*solve)(const Problem& problem, TrainingBackend& backend);
  bool needs_observer = false;
  Moment moments = Moment::kNone;
  // Whether it can be given any of a layer's rows without the others, and sets no input scales.
  bool solves_rows_apart = false;
};

extern const Method kRtn;
extern const Method kMse;
extern const Method kSmoothQuant;
extern const Method kAwq;
extern const Method kGptq;

// Calls body(weight, grid) for each layer in turn, and puts the layer's name before any error.
template <class Body>
void for_each_layer(const Problem& problem, const Body& body) {
  for (const Problem::Layer& layer : problem.layers)
    with_subject(layer.name, [&] { body(layer.weight, layer.grid); });
}

const Method& method_named(std::string_view name);
std::vector<std::string> method_names();

}  // namespace ingot::ptq
