#pragma once

// A template is untrusted, so everything that it makes the engine do is counted. The count belongs
// to the thread, which lets values and containers charge it without a pointer to their render.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

namespace ingot::runtime::jinja {

// docs/limits.md lists these limits for users. The largest templates in use have about 17 KB.
inline constexpr int64_t kSourceBytes = 500'000;
// This bounds all recursion together: blocks, expressions, macros, and the values that they print.
inline constexpr int kNesting = 400;
// Destroying a value recurses too, and cannot fail. JSON has 64 levels at most.
inline constexpr int kValueDepth = 100;
// The sandbox of Jinja has the same limit.
inline constexpr int64_t kRangeItems = 100'000;

// The other limits grow with the size of the variables: their bytes, and this much for each value.
inline constexpr int64_t kBytesPerValue = 64;
inline constexpr int64_t kOutputBytes = 4'000'000;
inline constexpr int64_t kOutputPerByte = 8;
inline constexpr int64_t kMemoryBytes = 32'000'000;
inline constexpr int64_t kMemoryPerByte = 16;
// A step is a node of the template, an item of a list, or a few bytes of a string.
inline constexpr int64_t kSteps = 2'000'000;
inline constexpr int64_t kStepsPerByte = 8;
// Some templates look at every turn for each turn, or copy all their text so far. So there are more
// steps for each pair of values, up to a number of values.
inline constexpr int64_t kStepsPerPair = 2;
inline constexpr int64_t kPairedValues = 50'000;

// These many bytes make a step, when they are copied or compared in bulk, and when they are
// decoded.
inline constexpr size_t kCopiedPerStep = 128;
inline constexpr size_t kScannedPerStep = 8;

// While it lives, the thread's work is held to the limits for variables of this size. Without one,
// only nesting is limited. Each limit fails with kUnsupported.
class Budget {
 public:
  Budget(int64_t values, int64_t bytes);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  void check_output(size_t bytes) const;

 private:
  int64_t output_bytes_;
};

void spend(size_t steps);
void hold_memory(size_t bytes);
void release_memory(size_t bytes) noexcept;

// A level of recursion, which also takes a step. A level stands for up to about 250 bytes of stack,
// so a function that needs much more counts as several.
class Nesting {
 public:
  Nesting() : Nesting(1) {}
  explicit Nesting(int levels);
  [[gnu::always_inline]] ~Nesting() { *depth_ -= levels_; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

 private:
  int* depth_;
  int levels_;
};

// An allocator that charges the budget.
template <class T>
struct Counted {
  using value_type = T;

  Counted() = default;
  template <class Other>
  Counted(const Counted<Other>& /*other*/) {}

  T* allocate(size_t count) {
    hold_memory(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* pointer, size_t count) {
    release_memory(count * sizeof(T));
    std::allocator<T>().deallocate(pointer, count);
  }
  bool operator==(const Counted&) const = default;
};

// These throw kCorrupt, kInvalidArgument and kUnsupported. The texts take the places of "{}" in the
// pattern. Unlike `fail`, they cost a caller only a few instructions.
[[noreturn]] void malformed(const char* pattern, std::string_view a = {}, std::string_view b = {});
[[noreturn]] void invalid(const char* pattern, std::string_view a = {}, std::string_view b = {});
[[noreturn]] void unsupported(const char* what, std::string_view a = {}, std::string_view b = {});
[[noreturn]] void past_limit(int64_t limit, const char* what);
[[noreturn]] void integer_overflow();

}  // namespace ingot::runtime::jinja
