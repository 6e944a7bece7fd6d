#include "ptq/job/prompts.h"

#include "runtime/session.h"

namespace ingot::ptq {

std::string continuation(const runtime::Model& model, const std::string& prompt, int64_t max_tokens,
                         const std::shared_ptr<Backend>& backend) {
  return runtime::Session(model, {backend}).generate(prompt, {max_tokens, Sampling()}).text;
}

void check_prompts(const std::vector<Prompt>& prompts, const runtime::Model& model) {
  for (size_t i = 0; i < prompts.size(); ++i) {
    with_subject(format("prompt {}", i + 1), [&] {
      model.transformer().check(model.tokenizer().encode_prompt(prompts[i].text), 0,
                                model.spec().max_positions);
    });
  }
}

std::vector<std::string> run_prompts(const std::vector<Prompt>& prompts,
                                     const runtime::Model& model, int64_t max_tokens,
                                     const std::shared_ptr<Backend>& backend) {
  // Keeps the weights on a device from one prompt's session to the next.
  const runtime::Transformer resident =
      model.transformer().on(prompts.empty() ? nullptr : backend->device());
  std::vector<std::string> texts;
  std::string differences;
  for (const auto& [prompt, reference] : prompts) {
    const std::string& text = texts.emplace_back(continuation(model, prompt, max_tokens, backend));
    if (reference && *reference != text && *reference != prompt + text) {
      differences += format("\nafter \"{}\" came \"{}\", not \"{}\"", prompt, text, *reference);
    }
  }
  require(differences.empty(),
          "the model's text differs from the references, so no file was written:{}", differences);
  return texts;
}

}  // namespace ingot::ptq
