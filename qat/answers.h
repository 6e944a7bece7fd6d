#pragma once

// Judges a model by what it writes. A loss is taken with the right answer in front of the model,
// and so can be good while the answers are wrong, or never end.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/cluster/mesh.h"
#include "core/progress.h"
#include "ptq/evaluate.h"
#include "runtime/session.h"

namespace ingot::qat {

struct Answer {
  std::string text;
  std::string target;
  bool has_ended;  // By a stop token, and not at a limit.
  // It has ended, and is its target, apart from white space around it and any reasoning before it.
  bool is_exact;
};

struct Answers {
  std::vector<Answer> all;  // In the order of the questions.

  // Shares, from 0 to 1.
  double exact_match() const;
  double ended() const;
};

struct AnswerOptions {
  runtime::SessionOptions session;
  // For each answer. None takes twice its target's length, and at least 128.
  std::optional<int64_t> max_tokens;
  Progress progress;
  Mesh mesh;  // Its replicas take turns at the questions, and all of its ranks get all the answers.
};

// Gives the model each of TestSet::questions alone, up to its last answer, and lets it write
// greedily.
Answers answer(const runtime::Model& model, const ptq::Passages& questions,
               const AnswerOptions& options);

// The text before that answer.
std::string prompt_of(const ptq::Passage& question, const runtime::Tokenizer& tokenizer);

}  // namespace ingot::qat
