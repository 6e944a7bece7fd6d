#include "runtime/constraints/compiler.h"

#include <json_schema_converter.h>
#include <xgrammar/xgrammar.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <ctime>
#include <list>
#include <mutex>
#include <utility>

#include "core/arithmetic.h"
#include "core/error.h"

// xgrammar's log. It warns where it goes on without a part of what was asked.
namespace xgrammar {

void LogFatalImpl(const std::string& /*file*/, int /*line*/, const std::string& message) {
  constexpr std::string_view kAfterCondition = ") is false: ";
  const size_t at = message.find(kAfterCondition);
  ingot::fail(ingot::ErrorCode::kInvalidArgument, "{:.300}",
              message.substr(at == std::string::npos ? 0 : at + kAfterCondition.size()));
}

namespace {
constinit thread_local std::string* first_warning = nullptr;  // Where a compilation wants it.
}

void LogMessageImpl(const std::string& /*file*/, int /*line*/, int level,
                    const std::string& message) {
  if (level >= XGRAMMAR_LOG_LEVEL_WARNING && first_warning != nullptr && first_warning->empty())
    *first_warning = message;
}

}  // namespace xgrammar

namespace ingot::runtime {
namespace {

constexpr size_t kKeptConstraints = 32;
constexpr int64_t kMostCachedBytes = 64 << 20;  // Of rules that grammars share.

// An ambiguous grammar takes ever longer for each token, and holds up its whole batch. So following
// one answer may take only this much processor time.
constexpr double kSecondsForAnswer = 5;
constexpr double kSecondsForEachToken = 0.02;

double thread_seconds() {
  timespec now = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

// A bit for each token, in xgrammar's layout. One more token follows the model's own, and stands
// for the end of the text.
using Mask = std::vector<uint32_t>;

bool has(const Mask& mask, int64_t token) { return (mask[token / 32] >> (token % 32) & 1) != 0; }

// xgrammar's negated classes let through bytes that are no UTF-8, so that is followed here. A state
// is what the character under way still needs: that many bytes, of which the next lies in a range.
struct Utf8Need {
  int count;
  uint8_t low;
  uint8_t high;
};
constexpr auto kUtf8Needs = std::to_array<Utf8Need>({{0, 0, 0},
                                                     {1, 0x80, 0xBF},
                                                     {2, 0x80, 0xBF},
                                                     {3, 0x80, 0xBF},
                                                     {2, 0xA0, 0xBF},
                                                     {2, 0x80, 0x9F},
                                                     {3, 0x90, 0xBF},
                                                     {3, 0x80, 0x8F}});

// -1 if the bytes cannot come in that state.
int utf8_state_after(int state, std::string_view bytes) {
  for (const uint8_t byte : bytes) {
    if (state != 0) {
      const Utf8Need& need = kUtf8Needs[state];
      if (byte < need.low || byte > need.high) return -1;
      state = need.count - 1;
    } else if (byte >= 0x80) {
      if (byte < 0xC2 || byte > 0xF4) return -1;
      const int plain = byte < 0xE0 ? 1 : byte < 0xF0 ? 2 : 3;
      state = byte == 0xE0 ? 4 : byte == 0xED ? 5 : byte == 0xF0 ? 6 : byte == 0xF4 ? 7 : plain;
    }
  }
  return state;
}

// For each of those states, the tokens that may be written at all.
using Writable = std::array<Mask, kUtf8Needs.size()>;

void allow(int32_t token, std::string_view text, Writable& writable) {
  for (int state = 0; state < std::ssize(writable); ++state) {
    if (utf8_state_after(state, text) >= 0) writable[state][token / 32] |= 1U << (token % 32);
  }
}

template <class Work>
auto without_warnings(const Work& work) {
  std::string warning;
  xgrammar::first_warning = &warning;
  const auto forget = [](std::string* /*warning*/) { xgrammar::first_warning = nullptr; };
  const std::unique_ptr<std::string, decltype(forget)> listening(&warning, forget);
  try {
    auto result = work();
    if (warning.empty()) return result;
  } catch (const xgrammar::XGrammarError& error) {
    fail(ErrorCode::kInvalidArgument, "{:.300}", error.what());
  }
  fail(ErrorCode::kUnsupported, "it cannot be enforced, since xgrammar reports: {:.300}", warning);
}

class Compiled final : public Constraint, public std::enable_shared_from_this<Compiled> {
 public:
  Compiled(xgrammar::CompiledGrammar grammar, Writable writable, int32_t end)
      : grammar_(std::move(grammar)), writable_(std::move(writable)), end_(end) {}

  std::unique_ptr<Matcher> start() const override {
    return std::make_unique<Follower>(shared_from_this());
  }

 private:
  class Follower final : public Matcher {
   public:
    explicit Follower(std::shared_ptr<const Compiled> owner)
        : owner_(std::move(owner)),
          matcher_(owner_->grammar_),
          mask_(owner_->writable_[0].size()) {}

    void restrict(std::span<float> logits, std::span<const int32_t> stop_tokens) override {
      require(std::ssize(logits) == owner_->end_, "the constraint was made for another vocabulary");
      find_mask();
      std::vector<std::pair<int32_t, float>> stops;
      for (const int32_t token : stop_tokens) {
        if (token >= 0 && token < owner_->end_)
          stops.emplace_back(token, may_end_ ? logits[token] : -INFINITY);
      }
      for (size_t first = 0; first < logits.size(); first += 32) {
        const std::span<float> run =
            logits.subspan(first, std::min<size_t>(32, logits.size() - first));
        uint32_t forbidden = ~mask_[first / 32];
        if (forbidden == UINT32_MAX) std::ranges::fill(run, -INFINITY);
        for (; forbidden != 0 && forbidden != UINT32_MAX; forbidden &= forbidden - 1) {
          if (const size_t at = std::countr_zero(forbidden); at < run.size()) run[at] = -INFINITY;
        }
      }
      for (const auto& [token, logit] : stops) logits[token] = logit;
    }

    void accept(int32_t token) override {
      has_mask_ = false;
      seconds_left_ += kSecondsForEachToken;
      charge([&] {
        require(matcher_.AcceptToken(token), "the constraint does not allow token {} here", token);
      });
      utf8_state_ = utf8_state_after(utf8_state_,
                                     owner_->grammar_.GetTokenizerInfo().GetDecodedVocab()[token]);
      require(utf8_state_ >= 0, "token {} would break a character", token);
    }

    bool is_over() override {
      if (!matcher_.IsCompleted()) return false;
      find_mask();
      return may_end_ && std::ranges::all_of(mask_, std::logical_not());
    }

   private:
    template <class Work>
    void charge(const Work& work) {
      if (seconds_left_ < 0) {
        fail(ErrorCode::kUnsupported,
             "the format is too slow to follow; write it so that a text matches in only one way");
      }
      seconds_left_ += thread_seconds();
      work();
      seconds_left_ -= thread_seconds();
    }

    void find_mask() {
      if (has_mask_) return;
      int64_t size = std::ssize(mask_);
      DLTensor view = {.data = mask_.data(),
                       .device = {kDLCPU, 0},
                       .ndim = 1,
                       .dtype = xgrammar::GetBitmaskDLType(),
                       .shape = &size};
      charge([&] { matcher_.FillNextTokenBitmask(&view); });
      may_end_ = has(mask_, owner_->end_) && utf8_state_ == 0;
      std::ranges::transform(mask_, owner_->writable_.at(utf8_state_), mask_.begin(),
                             std::bit_and());
      has_mask_ = true;
    }

    std::shared_ptr<const Compiled> owner_;
    xgrammar::GrammarMatcher matcher_;
    Mask mask_;  // Of what may come next, without the end.
    bool has_mask_ = false;
    bool may_end_ = false;
    int utf8_state_ = 0;
    double seconds_left_ = kSecondsForAnswer;
  };

  xgrammar::CompiledGrammar grammar_;
  Writable writable_;
  int32_t end_;
};

xgrammar::TokenizerInfo vocabulary_of(const Tokenizer& tokenizer, int32_t logits) {
  std::vector<std::string> texts(logits);
  for (int32_t token = 0; token < logits; ++token) texts[token] = tokenizer.bytes_of(token);
  texts.emplace_back("end");
  return {texts, xgrammar::VocabType::RAW, logits + 1, std::vector{logits}};
}

}  // namespace

struct GrammarCompiler::Parts {
  int32_t logits;
  xgrammar::GrammarCompiler compiler;
  Writable ordinary;  // The tokens that have a text, and are not special.
  std::vector<std::pair<int32_t, std::string>> special;
  std::mutex mutex;
  std::list<std::pair<GrammarSource, std::shared_ptr<const Constraint>>> kept;  // The latest first.
};

GrammarCompiler::GrammarCompiler(const Tokenizer& tokenizer, int64_t logits)
    : parts_(new Parts{static_cast<int32_t>(logits),
                       {vocabulary_of(tokenizer, static_cast<int32_t>(logits)), /*max_threads=*/1,
                        /*cache_enabled=*/true, kMostCachedBytes,
                        /*enable_dynamic_compilation=*/true}}) {
  parts_->ordinary.fill(Mask(ceil_div(logits + 1, 32)));
  for (int32_t token = 0; token < logits; ++token) {
    std::string text = tokenizer.bytes_of(token);
    if (text.empty()) continue;
    if (tokenizer.is_special(token)) {
      parts_->special.emplace_back(token, std::move(text));
    } else {
      allow(token, text, parts_->ordinary);
    }
  }
}

GrammarCompiler::~GrammarCompiler() = default;

std::shared_ptr<const Constraint> GrammarCompiler::compile(const GrammarSource& source) const {
  auto& kept = parts_->kept;
  {
    const std::lock_guard lock(parts_->mutex);
    if (const auto found =
            std::ranges::find(kept, source, [](auto& each) -> auto& { return each.first; });
        found != kept.end()) {
      kept.splice(kept.begin(), kept, found);
      return found->second;
    }
  }
  xgrammar::CompiledGrammar grammar = without_warnings([&] {
    std::vector<xgrammar::Grammar> parts;
    for (const std::string& part : source.parts) parts.push_back(xgrammar::Grammar::FromEBNF(part));
    return parts_->compiler.CompileGrammar(parts.size() == 1 ? parts.front()
                                                             : xgrammar::Grammar::Concat(parts));
  });
  Writable writable = parts_->ordinary;
  for (const auto& [token, text] : parts_->special) {
    if (source.markers.find(text) != std::string::npos) allow(token, text, writable);
  }
  auto constraint =
      std::make_shared<const Compiled>(std::move(grammar), std::move(writable), parts_->logits);
  const std::lock_guard lock(parts_->mutex);
  kept.emplace_front(source, constraint);
  if (kept.size() > kKeptConstraints) kept.pop_back();
  return constraint;
}

std::string regex_of_integers(int64_t first, int64_t last) {
  return xgrammar::GenerateRangeRegex(first, last);
}

std::string regex_of_numbers(double first, bool lacks_first, double last, bool lacks_last) {
  return xgrammar::GenerateFloatRangeRegex(first, last, lacks_first, lacks_last);
}

}  // namespace ingot::runtime
