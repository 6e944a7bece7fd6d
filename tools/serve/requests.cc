#include "tools/serve/requests.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>
#include <utility>

#include "core/io/limits.h"
#include "core/io/record_json.h"
#include "ptq/data/reader.h"
#include "tools/serve/request_error.h"

namespace ingot::serve {
namespace {

constexpr int64_t kMostStopStrings = 64;
constexpr int64_t kLongestStopString = 1000;
constexpr int64_t kMostChoices = 128;
constexpr int64_t kTokensOfPlainCompletion = 16;  // As in OpenAI's protocol.

// The fields of one object. Each is taken once, and finish() refuses the rest.
class Fields {
 public:
  explicit Fields(RecordJson object) : object_(std::move(object)) {
    require(object_.is_object(), "expected a JSON object");
  }

  // Calls `read` with the field's value, if there is one.
  template <class Read>
  void take(const std::string& name, const Read& read) {
    taken_.insert(name);
    const auto found = object_.find(name);
    if (found == object_.end() || found->is_null()) return;
    try {
      read(*found);
    } catch (const Error& error) {
      throw RequestError(400, format("'{}': {}", name, error.what()), name);
    }
  }

  template <class Target>
  void text(const std::string& name, Target& target) {
    take(name, [&](const RecordJson& value) { target = text_of(value); });
  }
  void flag(const std::string& name, bool& target) {
    take(name, [&](const RecordJson& value) {
      require(value.is_boolean(), "expected true or false");
      target = value.get<bool>();
    });
  }
  template <class Target>
  void count(const std::string& name, Target& target, int64_t low, int64_t high) {
    take(name, [&](const RecordJson& value) { target = count_of(value, low, high); });
  }
  template <class Target>
  void real(const std::string& name, Target& target, double low, double high) {
    take(name, [&](const RecordJson& value) { target = real_of(value, low, high); });
  }
  // For a field that asks for nothing if it has one of these values.
  void only(const std::string& name, const RecordJson& harmless) {
    take(name, [&](const RecordJson& value) {
      require(std::find(harmless.begin(), harmless.end(), value) != harmless.end(),
              "only {} is supported", print_record_json(harmless.front()));
    });
  }
  void ignore(const std::string& name) { taken_.insert(name); }

  void finish() const {
    for (const auto& [name, value] : object_.items()) {
      if (!value.is_null() && !taken_.contains(name))
        throw RequestError(400, format("'{:.60}' is not supported", name), format("{:.60}", name));
    }
  }

  static std::string text_of(const RecordJson& value) {
    require(value.is_string(), "expected a string");
    return value.get<std::string>();
  }
  // One string, or a list of them.
  static std::vector<std::string> texts_of(const RecordJson& value) {
    if (!value.is_array()) return {text_of(value)};
    std::vector<std::string> texts;
    for (const RecordJson& item : value) texts.push_back(text_of(item));
    return texts;
  }
  static int64_t count_of(const RecordJson& value, int64_t low, int64_t high) {
    const double number = value.is_number() ? value.get<double>() : NAN;
    require(number >= static_cast<double>(low) && number <= static_cast<double>(high) &&
                number == std::floor(number),
            "expected a whole number from {} to {}", low, high);
    return static_cast<int64_t>(number);
  }
  static float real_of(const RecordJson& value, double low, double high) {
    require(value.is_number() && value.get<double>() >= low && value.get<double>() <= high,
            "expected a number from {} to {}", low, high);
    return value.get<float>();
  }

 private:
  RecordJson object_;
  std::set<std::string> taken_;
};

Fields fields_of(std::string_view body) {
  return with_subject("the body", [&] { return Fields(parse_record_json(body)); });
}

std::vector<int32_t> tokens_of(const RecordJson& list) {
  std::vector<int32_t> tokens;
  for (const RecordJson& item : list)
    tokens.push_back(static_cast<int32_t>(Fields::count_of(item, 0, limits::kExtent)));
  return tokens;
}

// A text or a list of tokens, or a list of such.
std::vector<CompletionRequest::Prompt> prompts_of(const RecordJson& value) {
  if (!value.is_array()) return {Fields::text_of(value)};
  require(!value.empty(), "it is empty");
  if (value.front().is_number()) return {tokens_of(value)};
  std::vector<CompletionRequest::Prompt> prompts;
  for (const RecordJson& item : value) {
    item.is_array() ? prompts.emplace_back(tokens_of(item))
                    : prompts.emplace_back(Fields::text_of(item));
  }
  return prompts;
}

void read_response_format(RecordJson& value, runtime::AnswerFormat& format) {
  Fields fields(std::move(value));
  std::string type;
  fields.text("type", type);
  require(type == "text" || type == "json_object" || type == "json_schema",
          "its 'type' is text, json_object or json_schema");
  if (type == "json_object") format.schema = R"({"type": "object"})";
  if (type == "json_schema") {
    fields.take("json_schema", [&](RecordJson& named) {
      Fields parts(std::move(named));
      parts.take("schema",
                 [&](const RecordJson& schema) { format.schema = print_record_json(schema); });
      // The schema is always enforced.
      for (const char* name : {"name", "description", "strict"}) parts.ignore(name);
      parts.finish();
    });
    require(format.schema.has_value(), "it needs 'json_schema', with a 'schema'");
  }
  fields.finish();
}

runtime::ToolChoice tool_choice_of(RecordJson& value) {
  if (value.is_string()) {
    runtime::ToolChoice choice = runtime::ToolChoice::named(value.get<std::string>());
    require(choice.name.empty() && value != RecordJson(""),
            "expected auto, none, required or an object");
    return choice;
  }
  runtime::ToolChoice choice = {runtime::ToolChoice::Kind::kRequired};
  Fields fields(std::move(value));
  fields.only("type", RecordJson::array({"function"}));
  fields.take("function",
              [&](RecordJson& function) { Fields(std::move(function)).text("name", choice.name); });
  fields.finish();
  require(!choice.name.empty(), "it names no function");
  return choice;
}

void read_sampling(Fields& fields, CompletionRequest& request) {
  fields.real("temperature", request.sampling.temperature, 0, 1000);
  fields.real("top_p", request.sampling.top_p, 0, 1);
  // With 0, only the likeliest token is kept.
  if (request.sampling.top_p == 0.0f) request.sampling.top_p = 1e-9f;
  fields.count("top_k", request.sampling.top_k, 0, limits::kExtent);
  fields.real("min_p", request.sampling.min_p, 0, 1);
  fields.real("repetition_penalty", request.sampling.repetition_penalty, 0.01, 100);
  fields.real("presence_penalty", request.presence_penalty, -2, 2);
  fields.real("frequency_penalty", request.frequency_penalty, -2, 2);
  fields.take("seed", [&](const RecordJson& value) {
    require(value.is_number_integer(), "expected a whole number");
    request.seed = value.get<uint64_t>();
  });
  fields.take("logit_bias", [&](const RecordJson& value) {
    require(value.is_object(), "expected an object");
    for (const auto& [key, bias] : value.items()) {
      int32_t token = -1;
      const char* end = key.data() + key.size();
      require(std::from_chars(key.data(), end, token).ptr == end && token >= 0,
              "its keys are token ids");
      request.logit_bias[token] = Fields::real_of(bias, -100, 100);
    }
  });
}

void read_limits_and_format(Fields& fields, runtime::Query& query) {
  for (const char* name : {"max_tokens", "max_completion_tokens"})
    fields.count(name, query.options.max_tokens, 0, INT32_MAX);
  fields.take("stop", [&](const RecordJson& value) {
    query.options.stop_strings = Fields::texts_of(value);
    limits::check(query.options.stop_strings.size(), kMostStopStrings, "strings");
    for (const std::string& text : query.options.stop_strings) {
      require(!text.empty(), "one is empty");
      limits::check(text.size(), kLongestStopString, "bytes in a string");
    }
  });
  fields.take("response_format",
              [&](RecordJson& value) { read_response_format(value, query.format); });
  fields.text("regex", query.format.regex);
  fields.text("grammar", query.format.grammar);
  fields.take("choices", [&](const RecordJson& value) {
    require(value.is_array(), "expected a list");
    query.format.choices = Fields::texts_of(value);
  });
}

void read_chat(Fields& fields, CompletionRequest& request) {
  RecordJson record = RecordJson::object();
  for (const char* name : {"messages", "tools", "documents", "chat_template_kwargs"}) {
    fields.take(name, [&](RecordJson& value) {
      const bool is_list = name != std::string_view("chat_template_kwargs");
      require(is_list ? value.is_array() : value.is_object(), "expected {}",
              is_list ? "a list" : "an object");
      if (!value.empty()) append_field(record, name, std::move(value));
    });
  }
  if (!record.contains("messages"))
    throw RequestError(400, "'messages' is missing or empty", "messages");
  request.prompts = {ptq::parse_conversation(print_record_json(record))};
  runtime::Query& query = request.query;
  fields.take("tool_choice", [&](RecordJson& value) { query.tools = tool_choice_of(value); });
  fields.flag("parallel_tool_calls", query.tools.allows_several);
  bool wants_logprobs = false;
  fields.flag("logprobs", wants_logprobs);
  if (wants_logprobs) query.options.logprobs = 0;
  fields.take("top_logprobs", [&](const RecordJson& value) {
    const int64_t count = Fields::count_of(value, 0, kMostTopLogprobs);
    require(wants_logprobs || count == 0, "it needs 'logprobs': true");
    if (wants_logprobs) query.options.logprobs = count;
  });
  fields.only("modalities", RecordJson::array({RecordJson::array({"text"})}));
  fields.only("store", RecordJson::array({false}));
  fields.only("service_tier", RecordJson::array({"auto", "default"}));
}

void read_plain_completion(Fields& fields, CompletionRequest& request) {
  fields.take("prompt", [&](const RecordJson& value) { request.prompts = prompts_of(value); });
  if (request.prompts.empty()) throw RequestError(400, "'prompt' is missing", "prompt");
  fields.count("logprobs", request.query.options.logprobs, 0, kMostTopLogprobs);
  fields.flag("echo", request.echoes);
  if (request.echoes && request.streams)
    throw RequestError(400, "'echo' cannot go with 'stream'", "echo");
  request.query.scores_prompt = request.echoes && request.query.options.logprobs;
  fields.only("best_of", RecordJson::array({request.choices_for_each}));
  fields.only("suffix", RecordJson::array({""}));
}

// These label a request for its sender's own records, and ask for nothing.
void ignore_labels(Fields& fields) {
  for (const char* name : {"user", "metadata", "safety_identifier", "prompt_cache_key"})
    fields.ignore(name);
}

}  // namespace

runtime::Query CompletionRequest::query_for(const Prompt& prompt, const runtime::Model& model,
                                            uint64_t seed) const {
  runtime::Query own = query;
  own.prompt = prompt;
  own.options.seed = seed;
  own.options.sampling = runtime::sampling_of(model.generation(), sampling);
  if (!logit_bias.empty() && logit_bias.rbegin()->first >= model.spec().vocabulary)
    throw RequestError(400, "'logit_bias' names a token that the model lacks", "logit_bias");
  if (logit_bias.empty() && presence_penalty == 0 && frequency_penalty == 0) return own;
  own.options.logit_processors.emplace_back(
      [changes = logit_bias, seen = std::set<int32_t>(), presence = presence_penalty,
       frequency = frequency_penalty](std::span<const int32_t> written,
                                      std::span<float> logits) mutable {
        if (!written.empty())
          changes[written.back()] -=
              frequency + (seen.insert(written.back()).second ? presence : 0);
        for (const auto& [token, change] : changes) logits[token] += change;
      });
  return own;
}

CompletionRequest read_completion_request(std::string_view body, bool is_chat) {
  Fields fields = fields_of(body);
  CompletionRequest request = {.is_chat = is_chat};
  request.query.options.max_tokens = is_chat ? INT32_MAX : kTokensOfPlainCompletion;
  fields.text("model", request.model);
  fields.count("n", request.choices_for_each, 1, kMostChoices);
  fields.flag("stream", request.streams);
  fields.take("stream_options", [&](RecordJson& value) {
    Fields options(std::move(value));
    options.flag("include_usage", request.streams_usage);
    options.only("include_obfuscation", RecordJson::array({false}));
    options.finish();
  });
  read_sampling(fields, request);
  read_limits_and_format(fields, request.query);
  (is_chat ? read_chat : read_plain_completion)(fields, request);
  ignore_labels(fields);
  fields.finish();
  return request;
}

EmbeddingRequest read_embedding_request(std::string_view body) {
  Fields fields = fields_of(body);
  EmbeddingRequest request;
  fields.text("model", request.model);
  fields.take("input", [&](const RecordJson& value) {
    require(!value.is_array() || value.empty() || value.front().is_string(),
            "expected texts, since token ids may be those of another tokenizer");
    request.texts = Fields::texts_of(value);
    limits::check(request.texts.size(), kMostEmbeddedTexts, "texts");
  });
  if (request.texts.empty()) throw RequestError(400, "'input' is missing or empty", "input");
  fields.take("encoding_format", [&](const RecordJson& value) {
    request.is_base64 = Fields::text_of(value) == "base64";
    require(request.is_base64 || Fields::text_of(value) == "float", "expected float or base64");
  });
  fields.count("dimensions", request.dimensions, 1, limits::kExtent);
  fields.text("prompt_name", request.prompt_name);
  fields.flag("truncate", request.truncates);
  ignore_labels(fields);
  fields.finish();
  return request;
}

}  // namespace ingot::serve
