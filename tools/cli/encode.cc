// The verbs of encoders: `embed`, `classify` and `rerank`.

#include <algorithm>
#include <charconv>
#include <numeric>
#include <ranges>

#include "core/io/safetensors.h"
#include "core/io/text_file.h"
#include "core/stopwatch.h"
#include "ptq/job/inputs.h"
#include "ptq/job/outputs.h"
#include "qat/job/open_model.h"
#include "runtime/encoder.h"
#include "runtime/text/utf8.h"
#include "tools/cli/commands.h"
#include "tools/cli/report_text.h"

namespace ingot::cli {
namespace {

using runtime::Task;

// A blank line is a text too, so that result i is always that of line i. Those at the end are not.
std::vector<std::string> read_lines(const std::string& path) {
  const std::string file = read_text_file(path);
  std::vector<std::string> lines;
  for (const auto& line : std::views::split(file, '\n')) {
    lines.emplace_back(line.begin(), line.end());
    with_subject(format("{}, line {}", path, lines.size()), [&] {
      runtime::check_utf8(lines.back());
      require(lines.back().find('\r') == std::string::npos,
              "it has a CR that no LF follows; save the file with LF or CRLF at the ends of lines");
    });
  }
  while (!lines.empty() && lines.back().find_first_not_of(" \t") == std::string::npos)
    lines.pop_back();
  require(!lines.empty(), "{} is empty: it holds no text", path);
  return lines;
}

// The JSON number with the fewest digits that gives this float back.
Json short_number(float value) {
  const std::string text = format("{}", value);
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

Json row_of(const Tensor& values, int64_t row) {
  Json numbers = Json::array();
  for (const float value : std::span(values.row(row), values.columns()))
    numbers.push_back(short_number(value));
  return numbers;
}

runtime::Encoder open_encoder(const std::string& source, const ptq::Job& job, Task task) {
  runtime::Model model = qat::open_model(source, job);
  // One verb serves both kinds of labels.
  if (task != Task::kClassify || model.spec().task() != Task::kTag) model.spec().check_task(task);
  return runtime::Encoder(std::move(model), {job.make_backend()});
}

// One call of a verb: its texts, and the encoder for them.
class Encoding {
 public:
  Encoding(const CommonFlags& common, const EncodeFlags& flags, Task task)
      : job_(*common.job),
        flags_(flags),
        lines_(flags.file ? read_lines(*flags.file) : flags.texts),
        texts_(lines_.begin(), lines_.end()),
        source_(ptq::locate_model(common.model, job_)),
        encoder_(open_encoder(source_, job_, task)) {}

  const runtime::Encoder& encoder() const { return encoder_; }
  const std::string& source() const { return source_; }
  runtime::Encoder::Texts texts() const { return texts_; }
  runtime::ReadingOptions options() const {
    return {flags_.max_tokens, flags_.prompt_name, flags_.prompt, flags_.special_tokens,
            job_.progress("encoding")};
  }

  // What every verb says, once the texts have run.
  Report begin_report(const std::vector<int64_t>& cuts) const {
    if (const auto first = std::ranges::find_if(cuts, std::identity()); first != cuts.end()) {
      job_.note(
          format("Texts that were too long, and were cut: {} of {}. The first is number {}, which "
                 "lost {} tokens.",
                 std::ranges::count_if(cuts, std::identity()), cuts.size(),
                 first - cuts.begin() + 1, *first));
    }
    return {{{"seconds", watch_.seconds()}, {"cut_tokens", cuts}}};
  }

 private:
  const ptq::Job& job_;
  const EncodeFlags& flags_;
  std::vector<std::string> lines_;
  std::vector<std::string_view> texts_;
  std::string source_;
  runtime::Encoder encoder_;
  Stopwatch watch_;
};

Report tag(const Encoding& encoding) {
  const runtime::Tags tags = encoding.encoder().tag(encoding.texts(), encoding.options());
  Report report = encoding.begin_report(tags.cut_tokens);
  for (size_t i = 0; i < tags.spans.size(); ++i) {
    const std::string_view text = encoding.texts()[i];
    // Places count characters, as Python indexes a string.
    const auto characters = [&](size_t bytes) {
      return std::ranges::count_if(text.substr(0, bytes), runtime::starts_character);
    };
    for (const char* key : {"labels", "scores", "spans"}) report.json[key].push_back(Json::array());
    for (const auto& [bytes, label, score] : tags.spans[i]) {
      const std::string_view words = text.substr(bytes.begin, bytes.end - bytes.begin);
      report.json["labels"].back().push_back(label);
      report.json["scores"].back().push_back(short_number(score));
      report.json["spans"].back().push_back({{"label", label},
                                             {"score", short_number(score)},
                                             {"text", words},
                                             {"start", characters(bytes.begin)},
                                             {"end", characters(bytes.end)}});
      report.text +=
          format("{}\t{}\t{:.4f}\t{}\n", i + 1, printable(label), score, printable(words));
    }
  }
  return report;
}

}  // namespace

Report run_embed(const CommonFlags& common, const EncodeFlags& flags) {
  const Encoding encoding(common, flags, Task::kEmbed);
  if (flags.output) ptq::check_output(*common.job, *flags.output, {flags.file, encoding.source()});
  const auto [values, cuts] = encoding.encoder().embed(encoding.texts(), encoding.options());
  Report report = encoding.begin_report(cuts);
  if (flags.output) {
    const auto finish_the_file = common.job->defer_exit();
    write_safetensors(*flags.output, {{{"embeddings", values}}});
    report.json["output"] = *flags.output;
    report.text = format("Wrote {} embeddings of {} values to {}.\n", values.rows(),
                         values.columns(), *flags.output);
    return report;
  }
  for (int64_t row = 0; row < values.rows(); ++row) {
    if (common.json) {
      report.json["embeddings"].push_back(row_of(values, row));
      continue;
    }
    for (const float value : std::span(values.row(row), values.columns()))
      report.text += format("{} ", value);
    report.text.back() = '\n';
  }
  return report;
}

Report run_classify(const CommonFlags& common, const EncodeFlags& flags) {
  const std::vector<std::string> seconds =
      flags.pairs_file ? read_lines(*flags.pairs_file) : std::vector<std::string>();
  const Encoding encoding(common, flags, Task::kClassify);
  const runtime::EncoderSpec& spec = encoding.encoder().spec();
  if (spec.task == Task::kTag) {
    require(seconds.empty(),
            "this model labels the tokens of single texts, so it takes no --pairs");
    return tag(encoding);
  }
  const auto [values, cuts] = encoding.encoder().classify(
      encoding.texts(), std::vector<std::string_view>(seconds.begin(), seconds.end()),
      encoding.options());
  Report report = encoding.begin_report(cuts);
  report.json["all_labels"] = spec.labels;
  for (int64_t row = 0; row < values.rows(); ++row) {
    const float* best = std::max_element(values.row(row), values.row(row + 1));
    const std::string& label = spec.labels[best - values.row(row)];
    report.json["labels"].push_back(label);
    report.json["scores"].push_back(short_number(*best));
    report.json["all_scores"].push_back(row_of(values, row));
    report.text += format("{}\t{:.4f}\n", printable(label), *best);
  }
  return report;
}

Report run_rerank(const CommonFlags& common, const EncodeFlags& flags) {
  const Encoding encoding(common, flags, Task::kClassify);
  const runtime::Scores scores =
      encoding.encoder().rerank(flags.query, encoding.texts(), encoding.options());
  const std::span<const float> values = scores.values.values();
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return values[i]; });
  order.resize(std::min(std::ssize(order), flags.top));
  Report report = encoding.begin_report(scores.cut_tokens);
  report.json["scores"] = row_of(scores.values.reshaped({1, std::ssize(values)}), 0);
  report.json["order"] = order;
  for (const size_t i : order)
    report.text += format("{}\t{:.4f}\t{}\n", i + 1, values[i], printable(encoding.texts()[i]));
  return report;
}

}  // namespace ingot::cli
