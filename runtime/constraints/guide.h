#pragma once

// From what a caller demands of an answer to the Constraint that holds it to that. This header is
// all that the rest of Ingot sees of this folder, and libingot_lean links absent.cc in its place.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/constraint.h"
#include "runtime/text/chat_format.h"

namespace ingot::runtime {

// At most one is set. docs/structured_answers.md gives the syntax and the limits of each.
struct AnswerFormat {
  std::optional<std::string> schema;   // A JSON Schema.
  std::optional<std::string> regex;    // It must match the whole answer.
  std::optional<std::string> grammar;  // GBNF, which starts at the rule `root`.
  std::optional<std::vector<std::string>> choices;

  bool is_free() const { return !schema && !regex && !grammar && !choices; }
};

struct ToolChoice {
  enum class Kind : uint8_t {
    kAuto,
    kNone,  // The prompt lists the tools, and the answer is only text.
    kRequired,
  };

  // From "auto", "none", "required", or the name of the tool that must be called.
  static ToolChoice named(std::string_view name) {
    if (name == "auto" || name == "none") return {name == "auto" ? Kind::kAuto : Kind::kNone};
    return {Kind::kRequired, name == "required" ? "" : std::string(name)};
  }

  Kind kind = Kind::kAuto;
  std::string name;  // Unless it is empty, the only tool that may be called, and only once.
  bool allows_several = true;
};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments_json;  // An object.

  bool operator==(const ToolCall&) const = default;
};

// Reads calls as one chat template lays them out. Immutable.
class CallReader {
 public:
  virtual ~CallReader() = default;

  // The calls start where one of these does, and go on to the end of the answer.
  virtual const std::vector<std::string>& openings() const = 0;
  // From such a start on. None if the text is cut short. The calls have no ids.
  virtual std::optional<std::vector<ToolCall>> read(std::string_view text) const = 0;
};

struct Demands {
  AnswerFormat format;  // Of the content, which any reasoning precedes.
  Reasoning reasoning;
  // If the answer may call tools: the conversation that lists them, and how it is laid out.
  const Conversation* conversation = nullptr;
  const ChatFormat* chat = nullptr;
  ToolChoice tools;
};

struct Guidance {
  std::shared_ptr<const Constraint> constraint;  // Null if the answer is free.
  std::shared_ptr<const CallReader> calls;       // Null if it can have none.
};

// For one vocabulary, which it indexes when it is first needed. It keeps the latest constraints, so
// asking again is quick. Thread-safe.
class Guide {
 public:
  virtual ~Guide() = default;

  // What cannot be enforced fails with kUnsupported, and is named.
  virtual Guidance guide(const Demands& demands) const = 0;
};

// `logits` is how many the model has.
std::shared_ptr<const Guide> make_guide(Tokenizer tokenizer, int64_t logits);

}  // namespace ingot::runtime
