#include "tools/cli/qat_summary.h"

#include <algorithm>
#include <array>

#include "ptq/evaluate.h"
#include "tools/cli/outputs.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/speed.h"

namespace ingot::cli {

Report compare_models(const ComparedModels& models, std::span<const int32_t> held_out,
                      int64_t context, const std::shared_ptr<TrainingBackend>& backend) {
  const runtime::SessionOptions options = {{backend, &backend->forward()}, context};
  const std::array quantized = {ptq::predictor_of(models.rounded, options),
                                ptq::predictor_of(models.trained, options)};
  const ptq::Scores scores =
      ptq::evaluate(quantized, ptq::predictor_of(models.original, options), held_out, context,
                    *backend, ProgressBar("scoring").callback());

  Report report = {.text = format("{:16}{:>10}{:>9}{:>12}{:>17}\n", "", "weights", "KL",
                                  "perplexity", "decode tokens/s")};
  const auto add_row = [&](const char* key, const char* label, const runtime::Model& model,
                           const ptq::Score& score) {
    const int64_t bytes = model.data().byte_size();
    const double kl = score.kl.value_or(0);  // The reference's own is zero.
    const double speed =
        decode_speed(model, options.backend, {std::min<int64_t>(32, model.spec().max_positions)});
    report.json["comparison"][key] = {{"bytes", bytes},
                                      {"kl", kl},
                                      {"perplexity", score.perplexity},
                                      {"decode_tokens_per_s", speed}};
    report.text += format("{:16}{:>10}{:>9.4f}{:>12.2f}{:>17.0f}\n", label, size_text(bytes), kl,
                          score.perplexity, speed);
  };
  add_row("float", "float", models.original, scores.reference.value_or(ptq::Score()));
  add_row("rtn", "plain rounding", models.rounded, scores.models[0]);
  add_row("qat", "QAT", models.trained, scores.models[1]);
  report.json["held_out_tokens"] = held_out.size();
  return report;
}

Report sample_text(const runtime::Model& model, const std::shared_ptr<Backend>& backend) {
  constexpr std::string_view kPrompt = "Once upon a time";
  if (!model.has_tokenizer()) return {Json::object()};
  const std::vector<int32_t> prompt = model.tokenizer().encode(kPrompt);
  if (prompt.empty() || std::ssize(prompt) > model.spec().max_positions) return {Json::object()};
  runtime::Session session(model, {.backend = backend});
  const std::string text = std::string(kPrompt) + session.generate(prompt, {48, Sampling()}).text;
  return {{{"sample", text}}, format("\n{}\n", text)};
}

}  // namespace ingot::cli
