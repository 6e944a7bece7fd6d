#pragma once

// What ptq::run() is asked to do. Each field is the flag of that name in `ingot quantize`, and
// messages name it as that flag. docs/quantizing.md describes them.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/io/json.h"

namespace ingot::ptq {

inline constexpr int64_t kDefaultCalibrationWindows = 64;
inline constexpr int64_t kCalibrationWindowLength = 512;
// That, or the most that a model reads.
constexpr int64_t window_length(int64_t max_positions) {
  return std::min(kCalibrationWindowLength, max_positions);
}
// Calibrating on one kind of text alone does about half as badly again on other kinds.
inline constexpr double kDefaultOwnCalibration = 0.5;
// The most of one record that is calibrated on, and of a `text` that is learned in one piece.
inline constexpr int64_t kLongRecord = 2048;
// Counts are at most this, so that their products fit 64 bits.
inline constexpr int64_t kLargestCount = 1'000'000'000;

// A recipe's file, and settings that override it.
struct RecipeChoice {
  std::optional<std::string> file;
  std::optional<std::string> scheme;
  std::optional<int> group_size;
  std::optional<std::string> method;
  std::optional<std::string> weights;
  std::optional<std::string> activations;
  std::optional<std::string> observer;
  std::optional<std::string> kv_cache;
  std::optional<int64_t> size;  // In bytes.
  std::optional<double> bits;
  std::optional<std::string> target;  // --for

  bool operator==(const RecipeChoice&) const = default;
};

// How conversations are laid out.
struct TemplateChoice {
  std::optional<std::string> format;  // A built-in template, in place of the model's own.
  std::optional<std::string> date;
  Json variables = Json::object();

  // As runtime::ChatFormat takes them.
  std::string variables_json() const {
    return variables.empty() ? ""
                             : reading_json("--template-var", [&] { return variables.dump(); });
  }
};

// A text for the result to continue greedily.
struct Prompt {
  std::string text;
  // If given, the job fails and writes nothing unless this is the new text, or the prompt and that.
  std::optional<std::string> reference;
};

struct Request {
  std::string model;   // A hub id or a folder.
  std::string output;  // An .ingot file, or GGUF if its name ends in .gguf.
  RecipeChoice recipe;
  std::optional<std::string> data;  // By default, it calibrates on text that the model writes.
  std::optional<std::string> text_column;
  TemplateChoice chat;
  std::optional<int64_t> calibration_windows;  // --calib-size
  std::optional<double> own_text;
  std::optional<int64_t> memory_budget_mib;
  std::vector<std::string> statistics;  // --stats
  std::optional<std::string> save_statistics;
  std::optional<std::string> save_recipe;
  std::vector<Prompt> prompts;
  int64_t max_tokens = 32;  // For each of the prompts.
  std::optional<std::string> report;
  uint64_t seed = 0;
};

// Fails if a value is given and is outside [low, high], or is NaN.
template <class Number>
void check_range(std::string_view flag, const std::optional<Number>& value, double low,
                 double high) {
  require(!value || (*value >= static_cast<Number>(low) && *value <= static_cast<Number>(high)),
          "{} must be from {} to {}, not {}", flag, low, high, value.value_or(0));
}

}  // namespace ingot::ptq
