#pragma once

// From a user's file to plain text, or to records in one form. docs/data_files.md lists the kinds
// of file and the layouts of a record.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/progress.h"
#include "runtime/text/conversation.h"

namespace ingot::ptq {

// A text of which all is learned. It is never empty.
struct Document {
  std::string text;

  bool operator==(const Document&) const = default;
};

// Two strings that no template lays out.
struct Completion {
  std::string prompt;
  std::string completion;

  bool operator==(const Completion&) const = default;
};

// A conversation has at least one message, but perhaps none that is the assistant's and trained.
using Record = std::variant<Document, Completion, runtime::Conversation>;

// A file goes to one of the two, never to both.
struct DataVisitor {
  // Takes a plain text in consecutive blocks of UTF-8.
  std::function<void(std::string_view block)> text;
  // An Error from here gets the file and the line, or the row, in front.
  std::function<void(const Record&)> record;
};

struct ReadOptions {
  // The field that is the Document. If it holds a list of messages, it is the conversation.
  std::optional<std::string> text_column;
};

struct DataFileSummary {
  std::string kind;  // For people, such as "JSONL", "gzipped CSV" or "plain text".
  // The first 16 fields that some record has a value for, and that were ignored.
  std::vector<std::string> unused_fields;
};

// The content tells the file's kind. It is read once, and only a record at a time is held, so it
// may be a pipe. A file with no record, or with only white space, is an error. Progress is in bytes
// of the file, and its total is 0 for a pipe.
DataFileSummary read_data(const std::filesystem::path& path, const ReadOptions& options,
                          const DataVisitor& visitor, const Progress& progress = {});

// One object in any layout of a conversation, or a list of messages. It needs no assistant turn,
// and a `prompt` that is a string is the user's turn.
runtime::Conversation parse_conversation(std::string_view json);

}  // namespace ingot::ptq
