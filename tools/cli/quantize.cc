#include <ranges>

#include "ptq/job/run.h"
#include "tools/cli/commands.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

std::vector<std::string> split(const std::optional<std::string>& list) {
  std::vector<std::string> parts;
  if (!list) return parts;
  for (const auto& part : std::views::split(*list, '|'))
    parts.emplace_back(part.begin(), part.end());
  return parts;
}

std::vector<ptq::Prompt> parse_prompts(const QuantizeFlags& flags) {
  const std::vector<std::string> references = split(flags.references);
  std::vector<ptq::Prompt> prompts;
  for (const std::string& text : split(flags.prompts)) prompts.push_back({text});
  require(references.empty() || references.size() == prompts.size(),
          "there are {} prompts, but {} references", prompts.size(), references.size());
  for (size_t i = 0; i < references.size(); ++i) prompts[i].reference = references[i];
  return prompts;
}

}  // namespace

Report run_quantize(const CommonFlags& common, const QuantizeFlags& flags) {
  ptq::Request request = flags.request;
  request.model = common.model;
  request.prompts = parse_prompts(flags);
  const ptq::Result result = ptq::run(request, *common.job);
  if (!result.model) return {};
  Report report = {.json = {{"scheme", result.scheme},
                            {"method", result.method},
                            {"calibration_windows", result.calibration_windows},
                            {"estimated_memory_bytes", result.estimated_memory_bytes}},
                   .failure = result.failure};
  for (size_t i = 0; const std::string& text : result.continuations) {
    const std::string& prompt = request.prompts[i++].text;
    report.json["generations"].push_back({{"prompt", prompt}, {"text", text}});
    report.text += format("{}{}\n\n", prompt, text);
  }
  append(report, written_report(request.output, result.bytes, result.seconds));
  append(report, gpu_memory_report(*common.job));
  return report;
}

}  // namespace ingot::cli
