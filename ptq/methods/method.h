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

// Completes a matrix that TrainingBackend::add_second_moment() has filled.
void make_symmetric(Tensor& matrix);

struct Problem {
  struct Layer {
    Tensor weight;  // [outputs, inputs], in any float type.
    QuantSpec grid;
    std::string name = "a layer";  // For errors.
    // If the method needs it: the sum of x x' over the float model's inputs x. The layers share
    // one, unless the method weighs tokens.
    Tensor moment;
  };
  std::vector<Layer> layers;
  const Observer* observer = nullptr;  // Of the float model's input, if the method needs it.
  RangeRule range_rule;
  double smoothing = 0;
  int64_t tokens = 0;  // How many the moments sum over, or 0 to take them as exact.
};

struct Solution {
  std::vector<PackedMatrix> weights;
  Tensor input_scales;  // If the weights' columns were divided by these.
};

struct Method {
  Solution (*solve)(const Problem& problem, TrainingBackend& backend);
  bool needs_observer = false;
  bool needs_moment = false;
  // Whether each token counts in a layer's moment by the gradient at that layer's output. Such a
  // method also gets moments for the embedding and the head.
  bool weighs_tokens = false;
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
