#include "qat/job/data.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/cluster/exchange.h"
#include "ptq/job/data_files.h"
#include "qat/checkpoint.h"
#include "qat/record_batches.h"

namespace ingot::qat {
namespace {

// Enough general text to tell a tenth of a nat of forgetting.
constexpr int64_t kGeneralTokens = 2048;

ptq::Dataset::Options dataset_options(const Request& request, const runtime::Model& model,
                                      const Run& run, bool keeps_records_whole) {
  const int64_t limit = model.spec().max_positions;
  // A `text` that is to be learned is often a chat that the user has laid out.
  const bool keeps_documents = keeps_records_whole && loss_of(run) == Loss::kCrossEntropy;
  // The system's temporary folder is often held in memory, and the output's is known to be
  // writable.
  return {.length = run.context(),
          .scratch_folder = std::filesystem::absolute(request.output).parent_path(),
          .longest_record = keeps_records_whole ? limit : 0,
          .longest_document = keeps_documents ? std::min(ptq::kLongRecord, limit) : 0,
          .keeps_records_whole = keeps_records_whole,
          .reading = {run.text_column().empty() ? std::nullopt : std::optional(run.text_column())}};
}

void advise(const Request& request, const ptq::Job& job, const Run& run,
            const ptq::Dataset::Summary& data) {
  if (data.cut_records > 0) {
    job.note(format(
        "{} records are longer than --context {}, so their answers see only part of what comes "
        "before them. Without that flag they stay whole.",
        data.cut_records, run.context()));
  }
  if (!request.loss && loss_of(run) == Loss::kKl && data.has_prompts)
    job.note("Distillation only copies the float model. To learn these answers, add --loss ce.");
}

ptq::Passages own_text(const ptq::Job& job, Teacher& teacher, const Run& run, int64_t tokens,
                       const std::shared_ptr<Communicator>& ranks) {
  if (tokens == 0) return {};
  return ptq::windows_of(teacher.held_out_text(ceil_div(tokens, run.context()), run.context(),
                                               run.seed(), *ranks, job.progress("held-out text")),
                         run.context());
}

}  // namespace

void take_data(const Request& request, const ptq::Job& job, uint64_t fingerprint, Run& run) {
  require(!request.resume || request.new_data || fingerprint == run.data(),
          "cannot resume: the checkpoint was trained {}",
          run.data() == 0
              ? "without --data"
              : "with other --data, or with this data laid out or read in another way. To "
                "go on all the same, add --new-data");
  require(as_first_rank(*job.machine().ranks, fingerprint) == fingerprint,
          "its --data is not what rank 0 has read");
  run.set_data(fingerprint);
}

RunData read_run_data(const Request& request, const ptq::Job& job, const runtime::Model& model,
                      const std::optional<runtime::ModelData>& start, Run& run) {
  const auto read = [&](const std::string& path, const ptq::Dataset::Options& options) {
    ptq::DataEncoding encoding = ptq::encoding_for(model, {});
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
    return read_dataset(path, encoding, options, job);
  };
  RunData data;
  if (request.data) {
    ptq::Dataset::Options options = dataset_options(request, model, run, run.keeps_records_whole());
    options.held_out_tokens = run.trains_on_all_data() ? 0 : run.eval_tokens();
    advise(request, job, run, data.training.emplace(read(*request.data, options)).summary());
  }
  take_data(request, job, data.training ? data.training->summary().fingerprint : 0, run);
  if (data.training) {
    run.set_data_records(data.training->summary().records);
    run.set_data_tokens(data.training->summary().tokens);
  }
  if (request.eval_data) {
    ptq::Dataset::Options options = dataset_options(request, model, run, true);
    options.shortest_text = 2;
    data.test = read(*request.eval_data, options);
  }
  return data;
}

std::optional<ptq::TaughtChat> taught_chat(const Run& run, const RunData& data) {
  // Distillation teaches no way of speaking.
  if (!data.training || loss_of(run) != Loss::kCrossEntropy) return std::nullopt;
  const std::optional<ptq::TaughtChat>& chat = data.training->summary().chat;
  // Records that the user laid out are no reason to give up a template that an old run set aside.
  return chat && (run.runs_own_template() || chat->conversations > 0) ? chat : std::nullopt;
}

std::vector<int32_t> chat_opening(const Run& run, const RunData& data,
                                  const runtime::Model& model) {
  const std::optional<ptq::TaughtChat> chat = taught_chat(run, data);
  if (!chat || chat->format_name != "own") return {};
  return runtime::ChatFormat(model.tokenizer().with_chat(chat->settings)).opening();
}

BatchSource batches_of(const ptq::Job& job, const Run& run, const RunData& data, Teacher& teacher,
                       const std::shared_ptr<Communicator>& ranks) {
  BatchSource own = teacher_batches(teacher, {run.batch(), run.context(), run.seed(), ranks},
                                    [&job](auto...) { job.stop_if_asked(); });
  if (!data.training) return own;
  return mixed_batches(
      packed_batches(*data.training, {run.batch(), run.seed(), ranks, run.epochs()}), own,
      run.own_text());
}

HeldOut held_out_of(const Request& request, const ptq::Job& job, const Run& run,
                    const RunData& data, Teacher& teacher,
                    const std::shared_ptr<Communicator>& ranks) {
  HeldOut held_out;
  if (data.test) {
    held_out = {data.test->as_test_set(), request.eval_data.value_or("")};
  } else if (data.training) {
    held_out = {data.training->held_out(), request.data.value_or("")};
  } else {
    held_out = {{own_text(job, teacher, run, run.eval_tokens(), ranks)}, "the model's own text"};
  }
  if (data.training && loss_of(run) == Loss::kCrossEntropy && held_out.test.passages.count > 0)
    held_out.general_text =
        own_text(job, teacher, run, std::min(kGeneralTokens, run.eval_tokens()), ranks);
  return held_out;
}

}  // namespace ingot::qat
