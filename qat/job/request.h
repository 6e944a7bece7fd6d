#pragma once

// What qat::run() is asked to do. Each field is the flag of that name in `ingot qat`, and messages
// name it as that flag. docs/training.md describes them.

#include <cstdint>
#include <optional>
#include <string>

#include "core/dtype.h"
#include "ptq/job/request.h"
#include "qat/run_kinds.h"

namespace ingot::qat {

inline constexpr int64_t kDefaultSteps = 80;
inline constexpr int64_t kDefaultBatch = 4;
inline constexpr int64_t kDefaultTrainingContext = 128;
inline constexpr int64_t kDefaultEvalTokens = 4096;
// An encoder's batch counts examples, and each gives its measure one figure, whatever its tokens.
inline constexpr int64_t kDefaultEncoderSteps = 300;
inline constexpr int64_t kDefaultEncoderBatch = 32;
inline constexpr int64_t kDefaultEncoderEvalTokens = 16384;

// What is not given comes from the checkpoint when resuming, and from the defaults otherwise.
struct Request {
  std::string model;   // A hub id or a folder.
  std::string output;  // An .ingot file, or GGUF if its name ends in .gguf.
  ptq::RecipeChoice recipe;
  std::optional<std::string> data;  // By default, it trains on text that the model writes.
  std::optional<std::string> text_column;
  ptq::TemplateChoice chat;
  std::optional<Loss> loss;
  std::optional<int64_t> steps;
  std::optional<double> epochs;
  std::optional<int64_t> batch;
  std::optional<int64_t> context;
  std::optional<int64_t> eval_tokens;
  std::optional<Train> train;
  std::optional<int64_t> calibration_windows;  // --calib-size
  std::optional<float> learning_rate;
  std::optional<float> scale_learning_rate;  // --scale-lr
  std::optional<float> code_learning_rate;   // --code-lr
  std::optional<int64_t> accumulate;
  std::optional<int64_t> quantize_after;
  std::optional<int64_t> lora_rank;
  std::optional<double> own_text;
  std::optional<std::string> start;
  std::optional<uint64_t> seed;
  std::optional<DType> precision;
  std::optional<Optimizer> optimizer;
  // A checkpoint keeps none of the rest.
  std::optional<double> minutes;
  std::optional<std::string> eval_data;
  std::optional<int64_t> eval_every;
  std::optional<std::string> log;
  std::optional<std::string> report;
  std::optional<std::string> save_recipe;
  std::optional<std::string> checkpoint;
  std::optional<int64_t> checkpoint_every;
  std::optional<int64_t> memory_budget_mib;
  bool resume = false;
  bool new_data = false;
  bool recompute = false;

  // Fails on a value that is out of range, and on fields that cannot go together.
  void check() const;
};

}  // namespace ingot::qat
