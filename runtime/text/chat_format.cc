#include "runtime/text/chat_format.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "core/error.h"
#include "runtime/text/unicode.h"
#include "runtime/text/utf8.h"

namespace ingot::runtime {
namespace {

// Only a special token will do, since a message could spell any other.
std::optional<int32_t> control_token(const Tokenizer& tokenizer, std::string_view spelling) {
  const std::vector<int32_t> ids = tokenizer.encode(spelling, {.post_process = false});
  if (ids.size() != 1 || !tokenizer.is_special(ids[0])) return std::nullopt;
  return ids[0];
}

struct Writer {
  void control(std::string_view spelling, bool is_answer = false) {
    append(tokenizer.encode(spelling, {.post_process = false}), is_answer);
  }

  void text(std::string_view words, bool is_answer = false) {
    EncodeOptions options = {.post_process = false, .parse_special = false};
    if (!tokens.ids.empty()) options.after = tokens.ids.back();
    append(tokenizer.encode(words, options), is_answer);
  }

  // `header` is the plain text between the last control token and the content.
  void turn(Role role, std::string header, std::string_view content, std::string_view end) {
    const bool is_answer = role == Role::kAssistant;
    if (is_answer) text(std::exchange(header, {}));
    text(header.append(content), is_answer);
    control(end, is_answer);
  }

  void append(const std::vector<int32_t>& ids, bool is_answer) {
    tokens.ids.insert(tokens.ids.end(), ids.begin(), ids.end());
    tokens.is_answer.resize(tokens.ids.size(), is_answer);
  }

  const Tokenizer& tokenizer;
  std::string_view date;
  ChatTokens tokens;
};

void write_chatml(std::span<const Message> messages, Writer& out) {
  for (const Message& message : messages) {
    out.control("<|im_start|>");
    out.turn(message.role, format("{}\n", name_of(message.role)), message.content, "<|im_end|>");
    out.text("\n");
  }
}

std::string_view trimmed(std::string_view text) {
  check_utf8(text);
  text.remove_prefix(skip_forward(text, 0, is_space));
  return text.substr(0, skip_backward(text, text.size(), is_space));
}

void write_llama3(std::span<const Message> messages, Writer& out) {
  const auto write_turn = [&](Role role, std::string header, std::string_view content) {
    out.control("<|start_header_id|>");
    out.text(name_of(role));
    out.control("<|end_header_id|>");
    out.turn(role, std::move(header), trimmed(content), "<|eot_id|>");
  };
  out.control("<|begin_of_text|>");
  if (!out.date.empty()) {
    const bool has_system = !messages.empty() && messages.front().role == Role::kSystem;
    write_turn(Role::kSystem,
               format("\n\nCutting Knowledge Date: December 2023\nToday Date: {}\n\n", out.date),
               has_system ? std::string_view(messages.front().content) : "");
    messages = messages.subspan(has_system ? 1 : 0);
  }
  for (const Message& message : messages) write_turn(message.role, "\n\n", message.content);
}

// Removes the system message, if one comes first, and checks that the others alternate.
std::optional<std::string> take_system(std::span<const Message>& messages, std::string_view name) {
  std::optional<std::string> system;
  if (!messages.empty() && messages.front().role == Role::kSystem) {
    system = messages.front().content;
    messages = messages.subspan(1);
  }
  for (size_t i = 0; i < messages.size(); ++i) {
    require(messages[i].role == (i % 2 == 0 ? Role::kUser : Role::kAssistant),
            "in the {} format, user and assistant take turns after one optional system "
            "message; this {} message is out of turn",
            name, name_of(messages[i].role));
  }
  return system;
}

// The system message leads the user's first one. "[INST]" is ordinary text.
void write_llama2(std::span<const Message> messages, Writer& out) {
  const std::optional<std::string> system = take_system(messages, "llama2");
  for (size_t i = 0; i < messages.size(); ++i) {
    const Role role = messages[i].role;
    const std::string& content = messages[i].content;
    if (role == Role::kUser) {
      const std::string lead = system && i == 0 ? format("<<SYS>>\n{}\n<</SYS>>\n\n", *system) : "";
      out.control("<s>");
      out.text(format("[INST] {} [/INST]", trimmed(lead + content)));
    } else {
      out.turn(role, "", format(" {} ", trimmed(content)), "</s>");
    }
  }
}

// There is no system turn: that message leads the user's last one. Mistral 7B v0.3 differs from
// NeMo, whose tokenizer is byte-level, in that it trims answers and puts a space before each turn.
void write_mistral(std::span<const Message> messages, Writer& out) {
  const std::optional<std::string> system = take_system(messages, "mistral");
  const bool spaced = out.tokenizer.style() == TokenizerStyle::kSentencePiece;
  out.control("<s>");
  for (size_t i = 0; i < messages.size(); ++i) {
    const Role role = messages[i].role;
    const std::string& content = messages[i].content;
    if (role == Role::kUser) {
      std::string lead = spaced ? " " : "";
      if (system && i + 2 >= messages.size()) lead += *system + "\n\n";
      out.control("[INST]");
      out.turn(role, lead, content, "[/INST]");
    } else {
      out.turn(role, "", spaced ? format(" {}", trimmed(content)) : content, "</s>");
    }
  }
}

struct Layout {
  std::string_view name;
  std::array<std::string_view, 4> controls;  // All that `write` uses; the rest are empty.
  void (*write)(std::span<const Message>, Writer&);
  bool recognizable = true;  // False if models with other formats have the same control tokens.

  // The first control token that the tokenizer lacks. Empty if it has them all.
  std::string_view missing_from(const Tokenizer& tokenizer) const {
    for (const std::string_view spelling : controls) {
      if (!spelling.empty() && !control_token(tokenizer, spelling)) return spelling;
    }
    return {};
  }
};

constexpr std::array kLayouts = {
    Layout{"chatml", {"<|im_start|>", "<|im_end|>"}, write_chatml},
    Layout{"llama2", {"<s>", "</s>"}, write_llama2, /*recognizable=*/false},
    Layout{"llama3",
           {"<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"},
           write_llama3},
    Layout{"mistral", {"<s>", "</s>", "[INST]", "[/INST]"}, write_mistral},
};

std::string_view name_fitting(const Tokenizer& tokenizer) {
  std::string_view found;
  for (const Layout& layout : kLayouts) {
    if (!layout.recognizable || !layout.missing_from(tokenizer).empty()) continue;
    require(found.empty(), "the tokenizer fits both {} and {}; name the chat format", found,
            layout.name);
    found = layout.name;
  }
  if (found.empty()) {
    fail(ErrorCode::kUnsupported,
         "the tokenizer has the special tokens of no chat format that Ingot recognizes; llama2, "
         "which has none of its own, must be named");
  }
  return found;
}

}  // namespace

std::vector<std::string> ChatFormat::names() {
  std::vector<std::string> all(kLayouts.size());
  std::ranges::transform(kLayouts, all.begin(), &Layout::name);
  return all;
}

ChatFormat::ChatFormat(Tokenizer tokenizer, std::string_view name, std::string date)
    : tokenizer_(std::move(tokenizer)), date_(std::move(date)) {
  if (name.empty()) name = name_fitting(tokenizer_);
  layout_ = std::ranges::find(kLayouts, name, &Layout::name) - kLayouts.begin();
  require(layout_ < kLayouts.size(), "unknown chat format '{}'", name);
  const std::string_view missing = kLayouts[layout_].missing_from(tokenizer_);
  require(missing.empty(),
          "the {} chat format needs the special token {}, which the tokenizer lacks", name,
          missing);
}

std::string_view ChatFormat::name() const { return kLayouts[layout_].name; }

ChatTokens ChatFormat::encode(std::span<const Message> messages) const {
  Writer out = {tokenizer_, date_};
  kLayouts[layout_].write(messages, out);
  return std::move(out.tokens);
}

ChatPrompt ChatFormat::prompt(std::vector<Message> messages) const {
  messages.push_back({Role::kAssistant, ""});
  auto [ids, is_answer] = encode(messages);
  const auto last = std::find(is_answer.rbegin(), is_answer.rend(), true);
  const int32_t end_of_answer = ids[is_answer.rend() - last - 1];
  ids.resize(is_answer.rend() - std::find(last, is_answer.rend(), false));
  return {std::move(ids), end_of_answer};
}

}  // namespace ingot::runtime
