#include "core/io/json_records.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/io/limits.h"

namespace ingot {
namespace {

// Cuts a file's text into records. Between them, commas count as white space, and so do the
// byte-order marks of files that were joined.
class Splitter {
 public:
  Splitter(std::string_view name, bool lists_are_records,
           const std::function<void(RecordJson&)>& visit)
      : name_(name), lists_are_records_(lists_are_records), visit_(visit) {}

  void take(std::string_view block) {
    naming_place([&] {
      while (!block.empty()) block.remove_prefix(in_record_ ? extend(block) : skip(block));
    });
  }

  JsonContainer finish() {
    naming_place([&] {
      if (in_record_) end_record();
      if (in_array_) fail(ErrorCode::kCorrupt, "the file is cut short: its array has no ']'");
    });
    return container_;
  }

 private:
  void naming_place(const std::function<void()>& body) const {
    try {
      body();
    } catch (const Error& error) {
      const bool shares_line = in_record_ && line_ == previous_line_;
      fail(error.code(), "{}, line {}{}: {}", name_, line_,
           shares_line ? format(", record {}", records_ + 1) : "", error.what());
    }
  }

  size_t skip(std::string_view block) {
    const char letter = block[0];
    if (letter == '{' || (letter == '[' && (in_array_ || lists_are_records_))) {
      in_record_ = true;
      return 0;
    }
    if (letter == '\n') {
      ++line_;
    } else if (letter == (in_array_ ? ']' : '[')) {
      in_array_ = !in_array_;
      container_ = JsonContainer::kArray;
    } else if (block.starts_with("\xEF\xBB\xBF")) {
      return 3;
    } else if (std::string_view(" \t\r,").find(letter) == std::string_view::npos) {
      fail(ErrorCode::kCorrupt, "expected a JSON object, found `{:.40}`",
           block.substr(0, block.find_first_of("\r\n")));
    }
    return 1;
  }

  size_t extend(std::string_view block) {
    const size_t count = scanner_.scan(block);
    scanner_.check_limits();
    record_.append(block, 0, count);
    if (scanner_.has_ended()) end_record();
    return count;
  }

  void end_record() {
    RecordJson record = scanner_.parse(record_);
    visit_(record);
    previous_line_ = line_;
    line_ += std::ranges::count(record_, '\n');
    if (line_ > previous_line_) container_ = std::max(container_, JsonContainer::kObjects);
    ++records_;
    record_.clear();
    scanner_ = {};
    in_record_ = false;
  }

  std::string_view name_;
  bool lists_are_records_;
  const std::function<void(RecordJson&)>& visit_;
  JsonContainer container_ = JsonContainer::kLines;
  bool in_array_ = false;
  bool in_record_ = false;
  JsonScanner scanner_;
  std::string record_;
  int64_t records_ = 0;
  int64_t line_ = 1;           // Within a record, the one on which it began.
  int64_t previous_line_ = 0;  // The one on which the record before began.
};

}  // namespace

JsonContainer for_each_json_record(TextStream& text, bool lists_are_records,
                                   const std::function<void(RecordJson& record)>& visit) {
  Splitter splitter(text.name(), lists_are_records, visit);
  for (std::string_view block; !(block = text.read()).empty();) splitter.take(block);
  return splitter.finish();
}

}  // namespace ingot
