#pragma once

// The page that `qat --report` writes.

#include <cstdint>
#include <string>
#include <vector>

#include "tools/report/plot.h"

namespace ingot::report {

struct ComparedModel {
  std::string key;  // For programs.
  std::string label;
  int64_t bytes = 0;
  double kl = 0;
  double perplexity = 0;
  double decode_tokens_per_s = 0;
};

struct Comparison {
  // Float comes first, and the start and QAT last. Empty if nothing was held out.
  std::vector<ComparedModel> models;
  int64_t tokens = 0;
  std::string source;  // Of those tokens.
  bool is_worse_than_start = false;

  // A sentence or two.
  std::string verdict() const;
};

// Every string may come from a user or from a model, and may be any bytes.
struct TrainingReport {
  std::string model;
  std::string scheme;
  std::string recipe;
  std::string loss;  // Its name.
  Comparison comparison;
  // By step.
  std::vector<Point> losses;
  std::vector<Point> validation_losses;
  std::vector<Point> learning_rates;
  std::vector<Point> gradient_norms;
};

// One self-contained page, with no script.
std::string render_html(const TrainingReport& report);

}  // namespace ingot::report
