#pragma once

#include <memory>
#include <optional>
#include <string>

struct editline;
struct history;

namespace ingot::cli {

// Reads a user's lines from standard input: on a terminal with a prompt, editing and a history,
// which lasts only as long as the process. Interrupts must be deferred while it reads.
class LineReader {
 public:
  LineReader();

  bool is_interactive() const { return editor_ != nullptr; }
  // The next line that is not blank, without its end. None at the end of the input, and after an
  // interrupt; but on a terminal, Ctrl-C only discards the line.
  std::optional<std::string> next();

 private:
  std::optional<std::string> edited_line();

  std::shared_ptr<struct history> history_;
  std::shared_ptr<editline> editor_;
};

}  // namespace ingot::cli
