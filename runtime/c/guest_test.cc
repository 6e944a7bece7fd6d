// How the library behaves in a host's process: its threads, its memory and its time.

#include <malloc.h>

#include <atomic>
#include <ctime>
#include <thread>

#include "runtime/c/testing.h"

namespace ingot::testing {
namespace {

using namespace ingot::api;
using namespace std::chrono_literals;

int64_t entries_of(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

int64_t mapped_pages() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages;
}

std::string conversation(const Model& model, int index) {
  Session session(model, with_context(400));
  Chat chat(session);
  std::string text = chat.reply(std::string(20 + 30 * index, 'a'), {}, sampled(20, index)).text;
  return text + chat.reply("And then?", {}, sampled(20, index)).text;
}

TEST(Guest, EightThreadsEachGetWhatTheyWouldAlone) {
  const Model model(kChatModel, on_threads(3));
  std::array<std::string, 8> texts;
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 8; ++i) threads.emplace_back([&, i] { texts[i] = conversation(model, i); });
  }
  for (int i = 0; i < 8; ++i) EXPECT_EQ(texts[i], conversation(model, i));
  EXPECT_NE(texts[0], texts[1]);
}

TEST(Guest, AThousandCyclesLeaveNothingBehind) {
  const auto cycle = [] {
    Session(Model(kChatModel, on_threads(2))).generate("The fire", {}, sampled(4));
  };
  for (int i = 0; i < 20; ++i) cycle();
  const auto in_use = [] { return static_cast<int64_t>(mallinfo2().uordblks); };
  const int64_t threads = entries_of("/proc/self/task");
  const int64_t files = entries_of("/proc/self/fd");
  const int64_t bytes = in_use();
  [[maybe_unused]] const int64_t pages = mapped_pages();
  for (int i = 0; i < 1000; ++i) cycle();
  std::this_thread::sleep_for(50ms);  // A joined thread leaves /proc a moment later.
  EXPECT_LE(entries_of("/proc/self/task"), threads);
  EXPECT_EQ(entries_of("/proc/self/fd"), files);
  EXPECT_LT(in_use() - bytes, 16 * 1000) << "less than the smallest block for each cycle";
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  // The allocator may reserve one more arena, of 16,384 pages.
  EXPECT_LT((mapped_pages() - pages) % 16384, 1000);
  EXPECT_LT(mapped_pages() - pages, 2 * 16384);
#endif
}

TEST(Guest, AnIdleModelUsesNoProcessor) {
  const Model model(kChatModel, on_threads(4));
  conversation(model, 3);
  std::this_thread::sleep_for(200ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(500ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);
}

// An executor that counts its loops, and calls a hook in one of them.
struct Host {
  ingot_model_options options() {
    ingot_model_options result = on_threads(3);
    result.user = this;
    result.executor = [](void* user, int32_t count, void (*task)(void*), void* argument) {
      Host& host = *static_cast<Host*>(user);
      if (++host.loops == host.hooked_loop) host.hook();
      std::vector<std::jthread> threads;
      for (int32_t i = 0; i < count; ++i) threads.emplace_back(task, argument);
    };
    return result;
  }

  int loops = 0;
  int hooked_loop = 0;
  std::function<void()> hook;
};

TEST(Guest, WithTheHostsExecutorItStartsNoThread) {
  const std::string expected = conversation(Model(kChatModel, on_threads(1)), 5);
  std::jthread([] {}).join();  // A sanitizer starts its own thread with the first.
  Host host;
  const int64_t threads = entries_of("/proc/self/task");
  const Model model(kChatModel, host.options());
  EXPECT_LE(entries_of("/proc/self/task"), threads);
  EXPECT_EQ(conversation(model, 5), expected);
  EXPECT_GT(host.loops, 0);
}

TEST(Guest, AThreadThatWaitsInTheExecutorCannotRunAnotherSession) {
  Host host;
  const Model model(kChatModel, host.options());
  Session other(model);
  host.hooked_loop = 1;
  host.hook = [&] {
    EXPECT_THAT(ingot_session_step(other.handle(), 1), Fails(INGOT_INVALID_ARGUMENT, "executor"));
  };
  EXPECT_EQ(conversation(model, 5), conversation(Model(kChatModel), 5));
  other.step(1);
}

TEST(Guest, CancellingALongPrefillEndsItWithinAChunk) {
  Host host;
  const Model model(kChatModel, host.options());
  Session session(model, with_context(0, 256));
  const std::vector<int32_t> tokens(4096, 9);
  session.prefill({tokens.begin(), tokens.begin() + 256});
  const int loops_in_a_chunk = host.loops;
  host.hook = [&] { std::jthread([&] { session.cancel(); }).join(); };
  for (const bool generates : {false, true}) {
    host.hooked_loop = host.loops + 3 * loops_in_a_chunk;
    EXPECT_THAT(generates ? ingot_session_generate_from_tokens(session.handle(), tokens.data(),
                                                               4096, nullptr, nullptr)
                          : ingot_session_prefill(session.handle(), tokens.data(), 4096),
                Fails(INGOT_CANCELLED, "cancelled"));
    EXPECT_LE(host.loops - host.hooked_loop, loops_in_a_chunk);
    EXPECT_EQ(session.tokens().size(), 256U);
  }
  session.cancel();  // With no call running, it does nothing.
  Session fresh(model);
  fresh.prefill(session.tokens());
  EXPECT_EQ(session.generate("The", {}, sampled(12)).text,
            fresh.generate("The", {}, sampled(12)).text);
}

}  // namespace
}  // namespace ingot::testing
