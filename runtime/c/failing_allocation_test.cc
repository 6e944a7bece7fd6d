#include <atomic>
#include <cstdlib>

#include "runtime/c/testing.h"

namespace {

// From the allocation that takes this to 0, all fail.
std::atomic<int64_t> allocations_left = INT64_MAX;

}  // namespace

void* operator new(size_t size) {
  void* block = --allocations_left <= 0 ? nullptr : std::malloc(size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }

namespace ingot::testing {
namespace {

using namespace ingot::api;

// Lets `call` get one allocation further each time, until it succeeds. Returns how often it failed.
int failures_of(
    const std::function<ingot_status()>& call, const std::function<void()>& after_each = [] {}) {
  for (int failures = 0;; ++failures) {
    allocations_left = failures + 1;
    const ingot_status status = call();
    allocations_left = INT64_MAX;
    if (status == INGOT_OK) return failures;
    EXPECT_THAT(status, Fails(INGOT_OUT_OF_MEMORY, "out of memory"));
    if (status != INGOT_OUT_OF_MEMORY) return -1;
    after_each();
  }
}

TEST(FailingAllocation, EachOneInAConversationGivesACodeAndTheNextCallWorks) {
  const Model model(kChatModel, on_threads(2));
  const std::string message(90, 'e');
  const ingot_generate_options options = sampled(5);
  ingot_session* session = nullptr;
  ingot_chat* chat = nullptr;
  EXPECT_GT(failures_of([&] { return ingot_session_open(model.handle(), nullptr, &session); }), 10);
  EXPECT_GT(failures_of([&] { return ingot_chat_open(session, nullptr, &chat); }), 0);
  const auto expect_consistent = [&] {
    check(ingot_session_step(session, 3));
    const int32_t* tokens = nullptr;
    const float* logits = nullptr;
    size_t count = 0;
    check(ingot_session_tokens(session, &tokens, &count));
    check(ingot_session_logits(session, &logits));
    Session fresh(model);
    fresh.prefill({tokens, tokens + count});
    EXPECT_EQ(std::vector(logits, logits + 300), fresh.logits());
    check(ingot_session_rewind(session, 0));
  };
  EXPECT_GT(
      failures_of(
          [&] { return ingot_session_generate(session, message.data(), 90, &options, nullptr); },
          expect_consistent),
      20);
  std::string saved(1 << 20, 0);
  size_t size = 0;
  EXPECT_GT(
      failures_of([&] { return ingot_session_save(session, saved.data(), saved.size(), &size); }),
      0);
  EXPECT_GT(failures_of([&] { return ingot_session_restore(session, saved.data(), size); },
                        expect_consistent),
            0);
  expect_consistent();
  // A chat keeps a partial answer, so the next try would need more.
  const auto start_again = [&] {
    expect_consistent();
    ingot_chat_close(chat);
    check(ingot_chat_open(session, nullptr, &chat));
  };
  EXPECT_GT(
      failures_of([&] { return ingot_chat_reply(chat, "Hi", 2, &options, nullptr); }, start_again),
      20);
  ingot_chat_close(chat);
  ingot_session_close(session);
}

TEST(FailingAllocation, EachOneInOpeningAModelGivesACode) {
  const ingot_model_options options = on_threads(3);
  ingot_model* model = nullptr;
  EXPECT_GT(failures_of([&] { return ingot_model_open(kChatModel, &options, &model); }), 1000);
  EXPECT_EQ(ingot_model_vocabulary_size(model), 300U);
  ingot_model_close(model);
}

}  // namespace
}  // namespace ingot::testing
