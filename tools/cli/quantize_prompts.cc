#include "tools/cli/quantize_prompts.h"

#include <ranges>

#include "runtime/session.h"

namespace ingot::cli {
namespace {

std::vector<std::string> split(const std::optional<std::string>& list) {
  std::vector<std::string> parts;
  if (!list) return parts;
  for (const auto& part : std::views::split(*list, '|'))
    parts.emplace_back(part.begin(), part.end());
  return parts;
}

}  // namespace

std::string continuation(const runtime::Model& model, const std::string& prompt, int64_t max_tokens,
                         const std::shared_ptr<Backend>& backend) {
  return runtime::Session(model, {backend}).generate(prompt, {max_tokens, Sampling()}).text;
}

std::vector<Prompt> parse_prompts(const QuantizeFlags& flags) {
  const std::vector<std::string> references = split(flags.references);
  std::vector<Prompt> prompts;
  for (const std::string& text : split(flags.prompts)) prompts.push_back({text});
  require(references.empty() || references.size() == prompts.size(),
          "there are {} prompts, but {} references", prompts.size(), references.size());
  for (size_t i = 0; i < references.size(); ++i) prompts[i].reference = references[i];
  return prompts;
}

void check_prompts(const std::vector<Prompt>& prompts, const runtime::Model& model) {
  for (size_t i = 0; i < prompts.size(); ++i) {
    with_subject(format("prompt {}", i + 1), [&] {
      model.transformer().check(model.tokenizer().encode_prompt(prompts[i].text), 0,
                                model.spec().max_positions);
    });
  }
}

Report run_prompts(const std::vector<Prompt>& prompts, const runtime::Model& model,
                   int64_t max_tokens, const std::shared_ptr<Backend>& backend) {
  // Keeps the weights on a device from one prompt's session to the next.
  const runtime::Transformer resident =
      model.transformer().on(prompts.empty() ? nullptr : backend->device());
  Report report = {Json::object()};
  std::string differences;
  for (const auto& [prompt, reference] : prompts) {
    const std::string text = continuation(model, prompt, max_tokens, backend);
    report.json["generations"].push_back({{"prompt", prompt}, {"text", text}});
    report.text += format("{}{}\n\n", prompt, text);
    if (reference && *reference != text && *reference != prompt + text) {
      differences += format("\nafter \"{}\" came \"{}\", not \"{}\"", prompt, text, *reference);
    }
  }
  require(differences.empty(),
          "the model's text differs from the references, so no file was written:{}", differences);
  return report;
}

}  // namespace ingot::cli
