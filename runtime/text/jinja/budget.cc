#include "runtime/text/jinja/budget.h"

#include <algorithm>
#include <string>

#include "core/error.h"

namespace ingot::runtime::jinja {
namespace {

// It is far enough from both ends of the type that the counts cannot overflow.
constexpr int64_t kUnlimited = int64_t{1} << 62;

struct Account {
  int64_t steps_left = kUnlimited;
  int64_t bytes_left = kUnlimited;
  int64_t steps = kUnlimited;
  int64_t bytes = kUnlimited;
  int depth = 0;
};

constinit thread_local Account account;

std::string filled(const char* pattern, std::string_view a, std::string_view b) {
  return detail::format_text(pattern, std::make_format_args(a, b));
}

}  // namespace

Budget::Budget(int64_t values, int64_t bytes) {
  const int64_t size = bytes + kBytesPerValue * values;
  const int64_t paired = std::min(values, kPairedValues);
  output_bytes_ = kOutputBytes + kOutputPerByte * size;
  account.steps_left = account.steps =
      kSteps + kStepsPerByte * size + kStepsPerPair * paired * paired;
  account.bytes_left = account.bytes = kMemoryBytes + kMemoryPerByte * size;
}

Budget::~Budget() { account = {}; }

void Budget::check_output(size_t bytes) const {
  if (bytes > static_cast<size_t>(output_bytes_)) past_limit(output_bytes_, "bytes of output");
}

void spend(size_t steps) {
  Account& mine = account;
  if (steps > static_cast<size_t>(mine.steps_left)) past_limit(mine.steps, "steps");
  mine.steps_left -= static_cast<int64_t>(steps);
}

void hold_memory(size_t bytes) {
  Account& mine = account;
  if (bytes > static_cast<size_t>(mine.bytes_left)) past_limit(mine.bytes, "bytes of memory");
  mine.bytes_left -= static_cast<int64_t>(bytes);
}

void release_memory(size_t bytes) noexcept { account.bytes_left += static_cast<int64_t>(bytes); }

Nesting::Nesting(int levels) : levels_(levels) {
  Account& mine = account;
  if (mine.depth + levels > kNesting) past_limit(kNesting, "levels of nesting");
  if (mine.steps_left == 0) past_limit(mine.steps, "steps");
  --mine.steps_left;
  mine.depth += levels;
  depth_ = &mine.depth;
}

void malformed(const char* pattern, std::string_view a, std::string_view b) {
  throw Error(ErrorCode::kCorrupt, filled(pattern, a, b));
}

void invalid(const char* pattern, std::string_view a, std::string_view b) {
  throw Error(ErrorCode::kInvalidArgument, filled(pattern, a, b));
}

void unsupported(const char* what, std::string_view a, std::string_view b) {
  throw Error(ErrorCode::kUnsupported, filled(what, a, b).insert(0, "Ingot does not support "));
}

void past_limit(int64_t limit, const char* what) {
  fail(ErrorCode::kUnsupported, "it takes more than {} {}, which is Ingot's limit", limit, what);
}

void integer_overflow() { past_limit(64, "bits for an integer"); }

}  // namespace ingot::runtime::jinja
