#pragma once

// The part of Jinja that chat templates use, as transformers runs it: in the immutable sandbox,
// with trim_blocks, lstrip_blocks, break and continue, and its own tojson, raise_exception and
// strftime_now. A generation block only renders its body.

#include <ctime>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/text/jinja/text.h"
#include "runtime/text/jinja/value.h"

namespace ingot::runtime::jinja {

struct Tree;

// It is immutable and thread-safe, and copies share the parsed tree. The source is untrusted: see
// budget.h for its limits. An Error names the line, and has one of these codes:
//
//   kCorrupt          The syntax is wrong.
//   kUnsupported      It passes a limit, or runs a tag, filter, test or method that Ingot lacks.
//   kInvalidArgument  It calls raise_exception, or does what Python would refuse.
class Template {
 public:
  explicit Template(std::string_view source);

  // `variables` is a dict. strftime_now shows `now`.
  Text render(const Value& variables, const std::tm& now) const;

  // Whether the source may read a variable or a function of this name from outside. A name that it
  // always sets first, or has only as a loop's variable or a macro's parameter, does not count.
  bool mentions(std::string_view name) const;

 private:
  std::shared_ptr<const Tree> tree_;
};

// Those that may follow a percent sign, and perhaps a flag, in a pattern of strftime_now.
inline constexpr std::string_view kTimeLetters = "aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyYfzZ";

// What strftime_now gives: names are English, whatever the locale. It reads tm_wday and tm_yday.
std::string format_time(std::string_view pattern, const std::tm& time);

}  // namespace ingot::runtime::jinja
