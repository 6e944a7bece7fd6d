#pragma once

// The page that `qat --report` writes.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptq/report/figure.h"
#include "ptq/report/mix_section.h"
#include "ptq/report/plot.h"

namespace ingot::report {

struct ComparedModel {
  std::string key;  // For programs.
  std::string label;
  int64_t bytes = 0;
  double kl = 0;
  double perplexity = 0;
  double decode_tokens_per_s = 0;
  // If it was asked the held-out questions: the shares of its answers that are right, and that end.
  std::optional<double> exact_match;
  std::optional<double> ended;
  // After training on data: its KL to float on text that the float model wrote, unlike that data.
  std::optional<double> general_kl;
  // All that an encoder has, beside its bytes and its distance from float in `kl`.
  std::vector<Figure> figures;
};

struct AnswerSample {
  std::string prompt;
  std::string target;
  std::string answer;
  bool is_exact = false;
  bool has_ended = false;
  std::optional<std::string> float_answer;

  // "right", "wrong" or "endless".
  std::string_view outcome() const { return is_exact ? "right" : has_ended ? "wrong" : "endless"; }
};

// "33 of 40".
std::string share_text(double share, int64_t count);

struct Comparison {
  // Float comes first, and the start and QAT last. Empty if nothing was held out.
  std::vector<ComparedModel> models;
  int64_t tokens = 0;
  std::string source;  // Of those tokens.
  bool is_worse_than_start = false;
  bool ships_start = false;  // Since the steps ended worse. The last two models are then the same.
  int64_t questions = 0;     // The held-out records whose answers were generated.
  std::vector<AnswerSample> samples;
  // For an encoder, in place of the tokens. After it has learned with a new head, QAT is the only
  // model.
  int64_t examples = 0;
  bool has_measure = false;  // Whether each model's first figure is the task's own.

  // Each is a sentence or two. The second is empty if the run learned no data.
  std::string verdict() const;
  std::string forgetting() const;
};

// Every string may come from a user or from a model, and may be any bytes.
struct TrainingReport {
  std::string model;
  std::string scheme;
  std::string recipe;
  std::string loss;  // Its name.
  Comparison comparison;
  MixFigures mix;
  // By step.
  std::vector<Point> losses;
  std::vector<Point> validation_losses;
  std::vector<Point> learning_rates;
  std::vector<Point> gradient_norms;
};

// One self-contained page, with no script.
std::string render_html(const TrainingReport& report);

}  // namespace ingot::report
