#pragma once

// All of Ingot's use of xgrammar.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/constraint.h"
#include "runtime/text/tokenizer.h"

namespace ingot::runtime {

struct GrammarSource {
  // Whole grammars in EBNF, whose texts follow each other. There is at least one.
  std::vector<std::string> parts;
  // The special tokens that this text spells may be written. No other may.
  std::string markers;

  bool operator==(const GrammarSource&) const = default;
};

// Thread-safe.
class GrammarCompiler {
 public:
  GrammarCompiler(const Tokenizer& tokenizer, int64_t logits);
  ~GrammarCompiler();

  // Anything that xgrammar would only warn of, and then ignore, is an error. What each state of the
  // grammar allows is worked out when a text first comes to it.
  std::shared_ptr<const Constraint> compile(const GrammarSource& source) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// Regular expressions for the numbers within bounds. The second has up to six decimals.
std::string regex_of_integers(int64_t first, int64_t last);
std::string regex_of_numbers(double first, bool lacks_first, double last, bool lacks_last);

}  // namespace ingot::runtime
