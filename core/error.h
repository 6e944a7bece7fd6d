#pragma once

#include <format>
#include <stdexcept>
#include <string>
#include <string_view>

namespace ingot {

enum class ErrorCode {
  kInvalidArgument,  // The caller passed something that can never work.
  kNotFound,         // A file, tensor or hub model does not exist.
  kCorrupt,          // A file is cut, damaged or malformed.
  kUnsupported,      // Valid input that Ingot, or this machine, cannot handle.
  kIo,               // The operating system or the network refused.
  kNumeric,          // A NaN or an infinity where a number was needed.
  kCancelled,
  kOutOfMemory,  // Where more can be said than std::bad_alloc does.
  kContextFull,
};

// Every failure that Ingot reports. The message says what went wrong, where, and what to do.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

namespace detail {
// Out of line, so that callers do not each compile the formatting machinery.
std::string format_text(std::string_view pattern, std::format_args arguments);

struct Formatter {
  template <class... Args>
  std::string operator()(std::format_string<const Args&...> pattern,
                         const Args&... arguments) const {
    return format_text(pattern.get(), std::make_format_args(arguments...));
  }
};
}  // namespace detail

// std::format, at a fraction of the compile time. If it were a function, a call with a std::string
// would find std::format too, and often prefer it.
inline constexpr detail::Formatter format;

template <class... Args>
[[noreturn]] void fail(ErrorCode code, std::format_string<const Args&...> pattern,
                       const Args&... arguments) {
  throw Error(code, ingot::format(pattern, arguments...));
}

// Checks an argument, in release builds too.
template <class... Args>
void require(bool condition, std::format_string<const Args&...> pattern, const Args&... arguments) {
  if (!condition) fail(ErrorCode::kInvalidArgument, pattern, arguments...);
}

// Runs `body`, and puts `subject` (a file, a layer) in front of the message of any Error.
template <class Body>
auto with_subject(std::string_view subject, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", subject, error.what());
  }
}

}  // namespace ingot
