// The library in a process that forks, takes signals, sets floating-point modes, or runs out of
// descriptors.

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <cstring>
#include <fstream>
#include <optional>
#include <sstream>
#include <thread>

#include "runtime/c/testing.h"
#include "runtime/model.h"

namespace ingot::testing {
namespace {

using api::Chat;
using api::Model;
using api::Session;

// In f32, so that a long prompt goes through oneDNN.
const char* float_model() {
  static const std::string kPath = [] {
    std::string path = ::testing::TempDir() + "/f32.ingot";
    runtime::Model(runtime::Model::open("testdata/tiny_llama").data().with_float_type(DType::kF32))
        .save(path);
    return path;
  }();
  return kPath.c_str();
}

std::vector<float> logits_of(const Model& model) {
  std::vector<int32_t> tokens(std::min<size_t>(ingot_model_max_context(model.handle()), 120));
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<int32_t>(i * 7 % 250);
  Session session(model);
  session.prefill(tokens);
  return session.logits();
}

// Whether `body` returns true in a child, within a minute and with nothing printed.
bool holds_in_a_child(const std::function<bool()>& body) {
  const std::filesystem::path printed = scratch_folder() / "printed";
  static_cast<void>(std::fflush(nullptr));
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const int file = creat(printed.c_str(), 0600);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(file, stream);
    const bool holds = body();
    static_cast<void>(std::fflush(nullptr));
    _exit(holds ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0 && std::filesystem::is_empty(printed);
}

// It comes first, so that nothing has used oneDNN or counted the cores yet.
TEST(Process, WithoutADescriptorItIsSilentAndTheNextCallWorks) {
  EXPECT_TRUE(holds_in_a_child([] {
    setenv("ONEDNN_VERBOSE", "all", 1);
    const std::string bytes = (std::ostringstream() << std::ifstream(kChatModel).rdbuf()).str();
    rlimit limit = {};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit none = {0, limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &none);
    ingot_model* unopened = nullptr;
    const bool is_refused = ingot_model_open(kChatModel, nullptr, &unopened) == INGOT_IO;
    const std::vector<float> without = logits_of(Model(bytes.data(), bytes.size()));
    setrlimit(RLIMIT_NOFILE, &limit);
    return is_refused && logits_of(Model(kChatModel)) == without &&
           !logits_of(Model(float_model())).empty();
  }));
}

TEST(Process, TheChildOfAForkUsesAndClosesAModel) {
  for (const char* path : {kChatModel, float_model()}) {
    std::optional<Model> model(std::in_place, path, on_threads(4));
    const std::vector<float> expected = logits_of(*model);
    for (const bool uses : {false, true}) {
      EXPECT_TRUE(holds_in_a_child([&] {
        const bool is_right = !uses || logits_of(*model) == expected;
        model.reset();
        return is_right;
      }));
    }
    EXPECT_EQ(logits_of(*model), expected);
  }
}

TEST(Process, ASignalThatTheHostBlocksLaterWaitsForIt) {
  EXPECT_TRUE(holds_in_a_child([] {
    const Model model(kChatModel, on_threads(4));
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &term, nullptr);
    kill(getpid(), SIGTERM);
    logits_of(model);
    return sigwaitinfo(&term, nullptr) == SIGTERM;
  }));
}

// The register that holds the rounding, the traps and the flushing of subnormal numbers.
#ifdef __aarch64__
constexpr unsigned kFlushToZero = 1 << 24;
unsigned float_mode() { return __builtin_aarch64_get_fpcr(); }
void set_float_mode(unsigned mode) { __builtin_aarch64_set_fpcr(mode); }
#else
constexpr unsigned kFlushToZero = 0x8040;
unsigned float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
#endif

TEST(Process, TheHostsFloatingPointModeChangesNothingAndIsKept) {
  ingot_model_options on_host_threads = on_threads(2);
  on_host_threads.executor = [](void* /*user*/, int32_t /*count*/, void (*task)(void*),
                                void* argument) {
    std::jthread([=] {
      std::fesetround(FE_DOWNWARD);
      task(argument);
    }).join();
  };
  for (const char* path : {kChatModel, float_model()}) {
    const std::vector<float> expected = logits_of(Model(path, on_threads(2)));
    for (const ingot_model_options& options : {on_threads(2), on_host_threads}) {
      std::fesetround(FE_UPWARD);
      feenableexcept(FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW | FE_DIVBYZERO);
      set_float_mode(float_mode() | kFlushToZero);
      const unsigned mode = float_mode();
      const std::vector<float> found = logits_of(Model(path, options));
      const unsigned mode_afterwards = float_mode();
      std::fesetenv(FE_DFL_ENV);
      EXPECT_EQ(found, expected);
      EXPECT_EQ(mode_afterwards, mode);
    }
  }
}

TEST(Process, ANanInANormFailsThePrefillAndIsNamed) {
  std::string bytes = (std::ostringstream() << std::ifstream(kChatModel).rdbuf()).str();
  uint64_t header = 0;
  std::memcpy(&header, bytes.data(), sizeof header);
  const std::string_view key = R"("model.norm.weight":{"data_offsets":[)";
  bytes.replace(sizeof header + header + std::stoul(bytes.substr(bytes.find(key) + key.size(), 20)),
                4, 4, '\xFF');
  Session session(Model(bytes.data(), bytes.size()));
  EXPECT_THAT(ingot_session_step(session.handle(), 3),
              Fails(INGOT_NUMERIC, "model.norm.weight holds a NaN"));
  EXPECT_TRUE(session.tokens().empty());
}

TEST(Process, AHugePromptIsRefusedWithoutBeingEncoded) {
  Session session{Model(kChatModel)};
  Chat chat(session);
  for (const std::string_view unit : {"a", "The fire. ", "<|im_end|>"}) {
    std::string text;
    while (text.size() < 20'000'000) text += unit;
    // Its exact length would take encoding all of it.
    EXPECT_THAT(
        ingot_session_generate(session.handle(), text.data(), text.size(), nullptr, nullptr),
        Fails(INGOT_CONTEXT_FULL, "has over"));
    EXPECT_THAT(ingot_chat_reply(chat.handle(), text.data(), text.size(), nullptr, nullptr),
                Fails(INGOT_CONTEXT_FULL, "has over"));
  }
}

}  // namespace
}  // namespace ingot::testing
