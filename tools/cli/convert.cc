#include <iostream>

#include "core/stopwatch.h"
#include "ptq/job/inputs.h"
#include "ptq/job/outputs.h"
#include "qat/checkpoint.h"
#include "qat/job/open_model.h"
#include "runtime/encoder.h"
#include "runtime/interchange/import/import.h"
#include "tools/cli/commands.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

namespace fs = std::filesystem;

runtime::Model own_model(const fs::path& path, const ConvertFlags& flags, const ptq::Job& job) {
  require(!flags.scheme && !flags.config && !flags.spinquant,
          "{} records its own scheme and configuration, so it takes neither flag", path.string());
  if (flags.adapter_for) return qat::with_adapter(qat::open_model(*flags.adapter_for, job), path);
  runtime::Model model = qat::open_model(path, job);
  if (!flags.tokenizer) return model;
  require(model.adapter() == nullptr,
          "an adapter has its base's tokenizer, so it takes no --tokenizer");
  runtime::ModelData data = model.data();
  importing::adopt_tokenizer(*flags.tokenizer, data.info);
  return runtime::Model(data);
}

runtime::ModelData imported_model(const fs::path& path, const ConvertFlags& flags,
                                  const ptq::Job& job) {
  const std::shared_ptr<Backend> backend = job.make_backend();
  importing::Imported imported = importing::read_checkpoint(
      path, backend->threads(),
      {flags.config, flags.tokenizer, flags.group_size, flags.quantized_head,
       [&](const std::string& id) { return ptq::fetch_model(id, job); }, flags.float_head,
       flags.spinquant ? std::optional(flags.spinquant == "yes") : std::nullopt},
      job.progress("reading"));
  ptq::record_download(path, imported.model.info);
  for (const std::string& note : imported.notes) job.note(note);
  if (!imported.model.is_quantized()) {
    std::cerr << "Its weights are float, and stay so. If they come from 8da4w QAT, add --scheme "
                 "8da4w-qat and --group-size. `quantize` keeps the codes of Q4_0 QAT.\n";
  }
  return std::move(imported.model);
}

}  // namespace

Report run_convert(const CommonFlags& common, const ConvertFlags& flags) {
  const Stopwatch watch;
  const ptq::Job& job = *common.job;
  const fs::path path = ptq::locate_model(common.model, job);
  ptq::check_output(job, flags.output, {path, flags.config, flags.tokenizer, flags.adapter_for});
  ptq::verify_download(path, job);
  const bool is_own =
      flags.adapter_for || qat::is_checkpoint(path) || !importing::is_importable(path);
  // What cannot be run is not written.
  const runtime::Model model =
      is_own ? own_model(path, flags, job) : runtime::Model(imported_model(path, flags, job));
  if (model.spec().encoder) runtime::runnable_encoder_of(model);
  if (!model.has_tokenizer()) {
    std::cerr << "There is no tokenizer.json, so the model works on token ids. --tokenizer "
                 "supplies one.\n";
  }
  const int64_t bytes = ptq::save_model(job, model, flags.output);
  Report report = written_report(flags.output, bytes, watch.seconds());
  report.json["quantized_share"] = model.data().quantized_share();
  return report;
}

}  // namespace ingot::cli
