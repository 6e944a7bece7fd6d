#include "ptq/job/data_files.h"

namespace ingot::ptq {
namespace {

void describe(const std::string& path, const Dataset::Summary& data, const Job& job) {
  std::string size = format("{} tokens in all", data.tokens);
  if (data.records > 0)
    size = format("{} records, {} answer tokens and {}", data.records, data.answers, size);
  if (data.held_out_tokens > 0) size += format(", of which {} are held out", data.held_out_tokens);
  job.note(format("{} ({}) has {}.", path, data.file.kind, size));
  if (data.chat) {
    job.note(data.chat->format_name == "own"
                 ? "Chats are laid out by the model's own template."
                 : format("The chat format is {}.", data.chat->format_name));
  }
  note_unused_fields(data.file, job);
  if (data.empty_records > 0)
    job.note(format("{} more records have nothing to learn.", data.empty_records));
  if (data.split_records > 0) {
    job.note(
        format("The template rewrites earlier turns in {} chats, so their answers have sequences "
               "of their own.",
               data.split_records));
  }
}

}  // namespace

void note_unused_fields(const DataFileSummary& file, const Job& job) {
  std::string unused;
  for (const std::string& name : file.unused_fields) unused += format(" '{}'", name);
  if (!unused.empty()) job.note(format("These fields are not read:{}.", unused));
}

DataEncoding encoding_for(const runtime::Model& model, const TemplateChoice& chat) {
  DataEncoding encoding = {.tokenizer = model.tokenizer(),
                           .vocabulary = model.spec().vocabulary,
                           .chat_format = chat.format.value_or(""),
                           .variables_json = chat.variables_json()};
  const std::vector<int32_t>& stops = model.data().info.generation.stop_tokens;
  if (!stops.empty() && stops.front() >= 0 && stops.front() < encoding.vocabulary)
    encoding.end_token = stops.front();
  return encoding;
}

Dataset read_dataset(const std::string& path, const DataEncoding& encoding,
                     const Dataset::Options& options, const Job& job) {
  Dataset data(path, encoding, options, job.progress("reading data"));
  describe(path, data.summary(), job);
  if (!encoding.chat_format.empty() && !data.summary().chat)
    job.note("--chat-format is for records of chats, so it went unused.");
  return data;
}

}  // namespace ingot::ptq
