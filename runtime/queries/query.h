#pragma once

// One request as a product makes it, and its answer. The command, the C API, the server and the
// Python package all go through these.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/constraints/guide.h"
#include "runtime/generation.h"
#include "runtime/model.h"
#include "runtime/queries/answer_reader.h"

namespace ingot::runtime {

struct Query {
  // A text's control tokens count as such. A conversation is laid out for the assistant's answer.
  std::variant<std::vector<int32_t>, std::string, Conversation> prompt;
  GenerateOptions options;
  AnswerFormat format;
  ToolChoice tools;
  bool scores_prompt = false;  // Every token of it but the first.
  // For a conversation: the last three arguments of ChatFormat's constructor.
  std::string chat_format;
  std::string date;
  std::string variables_json;
};

struct Answer {
  AnswerText text;
  std::vector<ToolCall> tool_calls;
  // A limit ended it, or a stop string did within a format or a call. It need not fit its format
  // then, and has no calls.
  bool is_cut_short = false;
  Generation generation;  // Its text is all that was written, with any tags.
  int64_t prompt_tokens = 0;
  int64_t reused_tokens = 0;  // Those of the prompt that an earlier query had read.
};

// A query that has been checked, with its prompt in tokens and its constraint compiled.
class PreparedQuery {
 public:
  // `context` is that of the session that will run it. `guide` is of the model's vocabulary, and
  // may be null if that has no tokenizer. Any thread may prepare one.
  PreparedQuery(Model model, Query query, const Guide* guide, int64_t context);

  const Model& model() const { return model_; }
  const std::vector<int32_t>& prompt() const { return prompt_; }
  const GenerateOptions& options() const { return options_; }

  // Takes the next piece of the generation's text, and gives what that adds to the answer.
  AnswerText read(std::string_view piece);
  // Once all have been read. `rest` gets what read() had held back.
  Answer finish(Generation generation, AnswerText& rest);

 private:
  Model model_;
  std::vector<int32_t> prompt_;
  GenerateOptions options_;
  bool needs_its_own_end_ = false;
  AnswerReader reader_;
  AnswerText text_;
};

// make_guide() for a model, or null if it has no tokenizer.
std::shared_ptr<const Guide> guide_for(const Model& model);

}  // namespace ingot::runtime
