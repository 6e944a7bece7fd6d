#pragma once

// What every function of the C API does with its arguments and with exceptions.

#include <algorithm>
#include <cstring>
#include <exception>
#include <span>
#include <string_view>

#include "core/error.h"
#include "core/per_thread.h"
#include "core/standard_floats.h"
#include "runtime/c/ingot.h"

namespace ingot::c_api {

struct BufferTooSmall {};

struct Failure {
  ingot_status status;
  const char* message;  // It lasts as long as the exception.
};
Failure failure_of(const std::exception_ptr& exception) noexcept;

// Call it while handling an exception. It allocates nothing.
ingot_status record_failure() noexcept;

// For a thread that prepare_thread() has refused, and that so has no place for a message.
ingot_status record_lack_of_storage() noexcept;

template <class Body>
ingot_status guarded(const Body& body) {
  if (!prepare_thread()) return record_lack_of_storage();
  const StandardFloats mode;
  try {
    body();
    return INGOT_OK;
  } catch (...) {
    if (!std::current_exception()) throw;  // The thread is exiting, from inside a callback.
    return record_failure();
  }
}

template <class T>
T& not_null(T* pointer, std::string_view name) {
  require(pointer != nullptr, "{} is null", name);
  return *pointer;
}

template <class T>
std::span<T> array_of(T* first, size_t count, std::string_view name) {
  require(first != nullptr || count == 0, "{} is null", name);
  require(count <= PTRDIFF_MAX / sizeof(T), "{} cannot have a size of {}", name, count);
  return {first, count};
}

inline std::string_view text_of(const char* text, size_t size, std::string_view name) {
  return {array_of(text, size, name).data(), size};
}

inline int64_t count_of(size_t count) {
  return static_cast<int64_t>(std::min<size_t>(count, INT64_MAX));
}

// Reports the size that is needed, and fails if the caller has less room.
inline void report_size(size_t needed, size_t capacity, size_t* count) {
  not_null(count, "count") = needed;
  if (needed > capacity) throw BufferTooSmall();
}

// A struct from an older header leaves the later fields at their defaults. `first_size` is its size
// in the first version. No struct may end in padding, since a field added there would leave its
// size unchanged.
template <class Options>
Options options_of(const Options* given, Options defaults, size_t first_size) {
  if (given == nullptr) return defaults;
  require(given->size >= first_size, "the options' size is {}; start from their _INIT macro",
          given->size);
  if (given->size > sizeof defaults)
    fail(ErrorCode::kUnsupported, "the options come from a newer ingot.h than this library's");
  std::memcpy(&defaults, given, given->size);
  return defaults;
}

}  // namespace ingot::c_api
