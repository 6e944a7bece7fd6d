#include <iostream>

#include "qat/checkpoint.h"
#include "qat/prepare.h"
#include "runtime/interchange/import/import.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/machine.h"
#include "tools/cli/outputs.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

runtime::ModelData own_model(const fs::path& path, const ConvertFlags& flags, ThreadPool& threads) {
  require(!flags.scheme && !flags.config && !flags.spinquant,
          "{} records its own scheme and configuration, so it takes neither flag", path.string());
  runtime::ModelData model = load_model(path, threads).data();
  if (flags.tokenizer) importing::adopt_tokenizer(*flags.tokenizer, model.info);
  return model;
}

runtime::ModelData imported_model(const fs::path& path, const ConvertFlags& flags,
                                  ThreadPool& threads) {
  importing::Imported imported = importing::read_checkpoint(
      path, threads,
      {flags.config, flags.tokenizer, flags.group_size, flags.quantized_head,
       [](const std::string& id) { return locate_model(id); }, flags.float_head,
       flags.spinquant ? std::optional(flags.spinquant == "yes") : std::nullopt},
      ProgressBar("reading").callback());
  record_download(path, imported.model.info);
  for (const std::string& note : imported.notes) std::cerr << note << "\n";
  if (!imported.model.is_quantized()) {
    std::cerr << "Its weights are float, and stay so. If they come from 8da4w QAT, add --scheme "
                 "8da4w-qat and --group-size.\n";
  }
  return std::move(imported.model);
}

}  // namespace

Report run_convert(const CommonFlags& common, const ConvertFlags& flags) {
  const Stopwatch watch;
  const fs::path path = locate_model(common.model);
  check_output(flags.output, {path, flags.config, flags.tokenizer});
  const std::shared_ptr<Backend> backend = make_backend(common);
  const bool is_own = qat::is_checkpoint(path) || !importing::is_importable(path);
  // What cannot be run is not written.
  const runtime::Model model(is_own ? own_model(path, flags, backend->threads())
                                    : imported_model(path, flags, backend->threads()));
  if (!model.has_tokenizer()) {
    std::cerr << "There is no tokenizer.json, so the model works on token ids. --tokenizer "
                 "supplies one.\n";
  }
  Report report = written_report(flags.output, save_model(model.data(), flags.output), watch);
  report.json["quantized_share"] = model.data().quantized_share();
  return report;
}

}  // namespace ingot::cli
