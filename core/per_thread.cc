#include "core/per_thread.h"

#include <pthread.h>

#include <cstdlib>
#include <exception>
#include <memory>
#include <new>
#include <optional>
#include <utility>

namespace ingot {
namespace {

// Several times what the loader allocates for a thread.
constexpr size_t kTrialBytes = 64 << 10;

// A thread's objects form a list, which ends in `end_of_list`.
struct Entry {
  void** slot;
  void (*destroy)(void*);
  Entry* next;
};

constinit Entry end_of_list = {};
constinit thread_local volatile bool is_touched = false;

void destroy_list(void* first) {
  for (auto* entry = static_cast<Entry*>(first); entry != &end_of_list;) {
    entry->destroy(std::exchange(*entry->slot, nullptr));
    delete std::exchange(entry, entry->next);
  }
}

// Holds each thread's list, or null until the thread is prepared. None if the process has run out.
std::optional<pthread_key_t> list_key() {
  static const std::optional<pthread_key_t> kKey = [] {
    pthread_key_t key = {};
    return pthread_key_create(&key, destroy_list) == 0 ? std::optional(key) : std::nullopt;
  }();
  return kKey;
}

// Not inlined, so that the storage is not looked up before the trial allocation.
[[gnu::noinline]] void touch_storage() { is_touched = std::uncaught_exceptions() >= 0; }

}  // namespace

bool prepare_thread() noexcept {
  const std::optional<pthread_key_t> key = list_key();
  if (!key) return false;
  if (pthread_getspecific(*key) != nullptr) return true;
  void* volatile trial = std::malloc(kTrialBytes);
  if (trial == nullptr) return false;
  std::free(trial);
  touch_storage();
  return pthread_setspecific(*key, &end_of_list) == 0;
}

void detail::make_for_thread(void*& slot, void* (*make)(), void (*destroy)(void*)) {
  const std::optional<pthread_key_t> key = list_key();
  if (!key || !prepare_thread()) throw std::bad_alloc();
  auto entry =
      std::make_unique<Entry>(&slot, destroy, static_cast<Entry*>(pthread_getspecific(*key)));
  slot = make();
  pthread_setspecific(*key, entry.release());  // It cannot fail, since it has been set before.
}

}  // namespace ingot
