#pragma once

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "core/testing.h"
#include "ptq/data/reader.h"

namespace ingot::runtime {

inline void PrintTo(const Conversation& conversation, std::ostream* out) {
  for (const Message& message : conversation.messages) {
    *out << "\n  " << name_of(message.role) << (message.is_trained ? " [" : " (masked) [")
         << message.content << "] [" << message.reasoning << "] " << message.tool_calls_json << ' '
         << message.other_fields_json;
  }
  *out << "\n  " << conversation.tools_json << conversation.documents_json
       << conversation.variables_json;
}

}  // namespace ingot::runtime

namespace ingot::ptq {

inline void PrintTo(const Document& document, std::ostream* out) {
  *out << '[' << document.text << ']';
}

inline void PrintTo(const Completion& pair, std::ostream* out) {
  *out << '[' << pair.prompt << "] [" << pair.completion << ']';
}

struct Contents {
  std::string text;
  std::vector<Record> records;
  DataFileSummary summary;
};

inline Contents contents_of(const std::filesystem::path& path, const ReadOptions& options = {}) {
  Contents contents;
  contents.summary = read_data(path, options,
                               {[&](std::string_view block) { contents.text += block; },
                                [&](const Record& record) { contents.records.push_back(record); }});
  return contents;
}

// Reads a file of these bytes. Its default name says nothing of its kind.
inline Contents read_bytes(std::string_view bytes, const ReadOptions& options = {},
                           const std::string& name = "data") {
  const std::filesystem::path path = testing::scratch_folder() / name;
  testing::write_file(path, bytes);
  return contents_of(path, options);
}

inline void expect_refusal(std::string_view bytes, const std::string& cause,
                           const ReadOptions& options = {}) {
  EXPECT_THAT([&] { read_bytes(bytes, options); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr(cause)))
      << bytes.substr(0, 400);
}

inline runtime::Conversation exchange_of(const std::string& question, const std::string& answer) {
  return {{{runtime::Role::kUser, question}, {runtime::Role::kAssistant, answer}}};
}

}  // namespace ingot::ptq
