#include "runtime/interchange/export/export.h"

#include "core/stopwatch.h"
#include "ptq/job/inputs.h"
#include "ptq/job/outputs.h"
#include "qat/job/open_model.h"
#include "tools/cli/commands.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

exporting::Exported write(const runtime::ModelData& model, bool as_gguf, const ExportFlags& flags,
                          const ptq::Job& job) {
  const auto remove_the_temporary = job.defer_exit();
  const Progress progress = job.progress("writing");
  if (as_gguf) return exporting::write_gguf(flags.output, model, progress);
  return exporting::write_compressed_tensors(
      flags.output, model, progress,
      flags.target == "transformers" ? exporting::Target::kTransformers : exporting::Target::kVllm);
}

std::string format_of(const ExportFlags& flags) {
  if (flags.format) return *flags.format;
  if (ptq::names_gguf(flags.output)) return "gguf";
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
  const ptq::Job& job = *common.job;
  const fs::path input = ptq::locate_model(common.model, job);
  if (as_gguf) ptq::check_output(job, output, {input.string()});
  std::error_code ignored;  // What does not exist cannot be replaced.
  require(!fs::equivalent(input, output, ignored), "writing {} would replace the input", output);
  ptq::verify_download(input, job);
  const runtime::Model model = qat::open_model(input, job);
  if (model.adapter() != nullptr)
    fail(ErrorCode::kUnsupported,
         "{} trained an adapter, which only Ingot runs; `convert` writes it", common.model);
  const exporting::Exported exported = write(model.data(), as_gguf, flags, job);

  Report report = {{{"format", format_name}, {"notes", exported.notes}}};
  for (const std::string& note : exported.notes) report.text += note + "\n";
  append(report, written_report(output, exported.bytes, watch.seconds()));
  return report;
}

}  // namespace ingot::cli
