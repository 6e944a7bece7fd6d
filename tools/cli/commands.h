#pragma once

// The verbs of the ingot command, apart from the parsing of their flags.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/io/json.h"
#include "core/sampling.h"
#include "ptq/job/job.h"
#include "ptq/job/request.h"
#include "qat/job/request.h"

namespace ingot::cli {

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
  ptq::Job* job = nullptr;  // Made of those, by the time that a verb runs.

  bool on_gpu() const { return device == "cuda"; }
};

inline constexpr int64_t kDefaultEvalContext = 512;
// New tokens at most: of `generate`, of `chat`, and of an answer that must come to its own end.
inline constexpr int64_t kDefaultNewTokens = 128;
inline constexpr int64_t kDefaultChatTokens = 512;
inline constexpr int64_t kDefaultConstrainedTokens = 2048;

// The prompts and their references as the flags spell them, and all the rest.
struct QuantizeFlags {
  ptq::Request request;
  std::optional<std::string> prompts;
  std::optional<std::string> references;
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
  std::optional<std::string> adapter_for;
};

struct ExportFlags {
  std::string output;
  std::optional<std::string> format;
  std::optional<std::string> target;
};

// What `generate` and `chat` share.
struct GenerateFlags {
  std::optional<int64_t> max_tokens;
  SamplingChanges sampling;
  std::vector<std::string> stop_strings;
  int64_t context = 0;
  bool lookup = false;
  std::optional<std::string> draft;
  std::optional<std::string> adapter;
  uint64_t seed = 0;
  std::optional<DType> dtype;
  std::optional<std::string> system;
  ptq::TemplateChoice chat;
};

// Exactly one of the first four is given.
struct PromptFlags {
  std::optional<std::string> text;
  std::vector<int32_t> tokens;
  std::optional<std::string> prompts_file;
  std::optional<std::string> messages_file;
  bool is_user_turn = false;  // The text, or each line of the file.
};

// What `generate` asks of an answer. At most one of the first four is given.
struct AnswerFlags {
  std::optional<std::string> schema_file;
  std::optional<std::string> regex;
  std::optional<std::string> grammar_file;
  std::vector<std::string> choices;
  std::optional<std::string> tool_choice;
  std::optional<int64_t> logprobs;
};

// What is not given takes the default of tools/serve.
struct ServeFlags {
  std::optional<std::string> host;
  std::optional<int> port;
  std::optional<std::string> name;
  std::vector<std::string> adapters;  // NAME=PATH
  std::optional<std::string> key_file;
  std::vector<std::string> origins;
  std::optional<int64_t> places;
  std::optional<int64_t> queue;
  int64_t context = 0;
  ptq::TemplateChoice chat;
};

struct ChatFlags {
  std::optional<std::string> when_full = "drop";
};

// Exactly one of the files is given.
struct TokenizeFlags {
  std::optional<std::string> text_file;
  std::optional<std::string> messages_file;
  ptq::TemplateChoice chat;
};

// What `embed`, `classify` and `rerank` take. Either the texts or their file is given.
struct EncodeFlags {
  std::vector<std::string> texts;
  std::optional<std::string> file;
  std::optional<std::string> pairs_file;
  std::string query;
  std::optional<std::string> prompt_name;
  std::optional<std::string> prompt;
  int64_t max_tokens = 0;
  bool special_tokens = false;
  std::optional<std::string> output;
  int64_t top = INT64_MAX;
};

struct EvalFlags {
  std::string data;
  std::optional<std::string> text_column;
  ptq::TemplateChoice chat;
  bool answers = false;
  std::optional<int64_t> max_answer_tokens;
  bool data_is_ids = false;
  std::optional<std::string> reference;
  std::optional<std::string> adapter;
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

Report run_qat(const CommonFlags& common, qat::Request request);
Report run_convert(const CommonFlags& common, const ConvertFlags& flags);
Report run_quantize(const CommonFlags& common, const QuantizeFlags& flags);
Report run_generate(const CommonFlags& common, const GenerateFlags& flags,
                    const PromptFlags& prompt, const AnswerFlags& answer);
Report run_serve(const CommonFlags& common, const ServeFlags& flags);
Report run_chat(const CommonFlags& common, const GenerateFlags& generating, const ChatFlags& flags);
Report run_embed(const CommonFlags& common, const EncodeFlags& flags);
Report run_classify(const CommonFlags& common, const EncodeFlags& flags);
Report run_rerank(const CommonFlags& common, const EncodeFlags& flags);
Report run_eval(const CommonFlags& common, const EvalFlags& flags);
Report run_tokenize(const CommonFlags& common, const TokenizeFlags& flags);
Report run_inspect(const CommonFlags& common, bool verify);
Report run_export(const CommonFlags& common, const ExportFlags& flags);
Report run_bench_model(const CommonFlags& common, const BenchFlags& flags);
Report run_bench_linear(const CommonFlags& common, const LinearBenchFlags& flags);

}  // namespace ingot::cli
