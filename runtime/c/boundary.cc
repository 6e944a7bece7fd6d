#include "runtime/c/boundary.h"

#include <array>
#include <atomic>
#include <new>

namespace ingot::c_api {
namespace {

thread_local std::array<char, 1024> last_error = {};
std::atomic<bool> has_lacked_storage = false;  // In any thread.

// Not inlined, so that the storage is not looked up before prepare_thread().
[[gnu::noinline]] const char* own_last_error() { return last_error.data(); }

ingot_status recorded(ingot_status status, std::string_view message) {
  size_t size = std::min(message.size(), last_error.size() - 1);
  // A cut leaves no part of a character.
  while (size > 0 && size < message.size() && (message[size] & 0xC0) == 0x80) --size;
  last_error[message.copy(last_error.data(), size)] = '\0';
  return status;
}

ingot_status status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
      return INGOT_INVALID_ARGUMENT;
    case ErrorCode::kNotFound:
      return INGOT_NOT_FOUND;
    case ErrorCode::kCorrupt:
      return INGOT_CORRUPT;
    case ErrorCode::kUnsupported:
      return INGOT_UNSUPPORTED;
    case ErrorCode::kIo:
      return INGOT_IO;
    case ErrorCode::kNumeric:
      return INGOT_NUMERIC;
    case ErrorCode::kCancelled:
      return INGOT_CANCELLED;
    case ErrorCode::kOutOfMemory:
      return INGOT_OUT_OF_MEMORY;
    case ErrorCode::kContextFull:
      return INGOT_CONTEXT_FULL;
  }
  return INGOT_INTERNAL;
}

// Of the exception that is being handled. It allocates nothing.
Failure current_failure() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return {status_of(error.code()), error.what()};
  } catch (const BufferTooSmall&) {
    return {INGOT_BUFFER_TOO_SMALL, "the buffer is too small"};
  } catch (const std::bad_alloc&) {
    return {INGOT_OUT_OF_MEMORY, "out of memory"};
  } catch (const std::exception& error) {
    return {INGOT_INTERNAL, error.what()};
  } catch (...) {
    return {INGOT_INTERNAL, "a callback threw an exception"};
  }
}

}  // namespace

ingot_status record_lack_of_storage() noexcept {
  has_lacked_storage = true;
  return INGOT_OUT_OF_MEMORY;
}

Failure failure_of(const std::exception_ptr& exception) noexcept {
  try {
    std::rethrow_exception(exception);
  } catch (...) {
    return current_failure();
  }
}

ingot_status record_failure() noexcept {
  const Failure failure = current_failure();
  return recorded(failure.status, failure.message);
}

}  // namespace ingot::c_api

int32_t ingot_version(void) { return INGOT_VERSION; }

const char* ingot_last_error(void) {
  using namespace ingot::c_api;
  const char* message = ingot::prepare_thread() ? own_last_error() : "";
  return *message == '\0' && has_lacked_storage ? "out of memory" : message;
}
