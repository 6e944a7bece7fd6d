#include "qat/training_report.h"

#include <cmath>

#include "core/error.h"
#include "ptq/report/html.h"

namespace ingot::report {
namespace {

std::string card(std::string_view title, const std::string& content) {
  return ingot::format("<div class='card'><h3>{}</h3>\n{}</div>\n", escape(title), content);
}

std::string bar_card(std::string_view title, const Comparison& comparison,
                     double (*figure)(const ComparedModel&)) {
  std::vector<Bar> bars;
  for (const ComparedModel& model : comparison.models) {
    const bool is_trained = &model == &comparison.models.back();
    bars.push_back({model.label, figure(model), number(figure(model), "", 4),
                    is_trained ? Color::kBlue : Color::kGray});
  }
  return card(title, draw_bars(bars));
}

std::string curve_card(std::string_view title, const std::vector<Curve>& curves) {
  return card(title, draw_curves(curves, "Step", title));
}

std::string answers_section(const Comparison& comparison) {
  if (comparison.questions == 0) return {};
  std::string out = ingot::format(
      "<h2>Answers</h2>\n<p>To {} held-out records, each asked alone.</p>\n<div "
      "class='card scroll'><table>\n<tr><th class='text'>Model</th><th>Loss on the "
      "answers</th><th>Exactly "
      "right</th><th>End by themselves</th></tr>\n",
      comparison.questions);
  for (const ComparedModel& model : comparison.models) {
    if (!model.exact_match || !model.ended) continue;
    out += ingot::format("<tr><td class='text'>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
                         escape(model.label), number(std::log(model.perplexity)),
                         share_text(*model.exact_match, comparison.questions),
                         share_text(*model.ended, comparison.questions));
  }
  out += "</table></div>\n";
  const auto part = [](std::string_view title, std::string_view text) {
    return ingot::format("<h3>{}</h3>\n<pre>\n{}</pre>\n", title, escape(text));
  };
  for (const AnswerSample& sample : comparison.samples) {
    out += "<div class='card'>" + part("Prompt", sample.prompt) + part("Target", sample.target) +
           (sample.float_answer ? part("Float", *sample.float_answer) : "") +
           part(ingot::format("QAT: {}", sample.outcome()), sample.answer) + "</div>\n";
  }
  return out;
}

std::string encoders_section(const Comparison& comparison) {
  std::string out = ingot::format(
      "<p>Scored on {} held-out examples of {}.</p>\n<div class='card scroll'><table>\n<tr><th "
      "class='text'>Model</th><th>MB</th>",
      comparison.examples, escape(comparison.source));
  for (const Figure& figure : comparison.models.back().figures)
    out += ingot::format("<th>{}</th>", escape(figure.label));
  for (const ComparedModel& model : comparison.models) {
    out += ingot::format("</tr>\n<tr><td class='text'>{}</td><td>{}</td>", escape(model.label),
                         number(static_cast<double>(model.bytes) / 1e6));
    for (const Figure& figure : model.figures) out += ingot::format("<td>{}</td>", figure.text());
  }
  return out + "</tr>\n</table></div>\n";
}

std::string curves_section(const TrainingReport& report) {
  return ingot::format(
      "<h2>Curves</h2>\n{}<div class='grid'>{}{}</div>\n",
      curve_card(report.loss, {{"Training", Color::kGray, report.losses},
                               {"Validation", Color::kBlue, report.validation_losses}}),
      curve_card("Learning rate", {{"Of float parameters", Color::kOrange, report.learning_rates}}),
      curve_card("Gradient norm", {{"Before clipping", Color::kOrange, report.gradient_norms}}));
}

}  // namespace

std::string share_text(double share, int64_t count) {
  return ingot::format("{} of {}", std::llround(share * static_cast<double>(count)), count);
}

std::string Comparison::verdict() const {
  constexpr double kFewestEnded = 0.9;
  if (models.empty()) return "Nothing was held out, so the models were not compared.";
  const ComparedModel& trained = models.back();
  std::string text;
  if (has_measure) {
    const Figure& own = trained.figures.front();
    text = ingot::format("QAT's {} is {}", own.label, own.text());
    text += models.size() > 1 ? ingot::format(", and {}'s {}. ", models.front().label,
                                              models.front().figures.front().text())
                              : ".";
  }
  if (models.size() == 1) return text;
  if (trained.exact_match) {
    text = ingot::format("QAT answers {} exactly, and float {}. ",
                         share_text(*trained.exact_match, questions),
                         share_text(models.front().exact_match.value_or(0), questions));
  }
  if (trained.ended && *trained.ended < kFewestEnded) {
    text += ingot::format("Only {} of its answers end by themselves. ",
                          share_text(*trained.ended, questions));
  }
  // As after a start from a close relative of the model, which a file of version 1 cannot rule out.
  // An encoder has its task's measure, if any, in place of a perplexity.
  if (models.size() > 3 && trained.kl > models[1].kl &&
      (examples > 0
           ? !has_measure || trained.figures.front().value <= models[1].figures.front().value
           : trained.perplexity > models[1].perplexity))
    text += "Plain rounding is better than this result. ";
  if (ships_start)
    return text + "The steps ended worse than their start, so the output is that start.";
  if (!is_worse_than_start) return text + "QAT ended no worse than its start.";
  return text +
         "QAT ended worse than its start. Try lower learning rates, or "
         "more steps or data.";
}

std::string Comparison::forgetting() const {
  if (models.size() < 2) return {};
  const std::optional<double> after = models.back().general_kl;
  const std::optional<double> before = models[models.size() - 2].general_kl;
  if (!after || !before) return {};
  // On text that the float model wrote, a KL is the logarithm of a ratio of perplexities.
  return ingot::format(
      "On general text, KL to float went from {:.3f} at the start to {:.3f}, which multiplies "
      "perplexity there by {:.2f}.{}",
      *before, *after, std::exp(*after - *before),
      *after > *before ? " A share of --own-text, such as 0.2, forgets less." : "");
}

std::string render_html(const TrainingReport& report) {
  const Comparison& comparison = report.comparison;
  std::string body = ingot::format(
      "<p>Ingot training report</p>\n<h1>{}</h1>\n<p>Scheme <b>{}</b></p>\n<h2>{}</h2>\n",
      escape(report.model), escape(report.scheme), escape(comparison.verdict()));
  if (comparison.examples > 0) {
    body += encoders_section(comparison);
  } else if (!comparison.models.empty()) {
    body += ingot::format(
        "<p>Scored on {} held-out tokens of {}. Lower is better.</p>\n<div "
        "class='grid'>{}{}{}</div>\n",
        comparison.tokens, escape(comparison.source),
        bar_card("KL to float, in nats", comparison,
                 [](const ComparedModel& model) { return model.kl; }),
        bar_card("Perplexity", comparison,
                 [](const ComparedModel& model) { return model.perplexity; }),
        bar_card("Size, in MB", comparison, [](const ComparedModel& model) {
          return static_cast<double>(model.bytes) / 1e6;
        }));
  }
  body += answers_section(comparison);
  if (const std::string forgetting = comparison.forgetting(); !forgetting.empty())
    body += ingot::format("<h2>What it forgot</h2>\n<p>{}</p>\n", escape(forgetting));
  if (!report.losses.empty()) body += curves_section(report);
  body += mix_section(report.mix);
  body += "<h2>Recipe</h2>\n<pre class='card'>\n" + escape(report.recipe) + "</pre>\n";
  return page(report.model + ": training report", plot_style(), body);
}

}  // namespace ingot::report
