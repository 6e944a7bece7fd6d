#include "runtime/interchange/export/export.h"

#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/machine.h"
#include "tools/cli/outputs.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

exporting::Exported write(const runtime::ModelData& model, bool as_gguf, const ExportFlags& flags) {
  const DeferInterrupts remove_the_temporary;
  ProgressBar bar("writing");
  if (as_gguf) return exporting::write_gguf(flags.output, model, bar.callback());
  return exporting::write_compressed_tensors(
      flags.output, model, bar.callback(),
      flags.target == "transformers" ? exporting::Target::kTransformers : exporting::Target::kVllm);
}

std::string format_of(const ExportFlags& flags) {
  if (flags.format) return *flags.format;
  if (names_gguf(flags.output)) return "gguf";
  // A folder's name may have a dot too, as in SmolLM2-1.7B.
  const std::string extension = fs::path(flags.output).extension();
  const bool names_file =
      extension.size() > 1 && extension.find_first_of("0123456789-_") == std::string::npos;
  require(!names_file,
          "{} names neither a .gguf file nor a folder; give --format, or for an .ingot file use "
          "`convert`",
          flags.output);
  return "compressed-tensors";
}

}  // namespace

Report run_export(const CommonFlags& common, const ExportFlags& flags) {
  const Stopwatch watch;
  const std::string& output = flags.output;
  const std::string format_name = format_of(flags);
  const bool as_gguf = format_name == "gguf";
  require(!as_gguf || !flags.target, "--target is for compressed-tensors");
  const fs::path input = locate_model(common.model);
  if (as_gguf) check_output(output, {input.string()});
  std::error_code ignored;  // What does not exist cannot be replaced.
  require(!fs::equivalent(input, output, ignored), "writing {} would replace the input", output);
  const std::shared_ptr<Backend> backend = make_backend(common);
  const runtime::Model model = load_model(input, backend->threads());
  const exporting::Exported exported = write(model.data(), as_gguf, flags);

  Report report = {{{"format", format_name}, {"notes", exported.notes}}};
  for (const std::string& note : exported.notes) report.text += note + "\n";
  append(report, written_report(output, exported.bytes, watch));
  return report;
}

}  // namespace ingot::cli
