#pragma once

// The verbs of the ingot command, apart from the parsing of their flags.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/io/json.h"
#include "core/sampling.h"
#include "runtime/cpu/backend.h"

namespace ingot::cli {

class Job;

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

// A verb's result, for programs and for people. One of the two goes to standard output.
struct Report {
  Json json;
  std::string text;
  // If a part of the job failed: what, to be said after the result, with status 1.
  std::string failure;
};

struct CommonFlags {
  std::string model;
  cpu::Options cpu;
  std::optional<std::string> device;
  bool json = false;
  int pipeline_parallel = 1;
  int tensor_parallel = 1;
  Job* job = nullptr;  // Those who share the verb's work. It is set by the time that a verb runs.

  bool on_gpu() const { return device == "cuda"; }
};

struct RecipeFlags {
  std::optional<std::string> file;
  std::optional<std::string> scheme;
  std::optional<int> group_size;
  std::optional<std::string> method;
  std::optional<std::string> weights;
  std::optional<std::string> activations;
  std::optional<std::string> observer;
  std::optional<std::string> kv_cache;
};

// How conversations are laid out.
struct TemplateFlags {
  std::optional<std::string> format;  // A built-in template, in place of the model's own.
  std::optional<std::string> date;
  Json variables = Json::object();

  // As runtime::ChatFormat takes them.
  std::string variables_json() const {
    return variables.empty() ? ""
                             : reading_json("--template-var", [&] { return variables.dump(); });
  }
};

// What is not given comes from the checkpoint when resuming, and from the defaults otherwise.
struct QatFlags {
  std::string output;
  RecipeFlags recipe;
  std::optional<std::string> data;
  std::optional<std::string> text_column;
  TemplateFlags chat;
  std::optional<std::string> loss;
  std::optional<int64_t> steps;
  std::optional<double> epochs;
  std::optional<int64_t> batch;
  std::optional<int64_t> context;
  std::optional<int64_t> eval_tokens;
  std::optional<std::string> train;
  std::optional<int64_t> calibration_windows;
  std::optional<float> learning_rate;
  std::optional<float> scale_learning_rate;
  std::optional<float> code_learning_rate;
  std::optional<int64_t> accumulate;
  std::optional<int64_t> quantize_after;
  std::optional<int64_t> lora_rank;
  std::optional<double> own_text;
  std::optional<std::string> start;
  std::optional<uint64_t> seed;
  std::optional<DType> precision;
  // A checkpoint keeps none of the rest.
  std::optional<double> minutes;
  std::optional<std::string> eval_data;
  std::optional<int64_t> eval_every;
  std::optional<std::string> log;
  std::optional<std::string> report;
  std::optional<std::string> checkpoint;
  std::optional<int64_t> checkpoint_every;
  std::optional<int64_t> memory_budget_mib;
  bool resume = false;
  bool new_data = false;
  bool recompute = false;
};

inline constexpr int64_t kDefaultSteps = 80;
inline constexpr int64_t kDefaultBatch = 4;
inline constexpr int64_t kDefaultTrainingContext = 128;
inline constexpr int64_t kDefaultEvalTokens = 4096;
inline constexpr int64_t kDefaultEvalContext = 512;
inline constexpr int64_t kDefaultCalibrationWindows = 64;
inline constexpr int64_t kCalibrationWindowLength = 512;
// The most of one record that is calibrated on, and of a `text` that is learned in one piece.
inline constexpr int64_t kLongRecord = 2048;

struct QuantizeFlags {
  std::string output;
  RecipeFlags recipe;
  std::optional<std::string> data;
  std::optional<std::string> text_column;
  TemplateFlags chat;
  std::optional<int64_t> calibration_windows;
  std::optional<int64_t> memory_budget_mib;
  std::vector<std::string> statistics;
  std::optional<std::string> save_statistics;
  std::optional<std::string> prompts;
  std::optional<std::string> references;
  int64_t max_tokens = 32;
  std::optional<std::string> report;
  uint64_t seed = 0;
};

struct ConvertFlags {
  std::string output;
  std::optional<std::string> config;
  std::optional<std::string> tokenizer;
  std::optional<std::string> scheme;
  std::optional<int> group_size;
  bool quantized_head = false;
  bool float_head = false;
  std::optional<std::string> spinquant;  // "yes" or "no".
};

struct ExportFlags {
  std::string output;
  std::optional<std::string> format;
  std::optional<std::string> target;
};

// What `generate` and `chat` share.
struct GenerateFlags {
  int64_t max_tokens = 128;
  SamplingChanges sampling;
  std::vector<std::string> stop_strings;
  int64_t context = 0;
  bool lookup = false;
  std::optional<std::string> draft;
  uint64_t seed = 0;
  std::optional<DType> dtype;
  std::optional<std::string> system;
  TemplateFlags chat;
};

// Exactly one of the first four is given.
struct PromptFlags {
  std::optional<std::string> text;
  std::vector<int32_t> tokens;
  std::optional<std::string> prompts_file;
  std::optional<std::string> messages_file;
  bool is_user_turn = false;  // The text, or each line of the file.
};

struct ChatFlags {
  std::optional<std::string> when_full = "drop";
};

// Exactly one of the files is given.
struct TokenizeFlags {
  std::optional<std::string> text_file;
  std::optional<std::string> messages_file;
  TemplateFlags chat;
};

struct EvalFlags {
  std::string data;
  std::optional<std::string> text_column;
  TemplateFlags chat;
  bool answers = false;
  std::optional<int64_t> max_answer_tokens;
  bool data_is_ids = false;
  std::optional<std::string> reference;
  std::optional<int64_t> context;
  std::optional<int64_t> max_tokens;
  std::optional<int64_t> chunk;
  std::optional<DType> dtype;
  std::optional<std::string> save_logits;
};

struct BenchFlags {
  std::optional<int64_t> prefill;
  std::optional<int64_t> decode;
  int64_t depth = 0;
  int64_t conversations = 1;
  std::optional<int64_t> repeats;
  std::optional<std::string> peer;
  std::vector<std::string> peer_settings;
  bool limits = false;
  bool profile = false;
  std::optional<DType> dtype;
};

struct LinearBenchFlags {
  std::array<int64_t, 3> shape = {20, 2048, 2048};  // Tokens, outputs, inputs.
  std::string scheme = "w4a8";
  int group_size = 0;
  bool cold = false;
  uint64_t seed = 0;
};

Report run_qat(const CommonFlags& common, const QatFlags& flags);
Report run_convert(const CommonFlags& common, const ConvertFlags& flags);
Report run_quantize(const CommonFlags& common, const QuantizeFlags& flags);
Report run_generate(const CommonFlags& common, const GenerateFlags& flags,
                    const PromptFlags& prompt);
Report run_chat(const CommonFlags& common, const GenerateFlags& generating, const ChatFlags& flags);
Report run_eval(const CommonFlags& common, const EvalFlags& flags);
Report run_tokenize(const CommonFlags& common, const TokenizeFlags& flags);
Report run_inspect(const CommonFlags& common, bool verify);
Report run_export(const CommonFlags& common, const ExportFlags& flags);
Report run_bench_model(const CommonFlags& common, const BenchFlags& flags);
Report run_bench_linear(const CommonFlags& common, const LinearBenchFlags& flags);

}  // namespace ingot::cli
