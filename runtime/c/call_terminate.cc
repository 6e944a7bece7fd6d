// For hosts whose libstdc++ is older than GCC 14's.

#include <cxxabi.h>

#include <exception>

// What GCC 14 calls when an exception reaches a function that may not throw.
extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}
