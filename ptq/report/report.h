#pragma once

// The page that `quantize --report` writes.

#include <cstdint>
#include <string>
#include <vector>

#include "ptq/report/mix_section.h"

namespace ingot::report {

struct ModelFigures {
  int64_t bytes = 0;
  double prefill_tokens_per_s = 0;
  double decode_tokens_per_s = 0;
  double perplexity = 0;
};

// Measured on the float model's own activations.
struct LayerFigures {
  std::string name;
  std::string scheme;
  double bits_per_weight = 0;
  // How far the layer's output moves when it alone is quantized: the root mean square of the change
  // over that of the output.
  double relative_error = 0;
  // Magnitudes of the layer's input.
  double input_median = 0;
  double input_percentile_99_9 = 0;
  double input_max = 0;
};

struct Sample {
  std::string prompt;
  std::string float_text;
  std::string quantized_text;
};

// Every string may come from a user or from a model, and may be any bytes.
struct QuantizationReport {
  std::string model;
  std::string scheme;
  std::string method;
  std::string recipe;     // Several lines.
  std::string scored_on;  // Such as "2048 held-out tokens of data.txt".
  ModelFigures original;
  ModelFigures quantized;
  double kl = 0;  // KL(float, quantized), in nats.
  double top1_agreement = 0;
  std::vector<LayerFigures> layers;  // In the order in which they run.
  std::vector<Sample> samples;
  MixFigures mix;
};

// One self-contained page, with no script.
std::string render_html(const QuantizationReport& report);

}  // namespace ingot::report
