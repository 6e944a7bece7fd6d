#include <algorithm>
#include <vector>

#include "runtime/c/handles.h"
#include "runtime/encoder.h"

namespace {

using namespace ingot;
using namespace ingot::c_api;

// The arguments that all the calls have, checked.
class Call {
 public:
  Call(const ingot_model* model, runtime::Task task, const ingot_encode_options* given,
       size_t count, size_t* cut_tokens)
      : model_(not_null(model, "model")), count_(count), cut_tokens_(cut_tokens) {
    check_outside_executor();
    model_.model.spec().check_task(task);
    const ingot_encode_options options =
        options_of(given, ingot_encode_options INGOT_ENCODE_OPTIONS_INIT,
                   offsetof(ingot_encode_options, reserved) + sizeof(int32_t));
    reading_.max_tokens = count_of(options.max_tokens);
    if (options.prompt_name != nullptr) reading_.prompt_name = options.prompt_name;
    if (options.prompt != nullptr) reading_.prompt = options.prompt;
    reading_.parses_special = options.special_tokens != 0;
  }

  const runtime::Encoder& encoder() const { return *model_.encoder; }
  const runtime::ReadingOptions& reading() const { return reading_; }

  std::vector<std::string_view> views_of(const ingot_text* texts, std::string_view name) const {
    std::vector<std::string_view> views;
    for (const auto& [data, size] : array_of(texts, count_, name))
      views.push_back(text_of(data, size, "a text"));
    return views;
  }

  // The room is checked before score() runs.
  template <class Score>
  void write_scores(float* values, size_t capacity, const Score& score) const {
    const std::span<float> target = array_of(values, capacity, "the output");
    require(capacity / encoder().width() >= count_, "{} floats cannot hold {} for each of {} texts",
            capacity, encoder().width(), count_);
    const runtime::Scores scores = score();
    report(scores.cut_tokens);
    std::ranges::copy(scores.values.values(), target.begin());
  }

  void report(const std::vector<int64_t>& cuts) const {
    if (cut_tokens_ != nullptr) {
      std::ranges::copy(cuts, cut_tokens_);
    } else if (const auto cut = std::ssize(cuts) - std::ranges::count(cuts, 0); cut > 0) {
      model_.log(format("{} of {} texts were too long, and were cut.", cut, cuts.size()));
    }
  }

 private:
  const ingot_model& model_;
  size_t count_;
  size_t* cut_tokens_;
  runtime::ReadingOptions reading_;
};

}  // namespace

void ingot::c_api::open_encoder(ingot_model& model) {
  if (model.model.spec().encoder)
    model.encoder = std::make_shared<const runtime::Encoder>(
        model.model, runtime::EncoderOptions{model.backend});
}

size_t ingot_model_output_size(const ingot_model* model) {
  return model == nullptr || !model->encoder ? 0 : model->encoder->width();
}

const char* ingot_model_label(const ingot_model* model, size_t index) {
  if (model == nullptr || !model->encoder) return nullptr;
  const std::vector<std::string>& labels = model->encoder->spec().labels;
  return index < labels.size() ? labels[index].c_str() : nullptr;
}

ingot_status ingot_embed(const ingot_model* model, const ingot_text* texts, size_t count,
                         const ingot_encode_options* options, float* embeddings, size_t capacity,
                         size_t* cut_tokens) {
  return guarded([&] {
    const Call call(model, runtime::Task::kEmbed, options, count, cut_tokens);
    call.write_scores(embeddings, capacity, [&] {
      return call.encoder().embed(call.views_of(texts, "texts"), call.reading());
    });
  });
}

ingot_status ingot_classify(const ingot_model* model, const ingot_text* texts,
                            const ingot_text* seconds, size_t count,
                            const ingot_encode_options* options, float* scores, size_t capacity,
                            size_t* cut_tokens) {
  return guarded([&] {
    const Call call(model, runtime::Task::kClassify, options, count, cut_tokens);
    call.write_scores(scores, capacity, [&] {
      return call.encoder().classify(
          call.views_of(texts, "texts"),
          seconds == nullptr ? std::vector<std::string_view>() : call.views_of(seconds, "seconds"),
          call.reading());
    });
  });
}

ingot_status ingot_rerank(const ingot_model* model, ingot_text query, const ingot_text* documents,
                          size_t count, const ingot_encode_options* options, float* scores,
                          size_t capacity, size_t* cut_tokens) {
  return guarded([&] {
    const Call call(model, runtime::Task::kClassify, options, count, cut_tokens);
    call.write_scores(scores, capacity, [&] {
      return call.encoder().rerank(text_of(query.data, query.size, "query"),
                                   call.views_of(documents, "documents"), call.reading());
    });
  });
}

ingot_status ingot_tag(const ingot_model* model, const ingot_text* texts, size_t count,
                       const ingot_encode_options* options, ingot_span* spans, size_t capacity,
                       size_t* span_count, size_t* cut_tokens) {
  return guarded([&] {
    const Call call(model, runtime::Task::kTag, options, count, cut_tokens);
    const std::span<ingot_span> target = array_of(spans, capacity, "spans");
    not_null(span_count, "span_count");
    const runtime::Tags tags = call.encoder().tag(call.views_of(texts, "texts"), call.reading());
    std::vector<ingot_span> found;
    for (size_t text = 0; text < count; ++text) {
      // A span's label is the end of a string, and so has that string's NUL after it.
      for (const auto& [bytes, label, score] : tags.spans[text]) {
        // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
        found.push_back({text, bytes.begin, bytes.end, label.data(), score, 0});
      }
    }
    report_size(found.size(), capacity, span_count);
    call.report(tags.cut_tokens);
    std::ranges::copy(found, target.begin());
  });
}
