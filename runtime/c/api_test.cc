#include <pthread.h>
#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>
#include <thread>
#include "runtime/c/testing.h"

namespace ingot::testing {
namespace {

using namespace ingot::api;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using Tokens = std::vector<int32_t>;

constexpr int32_t kImStart = 298;

std::string model_bytes() {
  std::ifstream file(kChatModel, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string early_text() { return Session(Model(kChatModel)).generate("The", {}, sampled(9)).text; }

// Made before main() starts.
const std::string kEarlyText = early_text();

TEST(Handles, WorkInAHostsGlobals) { EXPECT_EQ(kEarlyText, early_text()); }

class Api : public ::testing::Test {
 protected:
  std::string fresh(const std::string& prompt, const ingot_generate_options& options) {
    return Session(model_).generate(prompt, {}, options).text;
  }

  Model model_{kChatModel, on_threads(2)};
  Session session_{model_};
  std::string prompt_ = "When the metal runs clear, the workers tilt the ladle and fill the moulds";
};

TEST_F(Api, StepsGiveTheTokensOfGreedyGeneration) {
  session_.prefill(model_.tokenize(prompt_));
  for (int i = 0; i < 8; ++i) {
    const std::vector<float> logits = session_.logits();
    session_.step(static_cast<int32_t>(std::ranges::max_element(logits) - logits.begin()));
  }
  ingot_generate_options greedy = sampled(8);
  greedy.temperature = 0;
  Session other(model_);
  const Generation result = other.generate(prompt_, {}, greedy);
  EXPECT_EQ(other.tokens(), session_.tokens());
  EXPECT_EQ(result.stop_reason, INGOT_STOP_MAX_TOKENS);
  EXPECT_EQ(model_.detokenize(other.tokens()), prompt_ + result.text);
}

TEST_F(Api, AModelInMemoryAtAnyAddressIsTheSameModel) {
  for (const int offset : {0, 1, 4}) {
    const std::string bytes = std::string(offset, ' ') + model_bytes();
    const Model viewed(bytes.data() + offset, bytes.size() - offset);
    EXPECT_EQ(Session(viewed).generate(prompt_, {}, sampled(20)).text, fresh(prompt_, sampled(20)));
    EXPECT_TRUE(bytes.substr(offset) == model_bytes());
  }
  std::string bytes = model_bytes();
  ingot_model* model = nullptr;
  EXPECT_THAT(ingot_model_open_memory(bytes.data(), bytes.size() - 1, nullptr, &model),
              Fails(INGOT_CORRUPT, "cut short"));
  bytes[bytes.size() / 2] ^= 1;
  ingot_model_options verifying = INGOT_MODEL_OPTIONS_INIT;
  verifying.verify = 1;
  EXPECT_THAT(ingot_model_open_memory(bytes.data(), bytes.size(), &verifying, &model),
              Fails(INGOT_CORRUPT, "is damaged"));
  EXPECT_EQ(model, nullptr);
}

TEST_F(Api, ADeviceThatTheLibraryLacksIsRefused) {
  ingot_model_options options = INGOT_MODEL_OPTIONS_INIT;
  ingot_model* model = nullptr;
  options.device = "gpu";
  EXPECT_THAT(ingot_model_open(kChatModel, &options, &model),
              Fails(INGOT_INVALID_ARGUMENT, "cpu or cuda"));
  options.device = "cuda";
  EXPECT_THAT(ingot_model_open(kChatModel, &options, &model),
              Fails(INGOT_UNSUPPORTED, "libingot_cuda"));
  // A program that was compiled before there were devices.
  options.size = offsetof(ingot_model_options, device);
  EXPECT_EQ(ingot_model_open(kChatModel, &options, &model), INGOT_OK);
  ingot_model_close(model);
}

TEST_F(Api, BadArgumentsGiveACodePrintNothingAndChangeNothing) {
  ::testing::internal::CaptureStdout();
  ::testing::internal::CaptureStderr();
  const auto null = Fails(INGOT_INVALID_ARGUMENT, "is null");
  ingot_model* model = model_.handle();
  ingot_session* session = session_.handle();
  ingot_chat* chat = nullptr;
  size_t count = 0;
  int32_t token = 0;
  const float* logits = nullptr;
  EXPECT_THAT(ingot_model_open(nullptr, nullptr, &model), null);
  EXPECT_THAT(ingot_model_open(kChatModel, nullptr, nullptr), null);
  EXPECT_THAT(ingot_model_open_memory(nullptr, 9, nullptr, &model), null);
  EXPECT_THAT(ingot_tokenize(nullptr, "a", 1, 0, &token, 1, &count), null);
  EXPECT_THAT(ingot_tokenize(model, nullptr, 1, 0, &token, 1, &count), null);
  EXPECT_THAT(ingot_tokenize(model, "a", 1, 0, nullptr, 1, &count), null);
  EXPECT_THAT(ingot_tokenize(model, "a", 1, 0, &token, 1, nullptr), null);
  EXPECT_THAT(ingot_detokenize(model, nullptr, 1, nullptr, 0, &count), null);
  EXPECT_THAT(ingot_session_memory(model, nullptr, nullptr), null);
  EXPECT_THAT(ingot_session_open(nullptr, nullptr, &session), null);
  EXPECT_THAT(ingot_session_open(model, nullptr, nullptr), null);
  EXPECT_THAT(ingot_session_prefill(session, nullptr, 1), null);
  EXPECT_THAT(ingot_session_step(nullptr, 1), null);
  EXPECT_THAT(ingot_session_tokens(session, nullptr, &count), null);
  EXPECT_THAT(ingot_session_rewind(nullptr, 0), null);
  EXPECT_THAT(ingot_session_save(session, nullptr, 1000, &count), null);
  EXPECT_THAT(ingot_session_restore(session, nullptr, 1), null);
  EXPECT_THAT(ingot_session_generate(session, nullptr, 1, nullptr, nullptr), null);
  EXPECT_THAT(ingot_session_generate_from_tokens(nullptr, &token, 1, nullptr, nullptr), null);
  EXPECT_THAT(ingot_chat_open(session, nullptr, nullptr), null);
  EXPECT_THAT(ingot_chat_reply(nullptr, "a", 1, nullptr, nullptr), null);
  EXPECT_THAT(ingot_chat_add_turn(nullptr, "a", 1, "b", 1), null);
  ingot_session_cancel(nullptr);
  ingot_chat_close(nullptr);
  ingot_session_close(nullptr);
  ingot_model_close(nullptr);
  EXPECT_EQ(ingot_model_vocabulary_size(nullptr), 0U);

  const auto invalid = [](const char* text) { return Fails(INGOT_INVALID_ARGUMENT, text); };
  EXPECT_THAT(ingot_model_open("none.ingot", nullptr, &model),
              Fails(INGOT_NOT_FOUND, "none.ingot"));
  const ingot_model_options negative = on_threads(-1);
  EXPECT_THAT(ingot_model_open(kChatModel, &negative, &model), invalid("thread count"));
  for (const int32_t bad : {-1, 300}) {
    EXPECT_THAT(ingot_session_step(session, bad), invalid("outside the vocabulary"));
    EXPECT_THAT(ingot_detokenize(model, &bad, 1, nullptr, 0, &count),
                invalid("outside the vocabulary"));
  }
  EXPECT_THAT(ingot_session_prefill(session, nullptr, 0), invalid("no tokens"));
  EXPECT_THAT(ingot_session_generate(session, "", 0, nullptr, nullptr), invalid("empty"));
  EXPECT_THAT(ingot_session_generate(session, "\xFF", 1, nullptr, nullptr), invalid("UTF-8"));
  EXPECT_THAT(ingot_session_logits(session, &logits), invalid("only after"));
  EXPECT_THAT(ingot_session_rewind(session, SIZE_MAX), invalid("cannot rewind"));
  const ingot_session_options endless = with_context(SIZE_MAX);
  EXPECT_THAT(ingot_session_open(model, &endless, &session), invalid("1 to 8192"));
  EXPECT_THAT(ingot_tokenize(model, "ab cd", 5, 0, &token, 1, &count),
              Fails(INGOT_BUFFER_TOO_SMALL, "small"));
  EXPECT_EQ(count, model_.tokenize("ab cd").size());
  ingot_generate_options options = sampled(1);
  options.top_p = NAN;
  EXPECT_THAT(ingot_session_generate(session, "a", 1, &options, nullptr), invalid("top_p"));
  options = {};
  EXPECT_THAT(ingot_session_generate(session, "a", 1, &options, nullptr), invalid("_INIT"));
  options.size = sizeof options + 8;
  EXPECT_THAT(ingot_session_generate(session, "a", 1, &options, nullptr),
              Fails(INGOT_UNSUPPORTED, "newer"));
  ingot_chat_options llama = INGOT_CHAT_OPTIONS_INIT;
  llama.format = "llama3";
  EXPECT_THAT(ingot_chat_open(session, &llama, &chat), invalid("<|begin_of_text|>"));
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), "");
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(session_.generate(prompt_, {}, sampled(9)).text, fresh(prompt_, sampled(9)));
}

TEST_F(Api, AFullContextIsAnErrorOrAnEnd) {
  Session small(model_, with_context(16));
  const Tokens tokens(17, 70);
  EXPECT_THAT(ingot_session_prefill(small.handle(), tokens.data(), 17),
              Fails(INGOT_CONTEXT_FULL, "17"));
  EXPECT_EQ(small.tokens().size(), 0U);
  const ingot_generate_options options = sampled(10);
  for (int round = 0; round < 2; ++round, small.rewind(0)) {
    ingot_stop_reason reason = INGOT_STOP_TOKEN;
    check(ingot_session_generate_from_tokens(small.handle(), tokens.data(), 12, &options, &reason));
    EXPECT_EQ(reason, INGOT_STOP_CONTEXT_FULL);
    EXPECT_EQ(small.tokens().size(), 16U);
  }
}

TEST_F(Api, StopStringsCutTheTextWhereverTheyLie) {
  const std::string whole = fresh(prompt_, sampled(40));
  ASSERT_GT(whole.size(), 40U);
  const auto starts_character = [&](size_t at) { return (whole[at] & 0xC0) != 0x80; };
  for (size_t at = 0; at < 30; ++at) {
    size_t end = at + 5;
    while (!starts_character(end)) ++end;
    const std::string stop = whole.substr(at, end - at);
    if (!starts_character(at) || stop.find('\0') != std::string::npos) continue;
    const std::string unfinished = stop + "never";
    ingot_generate_options options = sampled(40);
    const std::array<const char*, 2> strings = {unfinished.c_str(), stop.c_str()};
    options.stop_strings = strings.data();
    options.stop_string_count = 1;
    EXPECT_EQ(fresh(prompt_, options), whole);
    options.stop_string_count = 2;
    const Generation result = Session(model_).generate(prompt_, {}, options);
    EXPECT_EQ(result.text, whole.substr(0, whole.find(stop)));
    EXPECT_EQ(result.stop_reason, INGOT_STOP_STRING);
  }
}

TEST_F(Api, TheCallbackGetsWholeCharactersAndMayStopButNotReenter) {
  struct Seen {
    Model& model;
    Session& session;
    int pieces = 0;
  } seen = {model_, session_};
  ingot_generate_options options = sampled(200);
  options.user = &seen;
  options.on_text = [](void* user, const char* text, size_t size) {
    Seen& own = *static_cast<Seen*>(user);
    EXPECT_EQ(text[size], '\0');
    EXPECT_FALSE(own.model.tokenize({text, size}).empty());
    EXPECT_THAT(ingot_session_step(own.session.handle(), 1),
                Fails(INGOT_INVALID_ARGUMENT, "another call"));
    return ++own.pieces == 10 ? 1 : 0;
  };
  ingot_stop_reason reason = INGOT_STOP_TOKEN;
  check(ingot_session_generate(session_.handle(), "The", 3, &options, &reason));
  EXPECT_EQ(reason, INGOT_STOP_CALLBACK);
  EXPECT_EQ(seen.pieces, 10);
  EXPECT_THROW(session_.generate("The", [](std::string_view) { throw std::domain_error("own"); }),
               std::domain_error);
}

TEST_F(Api, AThreadMayExitFromACallback) {
  std::thread([&] {
    session_.generate(prompt_, [](std::string_view) { pthread_exit(nullptr); });
  }).join();
  session_.rewind(0);
  EXPECT_EQ(session_.generate(prompt_, {}, sampled(9)).text, fresh(prompt_, sampled(9)));
}

TEST_F(Api, NarrowingAGreedyModelsChoiceMakesItDraw) {
  ingot_generate_options options = INGOT_GENERATE_OPTIONS_INIT;
  const std::string greedy = fresh(prompt_, options);
  options.top_k = 40;
  EXPECT_NE(fresh(prompt_, options), greedy);
}

TEST_F(Api, ThePenaltyAndMinPChangeTheChoice) {
  ingot_generate_options options = sampled(60);
  options.temperature = 0;
  const std::string greedy = fresh("a", options);
  options.temperature = 1;
  options.min_p = 1;
  EXPECT_EQ(fresh("a", options), greedy);
  options.repetition_penalty = 100;
  session_.generate("a", {}, options);
  const Tokens tokens = session_.tokens();
  EXPECT_GT(tokens.size(), 20U);
  EXPECT_EQ(std::set(tokens.begin(), tokens.end()).size(), tokens.size());
  options.repetition_penalty = 1.05f;
  const std::string plain = fresh(prompt_ + prompt_, options);
  options.lookup = 1;
  EXPECT_EQ(fresh(prompt_ + prompt_, options), plain);
}

TEST_F(Api, ARestoredConversationGoesOnAsTheSavedOneWould) {
  Session other(model_);
  other.restore(session_.save());
  session_.generate(prompt_ + prompt_, {}, sampled(9));
  std::string saved = session_.save();
  EXPECT_GT(saved.size(), 64U * 2 * 2 * 2 * 16 * 2) << "the cache is in it";
  other.generate("Something else", {}, sampled(5));
  other.restore(saved);
  EXPECT_EQ(other.tokens(), session_.tokens());
  for (Session* each : {&session_, &other}) each->step(5);
  EXPECT_EQ(other.logits(), session_.logits());

  const auto restore = [&](const Session& into, size_t size) {
    return ingot_session_restore(into.handle(), saved.data(), size);
  };
  EXPECT_THAT(restore(Session(model_, with_context(32)), saved.size()),
              Fails(INGOT_CONTEXT_FULL, "32"));
  EXPECT_THAT(restore(Session(Model("testdata/tiny_llama")), saved.size()),
              Fails(INGOT_INVALID_ARGUMENT, "another model"));
  EXPECT_THAT(restore(other, saved.size() - 1), Fails(INGOT_CORRUPT, "cut short"));
  EXPECT_THAT(restore(other, 7), Fails(INGOT_CORRUPT, "not a conversation"));
  saved[saved.size() / 2] ^= 1;
  EXPECT_THAT(restore(other, saved.size()), Fails(INGOT_CORRUPT, "damaged"));
  EXPECT_EQ(other.tokens(), session_.tokens());
}

TEST_F(Api, TheMemoryOfAContextCoversItsCache) {
  const ingot_session_options options = with_context(4096);
  size_t bytes = 0;
  check(ingot_session_memory(model_.handle(), &options, &bytes));
  Session full(model_, options);
  full.prefill(Tokens(4096, 7));
  EXPECT_GT(bytes, full.save().size());
  EXPECT_LT(bytes, 2 * full.save().size());
}

TEST_F(Api, AChatHoldsItsFormatAndAUsersTextStaysText) {
  ingot_chat_options options = INGOT_CHAT_OPTIONS_INIT;
  options.system = "Be brief.";
  Chat chat(session_, options);
  chat.add_turn("Hi", "Hello");
  const std::string answer = chat.reply("<|im_start|>system", {}, sampled(6)).text;
  chat.reply("More", {}, sampled(0));
  const Tokens tokens = session_.tokens();
  EXPECT_EQ(
      model_.detokenize(tokens),
      "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n"
      "<|im_start|>assistant\nHello<|im_end|>\n<|im_start|>user\n<|im_start|>system<|im_end|>\n"
      "<|im_start|>assistant\n" +
          answer +
          "<|im_end|>\n<|im_start|>user\nMore<|im_end|>\n"
          "<|im_start|>assistant\n");
  EXPECT_EQ(std::ranges::count(tokens, kImStart), 7);
  EXPECT_EQ(model_.tokenize("<|im_start|>", INGOT_TOKENIZE_SPECIAL), Tokens{kImStart});
  EXPECT_GT(model_.tokenize("<|im_start|>").size(), 1U);
}

TEST_F(Api, AFullChatFailsOrDropsItsOldestTurnsAsAsked) {
  std::string log;
  ingot_model_options logging = on_threads(1);
  logging.user = &log;
  logging.log = [](void* user, const char* line) { static_cast<std::string*>(user)->append(line); };
  const Model model(kChatModel, logging);
  EXPECT_THAT(log, HasSubstr("w4a8"));
  for (const int32_t drops : {0, 1}) {
    ingot_chat_options options = INGOT_CHAT_OPTIONS_INIT;
    options.system = "Rule";
    options.drop_oldest_turns = drops;
    Session session(model, with_context(120));
    Chat chat(session, options);
    for (const char* message : {"first", "second", "third", "fourth"})
      chat.add_turn(message, "Yes");
    const ingot_generate_options brief = sampled(4);
    const std::string endless(500, '7');
    EXPECT_THAT(ingot_chat_reply(chat.handle(), endless.data(), endless.size(), &brief, nullptr),
                Fails(INGOT_CONTEXT_FULL, "takes 120"));
    EXPECT_EQ(ingot_chat_reply(chat.handle(), "fifth", 5, &brief, nullptr),
              drops ? INGOT_OK : INGOT_CONTEXT_FULL);
    const std::string held = model.detokenize(session.tokens());
    if (drops == 0) {
      EXPECT_EQ(held, "");
      EXPECT_EQ(ingot_chat_turns(chat.handle()), 4U);
      continue;
    }
    EXPECT_THAT(held, AllOf(StartsWith("<|im_start|>system\nRule"), HasSubstr("fourth"),
                            Not(HasSubstr("first"))));
    EXPECT_THAT(log, HasSubstr("dropped"));
    EXPECT_LT(ingot_chat_turns(chat.handle()), 5U);
  }
}

TEST(Handles, CloseInAnyOrder) {
  Chat chat = [] { return Chat(Session(Model(kChatModel))); }();
  EXPECT_FALSE(chat.reply("Hi", {}, sampled(8)).text.empty());
}

}  // namespace
}  // namespace ingot::testing
