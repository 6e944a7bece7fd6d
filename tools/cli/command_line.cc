#include "tools/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>
#include <string>

#include "core/io/container.h"
#include "runtime/c/ingot.h"
#include "runtime/logprobs.h"
#include "tools/cli/launch.h"
#include "tools/cli/token_ids.h"
#include "tools/cli/verb.h"

namespace ingot::cli {
namespace {

constexpr const char* kMessagesHelp =
    "A JSON object with messages and perhaps tools, to lay out for the assistant's answer";

constexpr const char* kAdapterHelp = "Apply this adapter: an .ingot file of one, or PEFT's folder";

// Which ranks of a job run a verb.
enum class Ranks : uint8_t { kFirst, kAll, kAllWithSplits };

struct Flags {
  CommonFlags common;
  qat::Request qat;
  QuantizeFlags quantize;
  ConvertFlags convert;
  GenerateFlags generate;
  PromptFlags prompt;
  AnswerFlags answer;
  ServeFlags serve;
  ChatFlags chat;
  EncodeFlags encode;
  EvalFlags eval;
  BenchFlags bench;
  LinearBenchFlags linear;
  TokenizeFlags tokenize;
  ExportFlags exporting;
  bool verify = false;
};

// Where a run starts, and what it changes.
void define_qat_model(const Verb& verb, qat::Request& flags) {
  verb.recipe(flags.recipe);
  verb.method(flags.recipe,
              "How the start is made (for int4, gptq in distillation and otherwise rtn)");
  verb.calibration_windows(flags.calibration_windows, "by the time or the steps; else 96");
  verb.text("--start", "FILE", flags.start, "Go on from this quantized copy of the model instead")
      ->excludes("--scheme", "--group-size", "--recipe", "--method", "--kv-cache", "--size",
                 "--bits", "--for");
  verb.one_of(
      "--train", flags.train, qat::kTrainNames,
      "What trains: everything, scales and norms alone, LoRA that is merged in, or an adapter "
      "that stays apart from --start (all)");
  verb.number<int64_t>("--lora-rank", flags.lora_rank, 1, 1024,
                       format("The adapters' rank ({})", edition().default_lora_rank));
  verb.count("--quantize-after", flags.quantize_after, 0,
             "Steps in float before fake quantization begins (0)");
}

void define_qat_data(const Verb& verb, qat::Request& flags) {
  CLI::Option* data =
      verb.text("--data", "FILE", flags.data,
                "Text, or records as JSONL, JSON or CSV (text that the model writes)");
  verb.reading(data, flags.text_column, flags.chat);
  verb.number<double>("--own-text", flags.own_text, 0, 1,
                      "The share of batches that the model writes itself, to forget less (0)")
      ->needs(data);
  verb.text("--eval-data", "FILE", flags.eval_data,
            "What to validate and judge on (a part of --data, which is then not trained on)");
  verb.one_of(
      "--loss", flags.loss, qat::kLossNames,
      "Stay near the float model, or learn the data (kl; for a bare encoder with labels, ce)");
  verb.count("--eval-tokens", flags.eval_tokens, 0,
             format("Held-out tokens, for validation and the closing table ({}; an encoder {})",
                    qat::kDefaultEvalTokens, qat::kDefaultEncoderEvalTokens));
  verb.seed(flags.seed);
}

void define_qat_steps(const Verb& verb, qat::Request& flags) {
  CLI::Option* steps = verb.count(
      "--steps", flags.steps, 1,
      format("Optimizer steps (by the bits, or with --loss ce by the data; else {}; an encoder {})",
             qat::kDefaultSteps, qat::kDefaultEncoderSteps));
  CLI::Option* epochs = verb.number<double>("--epochs", flags.epochs, 0.001, 1e6,
                                            "Instead of --steps: passes over the data")
                            ->excludes(steps)
                            ->needs("--data");
  verb.number<double>("--minutes", flags.minutes, 0.001, 1e6,
                      "Instead of --steps: fit the whole command into this time")
      ->excludes(steps, epochs);
  verb.number<int64_t>(
      "--batch", flags.batch, 1, 65536,
      format("Sequences in a batch; short records fill as many tokens ({}; an encoder {} examples)",
             qat::kDefaultBatch, qat::kDefaultEncoderBatch));
  verb.count("--context", flags.context, 2,
             format("Tokens in a sequence; it cuts longer records ({}, with records kept whole; an "
                    "encoder its limit)",
                    qat::kDefaultTrainingContext));
  verb.number<int64_t>("--accumulate", flags.accumulate, 1, 65536, "Batches in a step (1)");
  verb.number<float>("--learning-rate,--lr", flags.learning_rate, 1e-12f, 1,
                     "Peak learning rate (follows the size of the weights)");
  verb.number<float>("--scale-lr", flags.scale_learning_rate, 1e-12f, 0.1f,
                     "Peak rate of learned scales, as a share of each (0.001)");
  verb.number<float>("--code-lr", flags.code_learning_rate, 0, 1,
                     "Peak rate of a start's weights, in grid steps (for kl, 0.2 / sqrt(steps))");
  verb.flag("--recompute", flags.recompute,
            "Keep fewer activations, and run each block twice; the result is the same (if needed)");
  verb.choice("--precision", {"f32", "bf16", "int8"},
              "Of the backward pass's factors (int8, or on a GPU bf16)",
              [&](const std::string& name) {
                flags.precision = name == "int8" ? DType::kI8 : dtype_named(name);
              });
  verb.one_of("--optimizer", flags.optimizer, qat::kOptimizerNames,
              "AdamW, or a form of it in a quarter of the memory (adamw, if that fits)");
}

void define_qat(const Verb& verb, qat::Request& flags) {
  verb.output(flags.output);
  define_qat_model(verb, flags);
  define_qat_data(verb, flags);
  define_qat_steps(verb, flags);
  verb.count("--eval-every", flags.eval_every, 0,
             "Steps between validations; 0 for none (a quarter of the run)");
  verb.memory_budget(flags.memory_budget_mib);
  verb.text("--log", "FILE", flags.log, "Write each step's metrics as JSONL");
  verb.text("--report", "FILE", flags.report, "Write an HTML page with the curves and the verdict");
  verb.text("--save-recipe", "FILE", flags.save_recipe, "Save the whole recipe, with any mix");
  CLI::Option* checkpoint =
      verb.text("--checkpoint", "DIR", flags.checkpoint,
                "Keep the prepared model here: as it goes, at the end and on Ctrl-C");
  verb.count("--checkpoint-every", flags.checkpoint_every, 1,
             "Steps between checkpoints (so that they take 5% of the time)")
      ->needs(checkpoint);
  verb.flag("--resume", flags.resume, "Go on from the checkpoint")->needs(checkpoint);
  verb.flag("--new-data", flags.new_data, "Go on although --data gives other tokens than it did")
      ->needs("--resume", "--data");
}

void define_quantize(const Verb& verb, QuantizeFlags& all) {
  ptq::Request& flags = all.request;
  verb.output(flags.output);
  verb.recipe(flags.recipe);
  ptq::RecipeChoice& recipe = flags.recipe;
  verb.one_of("--weights", recipe.weights, {"none", "int4", "int8", "float8"},
              "Instead of --scheme, as in quanto (int8)")
      ->excludes("--scheme");
  verb.one_of("--activations", recipe.activations, {"none", "int8", "float8"},
              "Instead of --scheme, as in quanto (none)")
      ->excludes("--scheme");
  verb.method(recipe, "How codes are chosen (the preset's own)");
  verb.one_of("--observer", recipe.observer, {"minmax", "moving_average", "percentile", "mse"},
              "How calibrated ranges are found (minmax)");
  CLI::Option* data = verb.text("--data", "FILE", flags.data,
                                "Text or records to calibrate on (text that the model writes)");
  verb.reading(data, flags.text_column, flags.chat);
  verb.calibration_windows(flags.calibration_windows,
                           std::to_string(ptq::kDefaultCalibrationWindows));
  verb.number<double>("--own-text", flags.own_text, 0, 1,
                      "The share of windows that the model writes itself (0.5; 0 for ranges alone, "
                      "or an encoder)")
      ->needs(data);
  verb.text("--save-recipe", "FILE", flags.save_recipe, "Save the whole recipe, with any mix");
  verb.memory_budget(flags.memory_budget_mib);
  verb.several("--stats", "FILE", flags.statistics,
               "Reuse saved statistics; repeat it to merge several");
  verb.text("--save-stats", "FILE", flags.save_statistics, "Save the activations' statistics");
  CLI::Option* prompts =
      verb.text("--prompts", "A|B", all.prompts, "Generate greedily from each of these afterwards");
  verb.text("--references", "X|Y", all.references,
            "Fail, and write nothing, unless those texts are these")
      ->needs(prompts);
  verb.count("--max-tokens", flags.max_tokens, 1,
             format("New tokens for each prompt ({})", flags.max_tokens));
  verb.text("--report", "FILE", flags.report,
            "Write an HTML page that compares float with quantized");
  verb.seed(flags.seed);
}

void define_linear_bench(const Verb& verb, LinearBenchFlags& flags) {
  verb.scheme(flags.scheme, flags.group_size);
  verb.option("--shape", "M,N,K", "Tokens, outputs and inputs (20,2048,2048)",
              [&](const std::string& text) {
                const std::vector<std::string> parts = CLI::detail::split(text, ',');
                require(parts.size() == flags.shape.size(), "expected M,N,K, not '{}'", text);
                std::ranges::transform(parts, flags.shape.begin(), [](const std::string& part) {
                  return parse_number<int64_t>(CLI::detail::trim_copy(part), 1, 1 << 18);
                });
              });
  verb.flag("--cold", flags.cold, "On a GPU, keep the weights out of its cache");
  verb.seed(flags.seed);
}

void define_convert(const Verb& verb, ConvertFlags& flags) {
  verb.output(flags.output);
  verb.text("--config", "FILE", flags.config, "A config.json or params.json (the one beside it)");
  verb.text("--tokenizer", "FILE", flags.tokenizer, "A tokenizer.json (the one beside it)");
  CLI::Option* scheme = verb.one_of("--scheme", flags.scheme, {"8da4w-qat", "8da4w"},
                                    "The float weights come from torchao's QAT: convert them");
  CLI::Option* size =
      verb.choice("--group-size", {"32", "64", "128", "256"}, "The one that they were trained with",
                  [&](const std::string& text) { flags.group_size = std::stoi(text); });
  scheme->needs(size);
  size->needs(scheme);
  verb.flag("--quantized-head", flags.quantized_head,
            "That QAT quantized a tied head too, as in transformers and unlike in torchtune")
      ->needs(scheme);
  verb.flag("--float-head", flags.float_head, "That QAT left a tied head in float, as in torchtune")
      ->needs(scheme)
      ->excludes("--quantized-head");
  verb.one_of(
      "--spinquant", flags.spinquant, {"yes", "no"},
      "Whether Meta's quantized checkpoint is SpinQuant's, where its params.json does not say");
  verb.text("--adapter-for", "MODEL", flags.adapter_for,
            "Keep a PEFT adapter apart, to be applied to this model at run time")
      ->excludes("--config", "--tokenizer", "--scheme", "--spinquant");
}

void define_writing(const Verb& verb, GenerateFlags& flags, const std::string& usual_tokens) {
  verb.count("--max-tokens", flags.max_tokens, 0, format("New tokens at most ({})", usual_tokens));
  verb.number<float>("--temperature", flags.sampling.temperature, 0, 1000,
                     "0 takes the likeliest token (the model's own, else 0)");
  verb.count("--top-k", flags.sampling.top_k, 0,
             "Draw from the k likeliest tokens; 0 for all (the model's own)");
  verb.number<float>("--top-p", flags.sampling.top_p, 1e-9f, 1,
                     "Draw from the likeliest tokens that add up to p (the model's own)");
  verb.number<float>(
      "--min-p", flags.sampling.min_p, 0, 1,
      "Draw from those with this share of the likeliest one's probability (the model's own)");
  verb.number<float>("--repetition-penalty", flags.sampling.repetition_penalty, 0.01f, 100,
                     "Divides the logits of tokens that have occurred (the model's own, else 1)");
  verb.several("--stop", "TEXT", flags.stop_strings, "End the text before this; may be repeated");
  verb.count("--context", flags.context, 1, "The most tokens to hold (the model's limit)");
  verb.flag("--lookup", flags.lookup, "Guess ahead from the text so far; faster where it repeats");
  verb.text("--draft", "MODEL", flags.draft, "Guess ahead with this smaller model");
  verb.text("--adapter", "PATH", flags.adapter, kAdapterHelp);
  verb.seed(flags.seed);
  verb.dtype(flags.dtype);
}

void define_answer(const Verb& verb, AnswerFlags& flags, CLI::Option* messages) {
  CLI::Option* schema =
      verb.text("--schema", "FILE", flags.schema_file, "Hold the answer to this JSON Schema");
  CLI::Option* regex =
      verb.text("--regex", "TEXT", flags.regex, "Or to this regular expression")->excludes(schema);
  CLI::Option* grammar =
      verb.text("--grammar", "FILE", flags.grammar_file, "Or to this GBNF grammar")
          ->excludes(schema, regex);
  verb.several("--choice", "TEXT", flags.choices, "Or to one of these; may be repeated")
      ->excludes(schema, regex, grammar);
  verb.text("--tool-choice", "NAME", flags.tool_choice,
            "auto, none, required, or the tool to call (auto)")
      ->needs(messages);
  verb.number<int64_t>("--logprobs", flags.logprobs, 0, runtime::kMostTopLogprobs,
                       "Give each token's log-probability, and those of the N likeliest")
      ->needs("--json");
}

void define_serve(const Verb& verb, ServeFlags& flags) {
  verb.text("--host", "ADDRESS", flags.host,
            "Where to listen; other machines need a key (127.0.0.1)");
  verb.number<int>("--port", flags.port, 0, 65535, "0 takes any that is free (8080)");
  verb.text("--api-key-file", "FILE", flags.key_file,
            "The key that clients must send (INGOT_API_KEY, or none)");
  verb.several("--allow-origin", "URL", flags.origins,
               "Let this site's pages call; may be repeated");
  verb.text("--name", "NAME", flags.name, "The model's name for clients (its file's)");
  verb.several("--adapter", "NAME=PATH", flags.adapters,
               "Also serve the model with this adapter; may be repeated");
  verb.number<int64_t>("--places", flags.places, 1, 256, "Requests that run at once (8)");
  verb.number<int64_t>("--queue", flags.queue, 0, 1024, "Requests that may wait for a place (64)");
  verb.count("--context", flags.context, 1,
             "The most tokens of a request (the model's limit, up to 8192)");
  verb.chat_template(flags.chat, /*takes_date=*/true);
}

void define_generate(const Verb& verb, GenerateFlags& generating, PromptFlags& flags,
                     AnswerFlags& answer) {
  const Verb prompt = verb.exactly_one_of("The prompt");
  prompt.text("--prompt", "TEXT", flags.text, "The text to continue");
  CLI::Option* tokens =
      prompt.option("--tokens", "IDS", "Its token ids, with spaces or commas between",
                    [&](const std::string& text) { flags.tokens = parse_token_ids(text); });
  prompt.text("--prompts-file", "FILE", flags.prompts_file,
              "A prompt on each line, each by itself");
  CLI::Option* messages = prompt.text("--messages", "FILE", flags.messages_file, kMessagesHelp);
  CLI::Option* chat =
      verb.flag("--chat", flags.is_user_turn, "The prompt is a user's turn, to be answered")
          ->excludes(tokens, messages);
  verb.text("--system", "TEXT", generating.system, "The system message (the template's, if any)")
      ->needs(chat);
  verb.chat_template(generating.chat, /*takes_date=*/true);
  define_answer(verb, answer, messages);
  define_writing(verb, generating,
                 format("{}; with a format {}", kDefaultNewTokens, kDefaultConstrainedTokens));
}

void define_chat(const Verb& verb, GenerateFlags& generating, ChatFlags& flags) {
  verb.text("--system", "TEXT", generating.system, "The system message (the template's, if any)");
  verb.chat_template(generating.chat, /*takes_date=*/true);
  verb.one_of("--when-full", flags.when_full, {"drop", "error"},
              "Whether a full context drops the oldest turns (drop)");
  define_writing(verb, generating, std::to_string(kDefaultChatTokens));
}

void define_tokenize(const Verb& verb, TokenizeFlags& flags) {
  const Verb input = verb.exactly_one_of("The input");
  input.text("--file", "FILE", flags.text_file, "UTF-8 text");
  CLI::Option* messages = input.text("--messages", "FILE", flags.messages_file, kMessagesHelp);
  for (CLI::Option* option : verb.chat_template(flags.chat, /*takes_date=*/true))
    option->needs(messages);
}

void define_encoding(const Verb& verb, EncodeFlags& flags) {
  const Verb input = verb.exactly_one_of("The texts");
  input.text("--file", "FILE", flags.file, "A text on each line");
  input.several("--text", "TEXT", flags.texts, "One text; may be repeated");
  verb.count("--max-tokens", flags.max_tokens, 1, "Cut a longer text here (the model's own limit)");
  verb.flag("--special-tokens", flags.special_tokens,
            "Take [SEP] and the like in a text for special tokens");
}

void define_embed(const Verb& verb, EncodeFlags& flags) {
  define_encoding(verb, flags);
  verb.text("--prompt-name", "NAME", flags.prompt_name,
            "Put this one of the model's prompts before each text (its default one)");
  verb.option("--prompt", "TEXT", "Put this before each text instead",
              [&](const std::string& text) { flags.prompt = text; })
      ->excludes("--prompt-name");
  verb.text("-o,--output", "FILE", flags.output,
            "Write the embeddings as safetensors, and do not print them");
}

void define_classify(const Verb& verb, EncodeFlags& flags) {
  define_encoding(verb, flags);
  verb.text("--pairs", "FILE", flags.pairs_file, "On each line, the second text of a pair");
}

void define_rerank(const Verb& verb, EncodeFlags& flags) {
  define_encoding(verb, flags);
  verb.text("--query", "TEXT", flags.query, "What the texts should answer")->required();
  verb.count("--top", flags.top, 1, "List only this many of the best (all)");
}

void define_eval(const Verb& verb, EvalFlags& flags) {
  CLI::Option* data =
      verb.text("--data", "FILE", flags.data, "Text or records to score, as `qat` takes them")
          ->required();
  verb.reading(data, flags.text_column, flags.chat);
  CLI::Option* answers = verb.flag(
      "--answers", flags.answers, "Also write each record's last answer, greedily, and compare it");
  verb.count("--max-answer-tokens", flags.max_answer_tokens, 1,
             "For each of those (twice the right answer's length, and at least 128)")
      ->needs(answers);
  verb.flag("--ids", flags.data_is_ids, "The file holds token ids, as `tokenize` prints them")
      ->excludes("--answers", "--text-column", "--chat-format", "--template-var");
  verb.text("--adapter", "PATH", flags.adapter, kAdapterHelp);
  verb.text("--reference", "MODEL", flags.reference,
            "Also measure KL and agreement with this model");
  verb.count("--context", flags.context, 2,
             format("Tokens in a window ({}, with records kept whole)", kDefaultEvalContext));
  verb.count("--max-tokens", flags.max_tokens, 2, "Score only the first N tokens");
  verb.count("--chunk", flags.chunk, 1,
             "Tokens in one pass over the weights (192, or 2048 on a GPU)");
  verb.dtype(flags.dtype);
  verb.text("--save-logits", "FILE", flags.save_logits,
            "Write the first window's tokens and logits as safetensors");
}

void define_export(const Verb& verb, ExportFlags& flags) {
  verb.text("-o,--output", "PATH", flags.output, "The file or folder to write")->required();
  verb.one_of(
      "--format", flags.format, {"gguf", "compressed-tensors"},
      "A file for llama.cpp, or a folder for transformers and vLLM (gguf for a name in .gguf)");
  verb.one_of("--target", flags.target, {"vllm", "transformers"},
              "Who must be able to load the folder; transformers loads all that vLLM does (vllm)");
}

void define_bench(const Verb& verb, BenchFlags& flags) {
  verb.count("--prefill", flags.prefill, 0, "Tokens fed at once; 0 skips it (512)");
  verb.count("--decode", flags.decode, 0, "Tokens fed one by one; 0 skips it (64)");
  verb.count("--depth", flags.depth, 0, "Tokens in the cache beforehand (0)");
  CLI::Option* together = verb.number<int64_t>("--conversations", flags.conversations, 1, 1024,
                                               "Decode this many at once (1)");
  verb.count("--repeats", flags.repeats, 1, "Runs to take the median of (3, or 5 with a peer)");
  CLI::Option* peer = verb.text("--peer", "PROGRAM", flags.peer,
                                "Take turns with this llama-bench, on a GGUF export")
                          ->excludes(together);
  verb.several("--peer-settings", "TEXT", flags.peer_settings,
               "Arguments for it, such as '-rtr 1'. Of several, each figure takes the best")
      ->needs(peer);
  verb.flag("--limits", flags.limits, "Compare with the int8 peak and the memory's bandwidth");
  verb.flag("--profile", flags.profile, "List the time of each operation");
  verb.dtype(flags.dtype);
}

// `verbs` lead from the command to the one that is asked about. Returns the exit status.
int print_help(const CLI::App& app, const std::vector<std::string>& verbs) {
  const CLI::App* asked = &app;
  std::string before;
  for (const std::string& verb : verbs) {
    before += (before.empty() ? "" : " ") + asked->get_name();
    asked = asked->get_subcommand_no_throw(verb);
    if (asked == nullptr) throw CLI::ValidationError(format("there is no verb '{}'", verb));
  }
  std::cout << asked->help(before);
  return 0;
}

}  // namespace

std::variant<Invocation, int> parse_command_line(int argc, const char* const* argv,
                                                 std::ostream& errors) {
  const auto flags = std::make_shared<Flags>();
  Invocation invocation;
  CLI::App app("Makes language models and encoders small, and runs them.", "ingot");
  app.require_subcommand(0, 1);
  app.set_version_flag("--version", format("ingot {} (reads .ingot files up to format version {})",
                                           INGOT_VERSION, kNewestFormatVersion));
  app.footer("`ingot help VERB` lists a verb's flags.");
  const auto add = [&](CLI::App& parent, const char* name, const char* summary, const char* model,
                       Report (*run)(const Flags&), Ranks ranks = Ranks::kFirst) {
    CLI::App* command = parent.add_subcommand(name, summary)->footer("");
    command->callback([&, run, ranks] {
      if (flags->common.on_gpu() && flags->common.cpu.isa)
        throw CLI::ValidationError(
            "--isa picks the CPU's kernels, so it cannot go with --device cuda");
      if (flags->linear.cold && !flags->common.on_gpu())
        throw CLI::ValidationError("--cold needs --device cuda");
      const auto limit_and_run = [=](Launch& launch) {
        if (ranks == Ranks::kFirst && !launch.is_first()) return Report();
        flags->common.job = &launch.begin_job(flags->common, ranks != Ranks::kFirst);
        if (flags->common.cpu.isa) cpu::limit_process_to(*flags->common.cpu.isa);
        return run(*flags);
      };
      invocation = {limit_and_run, flags->common.json};
    });
    const Verb verb(command);
    if (model != nullptr) verb.text("MODEL", "", flags->common.model, model)->required();
    verb.flag("--json", flags->common.json, "Print the result as JSON");
    verb.machine(flags->common);
    if (ranks == Ranks::kAllWithSplits) verb.splits(flags->common);
    return verb;
  };
  const char* float_model = "A hub id or a Hugging Face folder";
  const char* any_model = edition().models;

  define_qat(add(
                 app, "qat", "Fine-tune with quantization in the loop, and write the result",
                 float_model, [](const Flags& f) { return run_qat(f.common, f.qat); }, Ranks::kAll),
             flags->qat);
  define_convert(add(app, "convert", "Turn a checkpoint into an .ingot file, keeping its codes",
                     "A QAT checkpoint of Ingot's, a PyTorch file, a folder or a hub id",
                     [](const Flags& f) { return run_convert(f.common, f.convert); }),
                 flags->convert);
  define_quantize(
      add(
          app, "quantize", "Quantize without training", float_model,
          [](const Flags& f) { return run_quantize(f.common, f.quantize); }, Ranks::kAllWithSplits),
      flags->quantize);
  define_generate(
      add(
          app, "generate", "Continue a text", any_model,
          [](const Flags& f) { return run_generate(f.common, f.generate, f.prompt, f.answer); },
          Ranks::kAllWithSplits),
      flags->generate, flags->prompt, flags->answer);
  define_chat(add(app, "chat", "Answer each line of standard input, in one conversation", any_model,
                  [](const Flags& f) { return run_chat(f.common, f.generate, f.chat); }),
              flags->generate, flags->chat);
  define_serve(add(app, "serve", "Answer requests over HTTP, in OpenAI's protocol", any_model,
                   [](const Flags& f) { return run_serve(f.common, f.serve); }),
               flags->serve);
  define_embed(add(app, "embed", "Turn texts into vectors, with an encoder", any_model,
                   [](const Flags& f) { return run_embed(f.common, f.encode); }),
               flags->encode);
  define_classify(add(app, "classify", "Label texts, or the spans in them, with an encoder",
                      any_model, [](const Flags& f) { return run_classify(f.common, f.encode); }),
                  flags->encode);
  define_rerank(add(app, "rerank", "Order texts by how well they fit a query, with an encoder",
                    any_model, [](const Flags& f) { return run_rerank(f.common, f.encode); }),
                flags->encode);
  define_eval(
      add(
          app, "eval",
          "Measure perplexity or an encoder's task, nearness to a reference, and right answers",
          any_model, [](const Flags& f) { return run_eval(f.common, f.eval); },
          Ranks::kAllWithSplits),
      flags->eval);
  define_tokenize(add(app, "tokenize", "Print the token ids of a text or a chat", any_model,
                      [](const Flags& f) { return run_tokenize(f.common, f.tokenize); }),
                  flags->tokenize);
  add(app, "inspect", "List a model's layers, schemes and kernels", any_model, [](const Flags& f) {
    return run_inspect(f.common, f.verify);
  }).flag("--verify", flags->verify, "Check every tensor against its checksum");
  define_export(add(app, "export", "Write a model for another runtime, with the same weights",
                    any_model, [](const Flags& f) { return run_export(f.common, f.exporting); }),
                flags->exporting);
  CLI::App* bench = app.add_subcommand("bench", "Measure speed")->require_subcommand(1);
  define_bench(add(*bench, "model", "Time prefill and decode", any_model,
                   [](const Flags& f) { return run_bench_model(f.common, f.bench); }),
               flags->bench);
  define_linear_bench(
      add(*bench, "linear", "Time one layer beside bf16 and the reference kernel", nullptr,
          [](const Flags& f) { return run_bench_linear(f.common, f.linear); }),
      flags->linear);
  for (const std::string& name : edition().missing_verbs) {
    app.get_subcommand(name)
        ->description("Not in the command for Arm")
        ->preparse_callback([name](size_t /*arguments*/) { refuse_verb(name); });
  }

  try {
    if (argc > 1 && std::string_view(argv[1]) == "help")
      return print_help(app, {argv + 2, argv + argc});
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error, std::cout, errors) == 0 ? 0 : kExitUsage;
  }
  if (invocation.run) return invocation;
  errors << app.help();
  return kExitUsage;
}

}  // namespace ingot::cli
