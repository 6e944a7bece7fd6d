// The kinds of flag that verbs have, on top of CLI11.

#pragma once

#include <CLI/CLI.hpp>
#include <charconv>
#include <string>

#include "core/names.h"
#include "core/quant/scheme.h"
#include "runtime/text/chat_format.h"
#include "tools/cli/commands.h"
#include "tools/cli/edition.h"

namespace ingot::cli {

inline constexpr int kMostRanks = 4096;

// Decimal only: CLI11's own conversion reads 010 as 8, and lets NaN through a range.
template <class Number>
Number parse_number(const std::string& text, Number low, Number high) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  require(error == std::errc() && stop == end && value >= low && value <= high,
          "expected a number from {} to {}, not '{}'", low, high, text);
  return value;
}

// In bytes, from a number and perhaps a unit, such as "70MB" or "1.5 GiB".
inline int64_t parse_size(const std::string& text) {
  constexpr Names<double, 11> kUnits = {{{1, ""},
                                         {1, "b"},
                                         {1e3, "kb"},
                                         {1e6, "mb"},
                                         {1e9, "gb"},
                                         {1e3, "k"},
                                         {1e6, "m"},
                                         {1e9, "g"},
                                         {0x1p10, "kib"},
                                         {0x1p20, "mib"},
                                         {0x1p30, "gib"}}};
  double count = 0;
  const char* stop = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  const auto* unit = std::ranges::find(kUnits, lower_case(CLI::detail::trim_copy(stop)),
                                       &std::pair<double, std::string_view>::second);
  const double bytes = unit == kUnits.end() ? 0 : count * unit->first;
  require(bytes >= 1 && bytes <= 1e15, "expected a size such as 70MB, 1.5GB or 900kB, not '{}'",
          text);
  // The small term undoes the rounding of a decimal fraction.
  return static_cast<int64_t>(bytes + 1e-3);
}

// JSON if it is that, and otherwise text. Python's True and False would be text, which is true.
inline Json variable_value(const std::string& text) {
  if (text == "True" || text == "False") return text == "True";
  // This bounds its depth, which the JSON library follows by recursion.
  if (std::ranges::count(text, '[') + std::ranges::count(text, '{') > 10'000)
    throw CLI::ValidationError("--template-var", "it has more than 10000 lists and objects");
  const Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return value.is_discarded() ? Json(text) : value;
}

// One verb's part of the parser. A value is checked as it is read, so a bad one is a usage error.
class Verb {
 public:
  explicit Verb(CLI::App* app) : app_(app) {}

  CLI::Option* option(const std::string& name, const std::string& type, const std::string& help,
                      const std::function<void(const std::string&)>& read) const {
    const auto checked = [=](const std::string& text) {
      try {
        read(text);
      } catch (const Error& error) {
        throw CLI::ValidationError(name, error.what());
      }
    };
    return app_->add_option_function<std::string>(name, checked, help)->type_name(type);
  }

  template <class Target>
  CLI::Option* text(const std::string& name, const std::string& type, Target& target,
                    const std::string& help) const {
    return option(name, type, help, [&](const std::string& text) {
      require(!text.empty(), "it is empty");
      target = text;
    });
  }

  template <class Number, class Target>
  CLI::Option* number(const std::string& name, Target& target, Number low, Number high,
                      const std::string& help) const {
    return option(name, "N", help, [=, &target](const std::string& text) {
      target = parse_number(text, low, high);
    });
  }

  template <class Target>
  CLI::Option* count(const std::string& name, Target& target, int64_t low,
                     const std::string& help) const {
    return number<int64_t>(name, target, low, ptq::kLargestCount, help);
  }

  CLI::Option* choice(
      const std::string& name, const std::vector<std::string>& choices, const std::string& help,
      const std::function<void(const std::string&)>& read = [](auto&) {}) const {
    return option(name, "", help, read)->transform(CLI::IsMember(choices, CLI::ignore_case));
  }

  Verb exactly_one_of(const std::string& title) const {
    return Verb(app_->add_option_group(title)->require_option(1));
  }

  CLI::Option* flag(const std::string& name, bool& target, const std::string& help) const {
    return app_->add_flag(name, target, help);
  }

  void output(std::string& target) const {
    text("-o,--output", "FILE", target, "The .ingot file to write, or a .gguf file for llama.cpp")
        ->required();
  }

  template <class Target>
  void seed(Target& target) const {
    number<uint64_t>("--seed", target, 0, UINT64_MAX, "Seed of all random choices (0)");
  }

  void dtype(std::optional<DType>& target) const {
    choice("--dtype", {"f32", "bf16"}, "Convert a float model's weights (as stored)",
           [&](const std::string& name) { target = dtype_named(name); });
  }

  template <class Name, class Size>
  void scheme(Name& name, Size& group_size, std::string_view usual = "w4a8") const {
    std::string help = format("The preset ({}):", usual);
    for (const std::string_view preset : Scheme::preset_names()) help.append(" ").append(preset);
    option("--scheme", "NAME", help,
           [&](const std::string& text) { name = Scheme::preset(text).name; });
    choice("--group-size", {"32", "64", "128", "256"},
           "int4 weights that share a scale (the preset's)",
           [&](const std::string& size) { group_size = std::stoi(size); });
  }

  CLI::Option* one_of(const std::string& name, std::optional<std::string>& target,
                      const std::vector<std::string>& choices, const std::string& help) const {
    return choice(name, choices, help, [&](const std::string& value) { target = value; });
  }

  template <class Enum, size_t kCount>
  CLI::Option* one_of(const std::string& name, std::optional<Enum>& target,
                      const Names<Enum, kCount>& names, const std::string& help) const {
    std::vector<std::string> choices;
    for (const auto& [value, text] : names) choices.emplace_back(text);
    return choice(name, choices, help,
                  [&, name](const std::string& text) { target = value_in(names, text, name); });
  }

  CLI::Option* several(const std::string& name, const std::string& type,
                       std::vector<std::string>& target, const std::string& help) const {
    return app_->add_option(name, target, help)->type_name(type)->allow_extra_args(false);
  }

  void recipe(ptq::RecipeChoice& recipe) const {
    scheme(recipe.scheme, recipe.group_size,
           "w4a8, or under gptq a mix of its size; w8a8 to `quantize` an encoder");
    text("--recipe", "FILE", recipe.file, "A recipe as protobuf text or JSON; flags override it");
    option("--size", "SIZE", "Mix 2 to 8 bits into a file of at most this size, such as 70MB",
           [&](const std::string& text) { recipe.size = parse_size(text); });
    number<double>("--bits", recipe.bits, 0.01, 32, "The same, for at most this many bits a weight")
        ->excludes("--size");
    one_of("--for", recipe.target, {"gguf"},
           "Keep to what llama.cpp runs (if the output is .gguf)");
  }

  void method(ptq::RecipeChoice& recipe, const std::string& help) const {
    one_of("--method", recipe.method, edition().methods, help);
    one_of("--kv-cache", recipe.kv_cache, {"f16", "int8", "fp8", "f32"},
           "The KV cache's type (f16)");
  }

  void calibration_windows(std::optional<int64_t>& target, const std::string& by_default) const {
    number<int64_t>("--calib-size", target, 1, 1'000'000,
                    format("Windows of 512 tokens to calibrate on ({})", by_default));
  }

  void memory_budget(std::optional<int64_t>& target) const {
    count("--memory-budget", target, 1,
          "Refuse a job that needs more MiB than this (the machine's free memory)");
  }

  // Returns its options, for a verb in which they need another.
  std::vector<CLI::Option*> chat_template(ptq::TemplateChoice& flags,
                                          bool takes_date = false) const {
    const auto read_variables = [&flags](const std::vector<std::string>& settings) {
      for (const std::string& setting : settings) {
        const size_t equals = setting.find('=');
        if (equals == 0 || equals == std::string::npos)
          throw CLI::ValidationError("--template-var", "expected NAME=VALUE");
        flags.variables[setting.substr(0, equals)] = variable_value(setting.substr(equals + 1));
      }
    };
    std::vector options = {
        one_of("--chat-format", flags.format, runtime::ChatFormat::names(),
               "A built-in chat template (the model's own)"),
        app_->add_option_function<std::vector<std::string>>(
                "--template-var", read_variables,
                "A variable of the chat template, such as enable_thinking=false; may be repeated")
            ->type_name("NAME=VALUE")
            ->allow_extra_args(false)};
    if (takes_date) {
      options.push_back(text("--date", "TEXT", flags.date,
                             "The template's date_string, such as '26 Jul 2024' (its own)"));
    }
    return options;
  }

  // The options that say how the file of `data` is read.
  void reading(CLI::Option* data, std::optional<std::string>& column,
               ptq::TemplateChoice& flags) const {
    text("--text-column", "NAME", column,
         "The field of each record that holds its text or its chat")
        ->needs(data);
    for (CLI::Option* option : chat_template(flags)) option->needs(data);
  }

  void machine(CommonFlags& common) const {
    cpu::Options& cpu = common.cpu;
    number<int>("--threads", cpu.threads, 1, ThreadPool::kMaxThreads,
                "Threads (one for each core)");
    option(
        "--isa", "NAME",
        "Kernels: amx, avx512_vnni, avx512, avx_vnni or avx2; on Arm neon_i8mm, neon_dot or neon; "
        "portable or reference (the fastest)",
        [&](const std::string& name) { cpu.isa = cpu::isa_named(name); });
    one_of("--device", common.device, {"cpu", "cuda"}, "Where to compute (cpu)");
  }

  void splits(CommonFlags& common) const {
    number<int>("--pipeline-parallel", common.pipeline_parallel, 1, kMostRanks,
                "Under mpirun: ranks to share out the blocks among (1)");
    number<int>("--tensor-parallel", common.tensor_parallel, 1, kMostRanks,
                "Under mpirun: ranks to cut each matrix among (1)");
  }

 private:
  CLI::App* app_;
};

}  // namespace ingot::cli
