#include "ptq/job/encoder_job.h"

#include <string>
#include <utility>
#include <vector>

#include "core/io/limits.h"
#include "core/random.h"
#include "ptq/data/reader.h"
#include "ptq/job/outputs.h"
#include "ptq/job/recipe_choice.h"
#include "ptq/plan.h"
#include "runtime/encoder.h"

namespace ingot::ptq {
namespace {

// A text has at least this many tokens, with its marks.
constexpr int64_t kShortestText = 3;

// Keeps an even sample of the texts that it is offered, as the encoder reads them.
class Reservoir {
 public:
  Reservoir(runtime::Encoder encoder, int64_t size, uint64_t seed)
      : encoder_(std::move(encoder)), size_(size), random_(seed) {}

  void offer(std::string_view text) {
    if (text.find_first_not_of(" \t") == std::string_view::npos) return;
    const int64_t place = random_.below(++offered_);
    if (offered_ <= size_) {
      texts_.push_back(encoder_.read(text).tokens);
    } else if (place < size_) {
      texts_[place] = encoder_.read(text).tokens;
    }
  }

  Windows shuffled() && {
    random_.shuffle(texts_);
    return std::move(texts_);
  }

 private:
  runtime::Encoder encoder_;
  int64_t size_;
  Random random_;
  int64_t offered_ = 0;
  Windows texts_;
};

Windows sample_texts(const std::string& path, const Request& request, const Job& job,
                     Reservoir sample) {
  std::string line;  // Of a plain text, as far as it has been read.
  const auto take_block = [&](std::string_view block) {
    for (size_t end = 0; (end = block.find('\n')) != std::string_view::npos;
         block.remove_prefix(end + 1))
      sample.offer(std::exchange(line, {}).append(block.substr(0, end)));
    line += block;
    limits::check(line.size(), limits::kRecordBytes, "bytes in a line");
  };
  const auto take_record = [&](const Record& record) {
    const auto* document = std::get_if<Document>(&record);
    require(document != nullptr,
            "an encoder calibrates on single texts; name their field with --text-column");
    sample.offer(document->text);
  };
  read_data(path, {request.text_column}, {take_block, take_record}, job.progress("reading"));
  sample.offer(line);
  return std::move(sample).shuffled();
}

}  // namespace

Recipe encoder_recipe(const Request& request, const runtime::Model& model) {
  runtime::runnable_encoder_of(model);
  RecipeChoice choice = request.recipe;
  if (leaves_grids_open(choice)) choice.scheme = "w8a8";
  Recipe recipe = checked_recipe(choice, resolved);
  for (const auto& [is_asked, what] :
       {std::pair(has_budget(recipe), "--size or --bits"),
        {names_gguf(request.output) || is_for_gguf(recipe), "GGUF"},
        {!request.prompts.empty(), "--prompts"},
        {request.report.has_value(), "--report"},
        {request.own_text.has_value(), "--own-text"},
        {request.chat.format || !request.chat.variables.empty(), "a chat template"}}) {
    if (is_asked) fail(ErrorCode::kUnsupported, "{} is not supported for an encoder", what);
  }
  return recipe;
}

Windows encoder_windows(const Request& request, const Job& job, const runtime::Model& model,
                        int64_t tokens) {
  require(request.data.has_value(),
          "this scheme or method calibrates, and an encoder writes no text of its own; give --data "
          "with texts like those that it will read, or leave out --scheme and --method");
  Windows windows = sample_texts(
      request.data.value_or(""), request, job,
      {runtime::Encoder(model, {job.make_backend()}), tokens / kShortestText, request.seed});
  size_t kept = 0;
  for (; kept < windows.size() && tokens > 0; tokens -= std::ssize(windows[kept++]))
    model.check_rows(windows[kept]);
  windows.resize(kept);
  return windows;
}

}  // namespace ingot::ptq
