#include "tools/cli/data_files.h"

#include <iostream>

#include "core/io/text_file.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

void describe(const std::string& path, const ptq::Dataset::Summary& data) {
  std::cerr << format("{} ({}) has ", path, data.file.kind);
  if (data.records > 0)
    std::cerr << format("{} records, {} answer tokens and ", data.records, data.answers);
  std::cerr << format("{} tokens in all", data.tokens);
  if (data.held_out_tokens > 0)
    std::cerr << format(", of which {} are held out", data.held_out_tokens);
  std::cerr << ".\n";
  if (data.chat && data.chat->format_name == "own") {
    std::cerr << "Chats are laid out by the model's own template.\n";
  } else if (data.chat) {
    std::cerr << format("The chat format is {}.\n", data.chat->format_name);
  }
  if (!data.file.unused_fields.empty()) {
    std::cerr << "These fields are not read:";
    for (const std::string& name : data.file.unused_fields)
      std::cerr << format(" '{}'", printable(name));
    std::cerr << ".\n";
  }
  if (data.empty_records > 0)
    std::cerr << format("{} more records have nothing to learn.\n", data.empty_records);
  if (data.split_records > 0) {
    std::cerr << format(
        "The template rewrites earlier turns in {} chats, so their answers have sequences of their "
        "own.\n",
        data.split_records);
  }
}

}  // namespace

ptq::DataEncoding encoding_for(const runtime::Model& model, const TemplateFlags& flags) {
  ptq::DataEncoding encoding = {.tokenizer = model.tokenizer(),
                                .vocabulary = model.spec().vocabulary,
                                .chat_format = flags.format.value_or(""),
                                .variables_json = flags.variables_json()};
  const std::vector<int32_t>& stops = model.data().info.generation.stop_tokens;
  if (!stops.empty() && stops.front() >= 0 && stops.front() < encoding.vocabulary)
    encoding.end_token = stops.front();
  return encoding;
}

ptq::Dataset read_dataset(const std::string& path, const ptq::DataEncoding& encoding,
                          const ptq::Dataset::Options& options) {
  ptq::Dataset data(path, encoding, options, ProgressBar("reading data").callback());
  describe(path, data.summary());
  if (!encoding.chat_format.empty() && !data.summary().chat)
    std::cerr << "--chat-format is for records of chats, so it went unused.\n";
  return data;
}

runtime::ChatFormat chat_format_for(const runtime::Tokenizer& tokenizer,
                                    const TemplateFlags& flags) {
  return runtime::ChatFormat(tokenizer, flags.format.value_or(""), flags.date.value_or(""),
                             flags.variables_json());
}

runtime::ChatPrompt read_chat_prompt(const std::string& path, const runtime::ChatFormat& format,
                                     int64_t most_tokens) {
  const std::string json = read_settings_file(path);
  return with_subject(path,
                      [&] { return format.prompt(ptq::parse_conversation(json), most_tokens); });
}

}  // namespace ingot::cli
