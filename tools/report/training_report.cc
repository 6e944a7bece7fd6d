#include "tools/report/training_report.h"

#include "core/error.h"
#include "tools/report/html.h"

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

}  // namespace

std::string Comparison::verdict() const {
  if (models.empty()) return "Nothing was held out, so the models were not compared.";
  if (!is_worse_than_start) return "QAT ended no worse than its start.";
  return "QAT ended worse than its start, which `quantize` makes. Try lower learning rates, or "
         "more steps or data.";
}

std::string render_html(const TrainingReport& report) {
  const Comparison& comparison = report.comparison;
  std::string body = ingot::format(
      "<p>Ingot training report</p>\n<h1>{}</h1>\n<p>Scheme <b>{}</b></p>\n<h2>{}</h2>\n",
      escape(report.model), escape(report.scheme), escape(comparison.verdict()));
  if (!comparison.models.empty()) {
    body += ingot::format(
        "<p>Scored on {} held-out tokens of {}. Lower is better.</p>\n<div "
        "class='grid'>{}{}{}</div>\n",
        comparison.tokens, escape(comparison.source),
        bar_card("KL to float, in nats", comparison,
                 [](const ComparedModel& model) { return model.kl; }),
        bar_card("Perplexity", comparison,
                 [](const ComparedModel& model) { return model.perplexity; }),
        bar_card("Weights, in MB", comparison, [](const ComparedModel& model) {
          return static_cast<double>(model.bytes) / 1e6;
        }));
  }
  body += ingot::format(
      "<h2>Curves</h2>\n{}<div class='grid'>{}{}</div>\n",
      curve_card(report.loss, {{"Training", Color::kGray, report.losses},
                               {"Validation", Color::kBlue, report.validation_losses}}),
      curve_card("Learning rate", {{"Of float parameters", Color::kOrange, report.learning_rates}}),
      curve_card("Gradient norm", {{"Before clipping", Color::kOrange, report.gradient_norms}}));
  body += "<h2>Recipe</h2>\n<pre class='card'>\n" + escape(report.recipe) + "</pre>\n";
  return page(report.model + ": training report", plot_style(), body);
}

}  // namespace ingot::report
