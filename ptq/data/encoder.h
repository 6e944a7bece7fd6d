#pragma once

// From text and records to tokens, laid out as they will be served.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ptq/data/reader.h"
#include "runtime/text/chat_format.h"
#include "runtime/text/tokenizer.h"

namespace ingot::ptq {

// What the model's tokens are like.
struct DataEncoding {
  runtime::Tokenizer tokenizer;      // The model's, which carries its chat template.
  int64_t vocabulary;                // The model's, which may be smaller than the tokenizer's.
  std::optional<int32_t> end_token;  // Follows each `text` and each `completion` that has no end.
  // One of ChatFormat::names(). Empty takes the model's own template; if it has none, the built-in
  // one that the tokenizer fits, or else "plain".
  std::string chat_format;
  std::string variables_json;  // An object of the template's variables, or empty.
  // What the template's clock shows, as from local_time(). None takes the present.
  std::optional<int64_t> time;
};

// Tokenizes a text of any size, a part at a time, and gives the ids of the whole.
class TextEncoder {
 public:
  using Visit = std::function<void(std::span<const int32_t> ids)>;

  // The encoding outlives it. A failure names the line of the file `name`.
  TextEncoder(const DataEncoding& encoding, std::string name, Visit visit);

  // A block may end inside a character.
  void add(std::string_view block);
  void finish();

 private:
  std::vector<int32_t> encode(std::string_view text);
  void encode_part(std::string_view part);

  const DataEncoding& encoding_;
  std::string name_;
  Visit visit_;
  std::string pending_;
  std::optional<int32_t> previous_;
  int64_t line_ = 1;  // The one that pending_ starts in.
  bool is_blank_ = true;
};

// How a model that has learned some records is to be spoken to.
struct TaughtChat {
  std::string format_name;         // "own", or one of ChatFormat::names().
  runtime::ChatSettings settings;  // With the very template that laid them out, and its end token.
  std::optional<std::string> system;  // The system message, if all conversations have the same one.
  int64_t conversations = 0;          // 0 if the user laid out all the chats.
};

class RecordEncoder {
 public:
  // The encoding outlives it.
  explicit RecordEncoder(const DataEncoding& encoding);

  // The sequences to learn from, which are none if the record has nothing to learn. The first token
  // of each, which nothing predicts, is never an answer; in a Document, all others are.
  std::vector<runtime::ChatTokens> encode(const Record& record);

  // None unless a record so far was a chat, or was laid out as one by the user.
  std::optional<TaughtChat> taught_chat() const;

 private:
  const runtime::ChatFormat& chat_format();
  bool ends_text(int32_t token);
  runtime::ChatTokens framed(const std::vector<int32_t>& prompt, std::vector<int32_t> answer);
  std::vector<runtime::ChatTokens> encode(const runtime::Conversation& conversation);

  const DataEncoding& encoding_;
  // Made at the first need, since data without chats needs no template.
  std::optional<runtime::ChatFormat> chat_format_;
  bool has_tried_format_ = false;
  TaughtChat taught_;
  bool is_chat_taught_ = false;
  std::string common_variables_;  // Those that all the conversations so far set alike.
};

}  // namespace ingot::ptq
