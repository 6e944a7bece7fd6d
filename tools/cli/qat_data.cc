#include "tools/cli/qat_data.h"

#include <algorithm>
#include <iostream>

#include "core/arithmetic.h"
#include "qat/record_batches.h"
#include "tools/cli/data_files.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/progress_bar.h"

namespace ingot::cli {
namespace {

// Enough general text to tell a tenth of a nat of forgetting.
constexpr int64_t kGeneralTokens = 2048;

ptq::Dataset::Options dataset_options(const QatFlags& flags, const runtime::Model& model,
                                      const qat::Run& run, bool keeps_records_whole) {
  const int64_t limit = model.spec().max_positions;
  // A `text` that is to be learned is often a chat that the user has laid out.
  const bool keeps_documents = keeps_records_whole && run.loss() == "ce";
  // The system's temporary folder is often held in memory, and the output's is known to be
  // writable.
  return {.length = run.context(),
          .scratch_folder = std::filesystem::absolute(flags.output).parent_path(),
          .longest_record = keeps_records_whole ? limit : 0,
          .longest_document = keeps_documents ? std::min(kLongRecord, limit) : 0,
          .keeps_records_whole = keeps_records_whole,
          .reading = {run.text_column().empty() ? std::nullopt : std::optional(run.text_column())}};
}

void advise(const QatFlags& flags, const qat::Run& run, const ptq::Dataset::Summary& data) {
  if (data.cut_records > 0) {
    std::cerr << format(
        "{} records are longer than --context {}, so their answers see only part of what comes "
        "before them. Without that flag they stay whole.\n",
        data.cut_records, run.context());
  }
  if (!flags.loss && run.loss() == "kl" && data.has_prompts)
    std::cerr
        << "Distillation only copies the float model. To learn these answers, add --loss ce.\n";
}

ptq::Passages own_text(qat::Teacher& teacher, const qat::Run& run, int64_t tokens,
                       const std::shared_ptr<Communicator>& ranks) {
  if (tokens == 0) return {};
  return ptq::windows_of(
      qat::held_out_teacher_text(
          teacher, {ceil_div(tokens, run.context()), run.context(), run.seed(), ranks},
          ProgressBar("held-out text").callback()),
      run.context());
}

}  // namespace

RunData read_run_data(const QatFlags& flags, const runtime::Model& model,
                      const std::optional<runtime::ModelData>& start, qat::Run& run) {
  const auto read = [&](const std::string& path, const ptq::Dataset::Options& options) {
    ptq::DataEncoding encoding = encoding_for(model, {});
    encoding.chat_format = run.chat_format();
    encoding.variables_json = run.template_variables();
    encoding.time = run.template_time();
    // The output speaks as its start does, which an earlier run may have taught another template.
    if (start && !start->info.chat_template.empty() &&
        start->info.chat_template != model.data().info.chat_template)
      encoding.tokenizer = encoding.tokenizer.with_chat(runtime::chat_settings_of(start->info));
    if (!run.runs_own_template()) {
      runtime::ChatSettings settings = encoding.tokenizer.chat();
      settings.chat_template.clear();
      encoding.tokenizer = encoding.tokenizer.with_chat(std::move(settings));
    }
    return read_dataset(path, encoding, options);
  };
  RunData data;
  if (flags.data) {
    ptq::Dataset::Options options = dataset_options(flags, model, run, run.keeps_records_whole());
    options.held_out_tokens = run.trains_on_all_data() ? 0 : run.eval_tokens();
    advise(flags, run, data.training.emplace(read(*flags.data, options)).summary());
  }
  const uint64_t fingerprint = data.training ? data.training->summary().fingerprint : 0;
  require(!flags.resume || flags.new_data || fingerprint == run.data(),
          "cannot resume: the checkpoint was trained {}",
          run.data() == 0
              ? "without --data"
              : "with other --data, or with this data laid out or read in another way. To "
                "go on all the same, add --new-data");
  run.set_data(fingerprint);
  if (data.training) {
    run.set_data_records(data.training->summary().records);
    run.set_data_tokens(data.training->summary().tokens);
  }
  if (flags.eval_data) {
    ptq::Dataset::Options options = dataset_options(flags, model, run, true);
    options.shortest_text = 2;
    data.test = read(*flags.eval_data, options);
  }
  return data;
}

std::optional<ptq::TaughtChat> taught_chat(const qat::Run& run, const RunData& data) {
  // Distillation teaches no way of speaking.
  if (!data.training || run.loss() != "ce") return std::nullopt;
  const std::optional<ptq::TaughtChat>& chat = data.training->summary().chat;
  // Records that the user laid out are no reason to give up a template that an old run set aside.
  return chat && (run.runs_own_template() || chat->conversations > 0) ? chat : std::nullopt;
}

std::vector<int32_t> chat_opening(const qat::Run& run, const RunData& data,
                                  const runtime::Model& model) {
  const std::optional<ptq::TaughtChat> chat = taught_chat(run, data);
  if (!chat || chat->format_name != "own") return {};
  return runtime::ChatFormat(model.tokenizer().with_chat(chat->settings)).opening();
}

qat::BatchSource batches_of(const qat::Run& run, const RunData& data, qat::Teacher& teacher,
                            const std::shared_ptr<Communicator>& ranks) {
  qat::BatchSource own =
      qat::teacher_batches(teacher, {run.batch(), run.context(), run.seed(), ranks},
                           [](auto...) { stop_if_interrupted(); });
  if (!data.training) return own;
  return qat::mixed_batches(
      qat::packed_batches(*data.training, {run.batch(), run.seed(), ranks, run.epochs()}), own,
      run.own_text());
}

HeldOut held_out_of(const QatFlags& flags, const qat::Run& run, const RunData& data,
                    qat::Teacher& teacher, const std::shared_ptr<Communicator>& ranks) {
  HeldOut held_out;
  if (data.test) {
    held_out = {data.test->as_test_set(), flags.eval_data.value_or("")};
  } else if (data.training) {
    held_out = {data.training->held_out(), flags.data.value_or("")};
  } else {
    held_out = {{own_text(teacher, run, run.eval_tokens(), ranks)}, "the model's own text"};
  }
  if (data.training && run.loss() == "ce" && held_out.test.passages.count > 0)
    held_out.general_text =
        own_text(teacher, run, std::min(kGeneralTokens, run.eval_tokens()), ranks);
  return held_out;
}

}  // namespace ingot::cli
