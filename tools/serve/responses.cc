#include "tools/serve/responses.h"

#include <openssl/evp.h>

#include <algorithm>
#include <ctime>
#include <random>
#include <utility>

#include "runtime/text/utf8.h"
#include "tools/serve/request_error.h"

namespace ingot::serve {
namespace {

using runtime::Logprobs;

int status_of(ErrorCode code) {
  if (code == ErrorCode::kOutOfMemory || code == ErrorCode::kCancelled) return 503;
  return code == ErrorCode::kNumeric || code == ErrorCode::kIo ? 500 : 400;
}

ErrorResponse error_response(int status, const std::string& message, const std::string& field = {},
                             const char* code = nullptr) {
  RecordJson body;
  body["error"] = {{"message", message},
                   {"type", status < 500 ? "invalid_request_error" : "server_error"},
                   {"param", field.empty() ? RecordJson() : RecordJson(field)},
                   {"code", code == nullptr ? RecordJson() : RecordJson(code)}};
  return {status, print_record_json(body)};
}

// A token may hold a part of a character, and then has its bytes spelled out.
std::string name_of_token(const std::string& bytes) {
  if (runtime::repair_utf8(bytes) == bytes) return bytes;
  std::string name = "bytes:";
  for (const char byte : bytes) name += format("\\x{:02x}", static_cast<unsigned char>(byte));
  return name;
}

RecordJson chat_logprob(const runtime::TokenLogprob& entry, const runtime::Tokenizer& tokenizer) {
  const std::string bytes = tokenizer.bytes_of(entry.token);
  return {{"token", name_of_token(bytes)},
          {"logprob", entry.logprob},
          {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
}

RecordJson chat_logprobs(const std::vector<Logprobs>& all, const runtime::Tokenizer& tokenizer) {
  RecordJson content = RecordJson::array();
  for (const Logprobs& each : all) {
    RecordJson entry = chat_logprob(each.chosen, tokenizer);
    RecordJson& top = entry["top_logprobs"] = RecordJson::array();
    for (const runtime::TokenLogprob& other : each.top)
      top.push_back(chat_logprob(other, tokenizer));
    content.push_back(std::move(entry));
  }
  return {{"content", std::move(content)}};
}

// A plain completion has a list for each fact. `logprobs` is null for a token that has none.
void add_plain_logprob(int32_t token, const Logprobs* logprobs, const runtime::Tokenizer& tokenizer,
                       int64_t& offset, RecordJson& lists) {
  const std::string bytes = tokenizer.bytes_of(token);
  lists["tokens"].push_back(name_of_token(bytes));
  lists["text_offset"].push_back(offset);
  offset += std::ranges::count_if(bytes, runtime::starts_character);
  RecordJson top;
  if (logprobs != nullptr) {
    for (const auto& [other, logprob] : logprobs->top)
      top.emplace(name_of_token(tokenizer.bytes_of(other)), logprob);
    top.emplace(name_of_token(bytes), logprobs->chosen.logprob);
  }
  lists["token_logprobs"].push_back(logprobs == nullptr ? RecordJson()
                                                        : RecordJson(logprobs->chosen.logprob));
  lists["top_logprobs"].push_back(std::move(top));
}

RecordJson finish_reason_of(const std::optional<runtime::Answer>& answer) {
  if (!answer) return nullptr;
  return answer->is_cut_short ? "length" : answer->tool_calls.empty() ? "stop" : "tool_calls";
}

std::string event_of(const RecordJson& chunk) {
  return format("data: {}\n\n", print_record_json(chunk));
}

std::string base64_of(std::span<const float> values) {
  std::string text((values.size_bytes() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(values.data()),
                              static_cast<int>(values.size_bytes())));
  return text;
}

}  // namespace

ErrorResponse response_to(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const RequestError& error) {
    return error_response(error.status(), error.what(), error.field());
  } catch (const Error& error) {
    return error_response(
        status_of(error.code()), error.what(), {},
        error.code() == ErrorCode::kContextFull ? "context_length_exceeded" : nullptr);
  } catch (const std::bad_alloc&) {
    return error_response(503, "out of memory");
  } catch (const std::exception& error) {
    return error_response(500, error.what());
  }
}

Completion::Completion(CompletionRequest request, Service::Submission submission)
    : request_(std::move(request)),
      submission_(std::move(submission)),
      created_(std::time(nullptr)),
      answers_(submission_.prompts.size()),
      has_begun_(answers_.size()),
      offsets_(answers_.size()),
      unfinished_(std::ssize(answers_)) {
  std::random_device chance;
  id_ = format("{}-{:08x}{:08x}{:08x}", request_.is_chat ? "chatcmpl" : "cmpl", chance(), chance(),
               chance());
}

std::string Completion::poll(std::chrono::milliseconds longest) {
  const auto choice_of = [&](const Update& update) {
    return request_.is_chat ? chat_choice(update) : plain_choice(update);
  };
  std::string events;
  for (Update& update : submission_.ticket.wait(longest)) {
    if (update.failure) std::rethrow_exception(update.failure);
    if (streams()) events += event_of(envelope(RecordJson::array({choice_of(update)})));
    if (!update.answer) continue;
    answers_[update.id] = std::move(update.answer);
    --unfinished_;
  }
  if (!is_done()) return events;
  RecordJson choices = RecordJson::array();
  for (int64_t i = 0; !streams() && i < std::ssize(answers_); ++i)
    choices.push_back(
        choice_of({i, answers_[i]->text, answers_[i]->generation.logprobs, answers_[i]}));
  RecordJson body = envelope(std::move(choices));
  body["usage"] = usage();
  if (!streams()) return print_record_json(body);
  return events + (request_.streams_usage ? event_of(body) : "") + "data: [DONE]\n\n";
}

RecordJson Completion::envelope(RecordJson choices) const {
  const char* of_chat = streams() ? "chat.completion.chunk" : "chat.completion";
  return {{"id", id_},
          {"object", request_.is_chat ? of_chat : "text_completion"},
          {"created", created_},
          {"model", submission_.name},
          {"choices", std::move(choices)}};
}

RecordJson Completion::usage() const {
  int64_t prompt = 0;
  int64_t reused = 0;
  int64_t written = 0;
  for (int64_t i = 0; i < std::ssize(answers_); ++i) {
    written += std::ssize(answers_[i]->generation.tokens);
    if (i % request_.choices_for_each != 0) continue;
    prompt += answers_[i]->prompt_tokens;
    reused += answers_[i]->reused_tokens;
  }
  RecordJson usage = {{"prompt_tokens", prompt},
                      {"completion_tokens", written},
                      {"total_tokens", prompt + written}};
  usage["prompt_tokens_details"]["cached_tokens"] = reused;
  return usage;
}

RecordJson Completion::chat_choice(const Update& update) {
  RecordJson message = RecordJson::object();
  const bool is_first = !has_begun_[update.id];
  has_begun_[update.id] = true;
  if (is_first) message["role"] = "assistant";
  if (is_first || !update.text.content.empty()) message["content"] = update.text.content;
  if (!update.text.reasoning.empty()) message["reasoning_content"] = update.text.reasoning;
  for (size_t i = 0; update.answer && i < update.answer->tool_calls.size(); ++i) {
    const runtime::ToolCall& call = update.answer->tool_calls[i];
    RecordJson entry = {{"id", call.id}, {"type", "function"}};
    entry["function"] = {{"name", call.name}, {"arguments", call.arguments_json}};
    if (streams()) entry["index"] = i;
    message["tool_calls"].push_back(std::move(entry));
    if (update.text.content.empty()) message["content"] = nullptr;
  }
  return {{"index", update.id},
          {streams() ? "delta" : "message", std::move(message)},
          {"logprobs", request_.query.options.logprobs
                           ? chat_logprobs(update.logprobs, submission_.model.tokenizer())
                           : RecordJson()},
          {"finish_reason", finish_reason_of(update.answer)}};
}

RecordJson Completion::plain_choice(const Update& update) {
  const runtime::Tokenizer& tokenizer = submission_.model.tokenizer();
  const std::vector<int32_t>& prompt = submission_.prompts[update.id];
  std::string echo;
  if (request_.echoes) {
    const auto* text =
        std::get_if<std::string>(&request_.prompts[update.id / request_.choices_for_each]);
    echo = text != nullptr ? *text : tokenizer.decode(prompt);
  }
  RecordJson lists;
  if (request_.query.options.logprobs) {
    for (const char* name : {"tokens", "token_logprobs", "top_logprobs", "text_offset"})
      lists[name] = RecordJson::array();
    const auto add = [&](const Logprobs& each) {
      add_plain_logprob(each.chosen.token, &each, tokenizer, offsets_[update.id], lists);
    };
    if (request_.echoes) {
      add_plain_logprob(prompt.front(), nullptr, tokenizer, offsets_[update.id], lists);
      std::ranges::for_each(update.answer->generation.prompt_logprobs, add);
    }
    std::ranges::for_each(update.logprobs, add);
    // lm-eval asks for one token after its text, and drops the last entry whatever that is.
    if (update.answer && update.answer->generation.stop_logprobs)
      add(*update.answer->generation.stop_logprobs);
  }
  return {{"index", update.id},
          {"text", echo + update.text.content},
          {"logprobs", std::move(lists)},
          {"finish_reason", finish_reason_of(update.answer)}};
}

std::string embedding_response(const EmbeddingRequest& request, const runtime::Encoder& encoder,
                               const std::string& name, const Progress& progress) {
  if (request.dimensions && *request.dimensions != encoder.width())
    throw RequestError(400, format("'dimensions': only {} is supported", encoder.width()),
                       "dimensions");
  const runtime::ReadingOptions options = {.prompt_name = request.prompt_name,
                                           .progress = progress};
  int64_t tokens = 0;
  for (size_t i = 0; i < request.texts.size(); ++i) {
    const runtime::FramedText read = encoder.read(request.texts[i], options);
    tokens += std::ssize(read.tokens);
    if (read.cut_tokens == 0 || request.truncates) continue;
    throw RequestError(
        400,
        format("'input': text {} has {} tokens more than the model's {}; divide it, or "
               "send \"truncate\": true",
               i + 1, read.cut_tokens, read.tokens.size()),
        "input");
  }
  const Tensor values =
      encoder
          .embed(std::vector<std::string_view>(request.texts.begin(), request.texts.end()), options)
          .values;
  RecordJson body = {{"object", "list"}, {"model", name}};
  body["usage"] = {{"prompt_tokens", tokens}, {"total_tokens", tokens}};
  for (int64_t i = 0; i < values.rows(); ++i) {
    const std::vector<float> row(values.row(i), values.row(i + 1));
    body["data"].push_back(
        {{"object", "embedding"},
         {"index", i},
         {"embedding", request.is_base64 ? RecordJson(base64_of(row)) : RecordJson(row)}});
  }
  return print_record_json(body);
}

}  // namespace ingot::serve
