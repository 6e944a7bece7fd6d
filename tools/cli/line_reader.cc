#include "tools/cli/line_reader.h"

#include <histedit.h>
#include <unistd.h>

#include <clocale>
#include <cstdlib>
#include <iostream>

#include "tools/cli/interrupt.h"

namespace ingot::cli {
namespace {

constexpr int kLinesOfHistory = 1000;

const char* prompt(EditLine* /*editor*/) { return "> "; }

std::optional<std::string> plain_line() {
  const InterruptReads interruptible;
  std::string line;
  if (interrupt_mark() || !std::getline(std::cin, line) || interrupt_mark()) return std::nullopt;
  return line;
}

}  // namespace

LineReader::LineReader() {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDERR_FILENO) == 0) return;
  // In any other locale, libedit drops the letters outside ASCII.
  if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) return;
  // Our copy of ncurses would look only where it was built.
  setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:", /*replace=*/0);
  history_.reset(history_init(), history_end);
  editor_.reset(el_init("ingot", stdin, stderr, stderr), el_end);
  if (!history_ || !editor_) throw std::bad_alloc();
  HistEvent event;
  history(history_.get(), &event, H_SETSIZE, kLinesOfHistory);
  el_set(editor_.get(), EL_HIST, history, history_.get());
  el_set(editor_.get(), EL_EDITOR, "emacs");
  el_set(editor_.get(), EL_PROMPT, prompt);
  el_set(editor_.get(), EL_SIGNAL,
         1);  // It then puts the terminal back before passing a signal on.
}

std::optional<std::string> LineReader::edited_line() {
  int count = 0;
  const char* text = interrupt_mark() ? nullptr : el_gets(editor_.get(), &count);
  if (dismiss_ctrl_c()) {
    std::cerr << "\n(Ctrl-D ends the chat.)\n";
    return "";
  }
  if (text == nullptr || interrupt_mark()) {
    std::cerr << "\n";
    return std::nullopt;
  }
  std::string line = text;
  if (line.ends_with('\n')) line.pop_back();
  HistEvent event;
  if (!line.empty()) history(history_.get(), &event, H_ENTER, line.c_str());
  return line;
}

std::optional<std::string> LineReader::next() {
  while (std::optional<std::string> line = editor_ ? edited_line() : plain_line()) {
    if (line->starts_with("\xEF\xBB\xBF")) line->erase(0, 3);
    if (line->ends_with('\r')) line->pop_back();
    if (line->find_first_not_of(" \t") != std::string::npos) return line;
  }
  return std::nullopt;
}

}  // namespace ingot::cli
