#include "tools/cli/qat_data.h"

#include <iostream>

#include "tools/cli/progress_bar.h"

namespace ingot::cli {
namespace {

qat::Dataset read_dataset(const std::string& path, const std::string& output,
                          const runtime::Model& model, const qat::Run& run) {
  qat::DataEncoding encoding = {model.tokenizer(), model.spec().vocabulary, {}, run.chat_format()};
  const std::vector<int32_t>& stops = model.data().info.generation.stop_tokens;
  if (!stops.empty() && stops.front() >= 0 && stops.front() < encoding.vocabulary)
    encoding.end_token = stops.front();
  // The system's temporary folder is often held in memory, and the output's is known to be
  // writable.
  const std::filesystem::path scratch = std::filesystem::absolute(output).parent_path();
  return {path,
          encoding,
          {run.context(), run.eval_tokens(), scratch},
          ProgressBar("reading data").callback()};
}

void describe(const std::string& path, const qat::Dataset::Summary& data, int64_t context) {
  std::cerr << path << " has ";
  if (data.records > 0)
    std::cerr << format("{} records, {} answer tokens and ", data.records, data.answers);
  std::cerr << format("{} tokens in all, of which {} are held out.\n", data.tokens,
                      data.held_out_tokens);
  if (!data.chat_format.empty()) std::cerr << "The chat format is " << data.chat_format << ".\n";
  if (data.cut_records > 0) {
    std::cerr << format(
        "{} records are longer than --context {}, so their answers see only part of what comes "
        "before them. A larger --context keeps them whole.\n",
        data.cut_records, context);
  }
}

}  // namespace

std::optional<qat::Dataset> read_training_data(const QatFlags& flags, const runtime::Model& model,
                                               qat::Run& run) {
  std::optional<qat::Dataset> data;
  if (flags.data) {
    data = read_dataset(*flags.data, flags.output, model, run);
    const qat::Dataset::Summary& summary = data->summary();
    describe(*flags.data, summary, run.context());
    if (!flags.loss && run.loss() == "kl" && summary.has_prompts)
      std::cerr
          << "Distillation only copies the float model. To learn these answers, add --loss ce.\n";
    if (flags.chat_format && summary.chat_format.empty())
      std::cerr << "--chat-format is for records with 'messages', so it went unused.\n";
  }
  const uint64_t fingerprint = data ? data->summary().fingerprint : 0;
  require(!flags.resume || fingerprint == run.data(),
          "cannot resume: the checkpoint was trained {}",
          run.data() == 0 ? "without --data" : "with other --data, or another --chat-format");
  run.set_data(fingerprint);
  return data;
}

}  // namespace ingot::cli
