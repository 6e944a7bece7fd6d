// The C API as it was released. Add to these lists; a program that is already compiled relies on
// every entry.

#include <gmock/gmock.h>
#include <ingot.h>

#include <cstddef>
#include <regex>
#include <set>
#include <string>
#include <type_traits>

#include "core/io/file.h"

namespace {

using Model = ingot_model;
using Session = ingot_session;
using Chat = ingot_chat;
using Batch = ingot_batch;
using Status = ingot_status;
using Generating = const ingot_generate_options;
using Encoding = const ingot_encode_options;
using Text = const ingot_text;

template <class Actual, class Recorded>
std::string checked(const char* name) {
  EXPECT_TRUE((std::is_same_v<Actual, Recorded>)) << name << " has another type";
  return name;
}

#define TYPED(name, ...) checked<decltype(name), __VA_ARGS__>(#name)

// //runtime:libraries_test checks that the libraries export just what the header declares.
TEST(ReleasedAbi, Functions) {
  const std::set<std::string> recorded = {
      TYPED(ingot_version, int32_t()),
      TYPED(ingot_last_error, const char*()),
      TYPED(ingot_model_open, Status(const char*, const ingot_model_options*, Model**)),
      TYPED(ingot_model_open_memory,
            Status(const void*, size_t, const ingot_model_options*, Model**)),
      TYPED(ingot_model_close, void(Model*)),
      TYPED(ingot_model_vocabulary_size, size_t(const Model*)),
      TYPED(ingot_model_max_context, size_t(const Model*)),
      TYPED(ingot_tokenize,
            Status(const Model*, const char*, size_t, uint32_t, int32_t*, size_t, size_t*)),
      TYPED(ingot_detokenize, Status(const Model*, const int32_t*, size_t, char*, size_t, size_t*)),
      TYPED(ingot_session_memory, Status(const Model*, const ingot_session_options*, size_t*)),
      TYPED(ingot_session_open, Status(const Model*, const ingot_session_options*, Session**)),
      TYPED(ingot_session_close, void(Session*)),
      TYPED(ingot_session_prefill, Status(Session*, const int32_t*, size_t)),
      TYPED(ingot_session_step, Status(Session*, int32_t)),
      TYPED(ingot_session_logits, Status(Session*, const float**)),
      TYPED(ingot_session_tokens, Status(Session*, const int32_t**, size_t*)),
      TYPED(ingot_session_rewind, Status(Session*, size_t)),
      TYPED(ingot_session_cancel, void(Session*)),
      TYPED(ingot_session_save, Status(Session*, void*, size_t, size_t*)),
      TYPED(ingot_session_restore, Status(Session*, const void*, size_t)),
      TYPED(ingot_session_generate,
            Status(Session*, const char*, size_t, Generating*, ingot_stop_reason*)),
      TYPED(ingot_session_generate_from_tokens,
            Status(Session*, const int32_t*, size_t, Generating*, ingot_stop_reason*)),
      TYPED(ingot_chat_open, Status(Session*, const ingot_chat_options*, Chat**)),
      TYPED(ingot_chat_close, void(Chat*)),
      TYPED(ingot_chat_reply, Status(Chat*, const char*, size_t, Generating*, ingot_stop_reason*)),
      TYPED(ingot_chat_add_turn, Status(Chat*, const char*, size_t, const char*, size_t)),
      TYPED(ingot_chat_turns, size_t(Chat*)),
      TYPED(ingot_model_open_adapter, Status(const Model*, const char*, Model**)),
      TYPED(ingot_model_metadata, Status(const Model*, const char*, char*, size_t, size_t*)),
      TYPED(ingot_session_score, Status(Session*, const int32_t*, size_t, float*)),
      TYPED(ingot_batch_open, Status(const Model*, const ingot_batch_options*, Batch**)),
      TYPED(ingot_batch_close, void(Batch*)),
      TYPED(ingot_batch_add, Status(Batch*, const ingot_request*, Generating*, int64_t*)),
      TYPED(ingot_batch_cancel, void(Batch*, int64_t)),
      TYPED(ingot_batch_size, size_t(Batch*)),
      TYPED(ingot_batch_step, Status(Batch*, const ingot_update* const**, size_t*)),
      TYPED(ingot_model_task, ingot_task(const Model*)),
      TYPED(ingot_model_output_size, size_t(const Model*)),
      TYPED(ingot_model_label, const char*(const Model*, size_t)),
      TYPED(ingot_embed, Status(const Model*, Text*, size_t, Encoding*, float*, size_t, size_t*)),
      TYPED(ingot_classify,
            Status(const Model*, Text*, Text*, size_t, Encoding*, float*, size_t, size_t*)),
      TYPED(ingot_rerank,
            Status(const Model*, ingot_text, Text*, size_t, Encoding*, float*, size_t, size_t*)),
      TYPED(ingot_tag,
            Status(const Model*, Text*, size_t, Encoding*, ingot_span*, size_t, size_t*, size_t*)),
  };
  const std::string header = ingot::read_file("runtime/c/ingot.h");
  const std::regex call(R"((ingot_\w+)\()");
  std::set<std::string> declared;
  for (std::sregex_iterator at(header.begin(), header.end(), call), end; at != end; ++at)
    declared.insert((*at)[1]);
  EXPECT_EQ(declared, recorded);
}

#define EXPECT_FIELD(Struct, field, offset, ...) \
  EXPECT_EQ(offsetof(Struct, field), size_t{offset}) << TYPED(Struct::field, __VA_ARGS__)

TEST(ReleasedAbi, ModelOptions) {
  EXPECT_FIELD(ingot_model_options, size, 0, size_t);
  EXPECT_FIELD(ingot_model_options, threads, 8, int32_t);
  EXPECT_FIELD(ingot_model_options, verify, 12, int32_t);
  EXPECT_FIELD(ingot_model_options, isa, 16, const char*);
  EXPECT_FIELD(ingot_model_options, executor, 24, void (*)(void*, int32_t, void (*)(void*), void*));
  EXPECT_FIELD(ingot_model_options, log, 32, void (*)(void*, const char*));
  EXPECT_FIELD(ingot_model_options, user, 40, void*);
  EXPECT_FIELD(ingot_model_options, device, 48, const char*);
  EXPECT_EQ(sizeof(ingot_model_options), 56U);
}

TEST(ReleasedAbi, SessionOptions) {
  EXPECT_FIELD(ingot_session_options, size, 0, size_t);
  EXPECT_FIELD(ingot_session_options, context, 8, size_t);
  EXPECT_FIELD(ingot_session_options, chunk, 16, size_t);
  EXPECT_EQ(sizeof(ingot_session_options), 24U);
}

TEST(ReleasedAbi, GenerateOptions) {
  EXPECT_FIELD(ingot_generate_options, size, 0, size_t);
  EXPECT_FIELD(ingot_generate_options, max_tokens, 8, size_t);
  EXPECT_FIELD(ingot_generate_options, seed, 16, uint64_t);
  EXPECT_FIELD(ingot_generate_options, repetition_penalty, 24, float);
  EXPECT_FIELD(ingot_generate_options, temperature, 28, float);
  EXPECT_FIELD(ingot_generate_options, top_k, 32, int32_t);
  EXPECT_FIELD(ingot_generate_options, top_p, 36, float);
  EXPECT_FIELD(ingot_generate_options, min_p, 40, float);
  EXPECT_FIELD(ingot_generate_options, lookup, 44, int32_t);
  EXPECT_FIELD(ingot_generate_options, stop_strings, 48, const char* const*);
  EXPECT_FIELD(ingot_generate_options, stop_string_count, 56, size_t);
  EXPECT_FIELD(ingot_generate_options, on_text, 64, int (*)(void*, const char*, size_t));
  EXPECT_FIELD(ingot_generate_options, user, 72, void*);
  EXPECT_FIELD(ingot_generate_options, schema, 80, const char*);
  EXPECT_FIELD(ingot_generate_options, regex, 88, const char*);
  EXPECT_FIELD(ingot_generate_options, grammar, 96, const char*);
  EXPECT_FIELD(ingot_generate_options, choices, 104, const char* const*);
  EXPECT_FIELD(ingot_generate_options, choice_count, 112, size_t);
  EXPECT_EQ(sizeof(ingot_generate_options), 120U);
}

TEST(ReleasedAbi, Requests) {
  EXPECT_FIELD(ingot_batch_options, size, 0, size_t);
  EXPECT_FIELD(ingot_batch_options, places, 8, size_t);
  EXPECT_FIELD(ingot_batch_options, context, 16, size_t);
  EXPECT_FIELD(ingot_batch_options, chunk, 24, size_t);
  EXPECT_EQ(sizeof(ingot_batch_options), 32U);
  EXPECT_FIELD(ingot_tool_call, id, 0, const char*);
  EXPECT_FIELD(ingot_tool_call, name, 8, const char*);
  EXPECT_FIELD(ingot_tool_call, arguments, 16, const char*);
  EXPECT_EQ(sizeof(ingot_tool_call), 24U);
  EXPECT_FIELD(ingot_message, role, 0, const char*);
  EXPECT_FIELD(ingot_message, content, 8, const char*);
  EXPECT_FIELD(ingot_message, reasoning, 16, const char*);
  EXPECT_FIELD(ingot_message, tool_calls, 24, const ingot_tool_call*);
  EXPECT_FIELD(ingot_message, tool_call_count, 32, size_t);
  EXPECT_FIELD(ingot_message, tool_call_id, 40, const char*);
  EXPECT_EQ(sizeof(ingot_message), 48U);
  EXPECT_FIELD(ingot_request, size, 0, size_t);
  EXPECT_FIELD(ingot_request, messages, 8, const ingot_message*);
  EXPECT_FIELD(ingot_request, message_count, 16, size_t);
  EXPECT_FIELD(ingot_request, prompt, 24, const char*);
  EXPECT_FIELD(ingot_request, tokens, 32, const int32_t*);
  EXPECT_FIELD(ingot_request, token_count, 40, size_t);
  EXPECT_FIELD(ingot_request, model, 48, const ingot_model*);
  EXPECT_FIELD(ingot_request, tools, 56, const char*);
  EXPECT_FIELD(ingot_request, tool_choice, 64, const char*);
  EXPECT_FIELD(ingot_request, format, 72, const char*);
  EXPECT_FIELD(ingot_request, date, 80, const char*);
  EXPECT_FIELD(ingot_request, variables, 88, const char*);
  EXPECT_FIELD(ingot_request, at_most_one_call, 96, int32_t);
  EXPECT_FIELD(ingot_request, logprobs, 100, int32_t);
  EXPECT_EQ(sizeof(ingot_request), 104U);
}

TEST(ReleasedAbi, Updates) {
  EXPECT_FIELD(ingot_logprob, token, 0, int32_t);
  EXPECT_FIELD(ingot_logprob, logprob, 4, float);
  EXPECT_EQ(sizeof(ingot_logprob), 8U);
  EXPECT_FIELD(ingot_update, request, 0, int64_t);
  EXPECT_FIELD(ingot_update, content, 8, const char*);
  EXPECT_FIELD(ingot_update, content_size, 16, size_t);
  EXPECT_FIELD(ingot_update, reasoning, 24, const char*);
  EXPECT_FIELD(ingot_update, reasoning_size, 32, size_t);
  EXPECT_FIELD(ingot_update, logprobs, 40, const ingot_logprob*);
  EXPECT_FIELD(ingot_update, logprob_rows, 48, size_t);
  EXPECT_FIELD(ingot_update, logprob_columns, 56, size_t);
  EXPECT_FIELD(ingot_update, is_last, 64, int32_t);
  EXPECT_FIELD(ingot_update, status, 68, ingot_status);
  EXPECT_FIELD(ingot_update, error, 72, const char*);
  EXPECT_FIELD(ingot_update, stop_reason, 80, ingot_stop_reason);
  EXPECT_FIELD(ingot_update, is_cut_short, 84, int32_t);
  EXPECT_FIELD(ingot_update, tool_calls, 88, const ingot_tool_call*);
  EXPECT_FIELD(ingot_update, tool_call_count, 96, size_t);
  EXPECT_FIELD(ingot_update, tokens, 104, const int32_t*);
  EXPECT_FIELD(ingot_update, token_count, 112, size_t);
  EXPECT_FIELD(ingot_update, prompt_tokens, 120, size_t);
  EXPECT_FIELD(ingot_update, reused_tokens, 128, size_t);
  EXPECT_EQ(sizeof(ingot_update), 136U);
}

TEST(ReleasedAbi, ChatOptions) {
  EXPECT_FIELD(ingot_chat_options, size, 0, size_t);
  EXPECT_FIELD(ingot_chat_options, system, 8, const char*);
  EXPECT_FIELD(ingot_chat_options, format, 16, const char*);
  EXPECT_FIELD(ingot_chat_options, date, 24, const char*);
  EXPECT_FIELD(ingot_chat_options, drop_oldest_turns, 32, int32_t);
  EXPECT_FIELD(ingot_chat_options, reserved, 36, int32_t);
  EXPECT_FIELD(ingot_chat_options, variables, 40, const char*);
  EXPECT_EQ(sizeof(ingot_chat_options), 48U);
}

TEST(ReleasedAbi, EncodeOptions) {
  EXPECT_FIELD(ingot_encode_options, size, 0, size_t);
  EXPECT_FIELD(ingot_encode_options, max_tokens, 8, size_t);
  EXPECT_FIELD(ingot_encode_options, prompt_name, 16, const char*);
  EXPECT_FIELD(ingot_encode_options, prompt, 24, const char*);
  EXPECT_FIELD(ingot_encode_options, special_tokens, 32, int32_t);
  EXPECT_FIELD(ingot_encode_options, reserved, 36, int32_t);
  EXPECT_EQ(sizeof(ingot_encode_options), 40U);
}

TEST(ReleasedAbi, TextsAndSpans) {
  EXPECT_FIELD(ingot_text, data, 0, const char*);
  EXPECT_FIELD(ingot_text, size, 8, size_t);
  EXPECT_EQ(sizeof(ingot_text), 16U);
  EXPECT_FIELD(ingot_span, text, 0, size_t);
  EXPECT_FIELD(ingot_span, begin, 8, size_t);
  EXPECT_FIELD(ingot_span, end, 16, size_t);
  EXPECT_FIELD(ingot_span, label, 24, const char*);
  EXPECT_FIELD(ingot_span, score, 32, float);
  EXPECT_EQ(sizeof(ingot_span), 40U);
}

TEST(ReleasedAbi, Constants) {
  using ::testing::ElementsAre;
  EXPECT_THAT((std::vector<int>{INGOT_OK, INGOT_INVALID_ARGUMENT, INGOT_NOT_FOUND, INGOT_CORRUPT,
                                INGOT_UNSUPPORTED, INGOT_IO, INGOT_NUMERIC, INGOT_CANCELLED,
                                INGOT_OUT_OF_MEMORY, INGOT_CONTEXT_FULL, INGOT_BUFFER_TOO_SMALL,
                                INGOT_INTERNAL}),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
  EXPECT_THAT((std::vector<int>{INGOT_STOP_TOKEN, INGOT_STOP_MAX_TOKENS, INGOT_STOP_CONTEXT_FULL,
                                INGOT_STOP_STRING, INGOT_STOP_CALLBACK}),
              ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT((std::vector<int>{INGOT_TOKENIZE_START, INGOT_TOKENIZE_SPECIAL}), ElementsAre(1, 2));
  EXPECT_THAT((std::vector<int>{INGOT_TASK_GENERATE, INGOT_TASK_EMBED, INGOT_TASK_CLASSIFY,
                                INGOT_TASK_TAG}),
              ElementsAre(0, 1, 2, 3));
  EXPECT_EQ(sizeof(ingot_status), 4U);
  EXPECT_EQ(sizeof(ingot_stop_reason), 4U);
}

}  // namespace
