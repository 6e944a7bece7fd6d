// Objects of which each thread has its own. glibc aborts if it has no memory for a thread_local's
// destructor, or for the thread-local storage of a library that dlopen has loaded. These report it.

#pragma once

namespace ingot {

// Allocates this thread's thread-local storage, and the C++ runtime's, unless it has them already.
// False if memory is too short; the thread must then neither throw nor touch a thread_local.
bool prepare_thread() noexcept;

namespace detail {

// Sets `slot` to make()'s object. When this thread ends, `destroy` gets that and `slot` is cleared.
void make_for_thread(void*& slot, void* (*make)(), void (*destroy)(void*));

}  // namespace detail

// This thread's T, made on its first use. The argument is an empty lambda, whose type gives each
// call site an object of its own: `auto& buffer = per_thread<std::vector<float>>([] {});`
template <class T, class Site>
T& per_thread(Site /*site*/) {
  static constinit thread_local void* own = nullptr;
  if (own == nullptr) [[unlikely]] {
    detail::make_for_thread(
        own, []() -> void* { return new T(); }, [](void* made) { delete static_cast<T*>(made); });
  }
  return *static_cast<T*>(own);
}

}  // namespace ingot
