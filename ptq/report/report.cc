#include "ptq/report/report.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <span>
#include <string_view>

#include "core/error.h"
#include "ptq/report/html.h"
#include "ptq/report/plot.h"

namespace ingot::report {
namespace {

using Layers = std::vector<LayerFigures>;

constexpr size_t kMostSensitive = 10;
constexpr double kNotMeasured = std::numeric_limits<double>::quiet_NaN();

constexpr std::string_view kStyle = R"css(
.headline { font-size: 1.4rem; font-weight: 650; }
td.name { min-width: 11rem; white-space: normal; }
.sample { white-space: pre-wrap; }
.prompt { margin-bottom: .75rem; font-weight: 600; }
)css";

// A size, speed or perplexity of zero was not measured.
double measured(double value) { return value > 0 ? value : kNotMeasured; }

std::string comparison(std::string_view title, std::string_view headline, double original,
                       double quantized, std::string_view unit, int digits = 3) {
  return ingot::format(
      "<div class='card'><h3>{}</h3><div class='headline'>{}</div>{}</div>\n", title, headline,
      draw_bars({{"Float", original, number(original, unit, digits), Color::kGray},
                 {"Quantized", quantized, number(quantized, unit, digits), Color::kBlue}}));
}

// Such as "2.5× faster". `less` and `more` are the words for the two directions.
std::string change(double from, double to, std::string_view less, std::string_view more) {
  if (!std::isfinite(from) || !std::isfinite(to)) return "n/a";
  const double ratio = std::max(from, to) / std::min(from, to);
  if (ratio < 1.005) return "No change";
  return ingot::format("{}× {}", number(ratio), to < from ? less : more);
}

std::string size_card(double original, double quantized) {
  const double unit = original >= 1e9 ? 1e9 : 1e6;
  const std::string_view name = original >= 1e9 ? " GB" : " MB";
  return comparison("Size", change(original, quantized, "smaller", "larger"), original / unit,
                    quantized / unit, name);
}

std::string speed_card(std::string_view title, double original, double quantized) {
  return comparison(title, change(original, quantized, "slower", "faster"), original, quantized,
                    " tokens/s");
}

std::string perplexity_card(double original, double quantized) {
  const double percent = (quantized / original - 1) * 100;
  return comparison("Perplexity", (percent > 0 ? "+" : "") + number(percent, "%"), original,
                    quantized, "", 4);
}

std::string overview(const QuantizationReport& report) {
  const ModelFigures& from = report.original;
  const ModelFigures& to = report.quantized;
  const double agreement = 100 * report.top1_agreement;
  std::string out = "<h2>Float against quantized</h2>\n";
  if (!report.scored_on.empty()) out += "<p>Scored on " + escape(report.scored_on) + ".</p>\n";
  out += "<div class='grid'>\n";
  out += size_card(measured(from.bytes), measured(to.bytes));
  out +=
      speed_card("Prefill", measured(from.prefill_tokens_per_s), measured(to.prefill_tokens_per_s));
  out += speed_card("Decode", measured(from.decode_tokens_per_s), measured(to.decode_tokens_per_s));
  out += perplexity_card(measured(from.perplexity), measured(to.perplexity));
  out += comparison("KL divergence from float", number(report.kl, " nats"), 0, report.kl, " nats");
  out += comparison("Same top token as float", number(agreement, "%"), 100, agreement, "%");
  return out + "</div>\n";
}

std::vector<double> column(const Layers& layers, double LayerFigures::* figure, double factor = 1) {
  std::vector<double> values;
  for (const LayerFigures& layer : layers) values.push_back(layer.*figure * factor);
  return values;
}

std::string layer_plot(const Layers& layers, SeriesPlot plot) {
  plot.x_label = "Layer, in running order";
  for (const LayerFigures& layer : layers) plot.items.push_back(layer.name);
  return "<div class='card'>" + draw_series(plot) + "</div>\n";
}

std::string sensitivity(const Layers& layers) {
  return "<h2>Sensitivity</h2>\n"
         "<p>How far a layer's output moves when it alone is quantized: the root mean square of "
         "the change over that of the output.</p>\n" +
         layer_plot(layers, {.description = "Relative error of each layer",
                             .unit = "%",
                             .series = {{"Relative error", Mark::kColumn, Color::kBlue,
                                         column(layers, &LayerFigures::relative_error, 100)}}});
}

std::string activation_ranges(const Layers& layers) {
  const std::vector<Series> series = {
      {"Median", Mark::kDot, Color::kGray, column(layers, &LayerFigures::input_median)},
      {"99.9th percentile", Mark::kDot, Color::kBlue,
       column(layers, &LayerFigures::input_percentile_99_9)},
      {"Maximum", Mark::kDot, Color::kOrange, column(layers, &LayerFigures::input_max)},
  };
  return "<h2>Activation ranges</h2>\n"
         "<p>Magnitudes of each layer's input in the float model, on a log scale. A maximum far "
         "above the rest means outliers, which a single scale covers badly.</p>\n" +
         layer_plot(layers, {.description = "Input magnitudes of each layer",
                             .scale = Scale::kLog,
                             .series = series});
}

// On a narrow screen, a name wraps after its dots.
std::string layer_name(std::string_view name) {
  std::string out;
  for (const char byte : escape(name)) {
    out += byte;
    if (byte == '.') out += "<wbr>";
  }
  return out;
}

std::string layer_table(const Layers& layers, std::span<const size_t> rows) {
  std::string out =
      "<div class='scroll'><table>\n<tr><th>#</th><th class='text'>Layer</th><th>Error</th>"
      "<th class='text'>Scheme</th><th>Bits per weight</th><th>Input median</th><th>99.9th</th>"
      "<th>Maximum</th></tr>\n";
  for (const size_t row : rows) {
    const LayerFigures& layer = layers[row];
    out += ingot::format(
        "<tr><td>{}</td><td class='text name'>{}</td><td><b>{}</b></td><td class='text'>{}</td>"
        "<td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
        row + 1, layer_name(layer.name), number(100 * layer.relative_error, "%"),
        escape(layer.scheme), number(layer.bits_per_weight), number(layer.input_median),
        number(layer.input_percentile_99_9), number(layer.input_max));
  }
  return out + "</table></div>\n";
}

std::string layer_tables(const Layers& layers) {
  std::vector<size_t> rows(layers.size());
  std::iota(rows.begin(), rows.end(), 0);
  const std::string all = layer_table(layers, rows);
  // A NaN is the worst result that a layer can have.
  std::ranges::stable_sort(rows, std::greater(), [&](size_t row) {
    const double error = layers[row].relative_error;
    return std::isnan(error) ? std::numeric_limits<double>::infinity() : error;
  });
  rows.resize(std::min(rows.size(), kMostSensitive));
  return ingot::format(
      "<h2>Most sensitive layers</h2>\n<p># is the layer's place in the plots, which also name it "
      "on hover.</p>\n"
      "<div class='card'>{}</div>\n"
      "<details class='card'><summary>All layers ({})</summary>{}</details>\n",
      layer_table(layers, rows), layers.size(), all);
}

std::string sample_card(const Sample& sample) {
  return ingot::format(
      "<div class='card'><h3>Prompt</h3><div class='sample prompt' dir='auto'>{}</div>\n"
      "<div class='grid'><div><h3>Float</h3><div class='sample' dir='auto'>{}</div></div>\n"
      "<div><h3>Quantized ({})</h3><div class='sample' dir='auto'>{}</div></div></div></div>\n",
      escape(sample.prompt), escape(sample.float_text),
      sample.float_text == sample.quantized_text ? "identical" : "differs",
      escape(sample.quantized_text));
}

}  // namespace

std::string render_html(const QuantizationReport& report) {
  std::string body = ingot::format(
      "<p>Ingot quantization report</p>\n<h1>{}</h1>\n<p>Scheme <b>{}</b> · method <b>{}</b></p>\n",
      escape(report.model), escape(report.scheme), escape(report.method));
  body += overview(report) + mix_section(report.mix);
  if (!report.layers.empty()) {
    body +=
        sensitivity(report.layers) + activation_ranges(report.layers) + layer_tables(report.layers);
  }
  if (!report.samples.empty()) body += "<h2>Samples</h2>\n";
  for (const Sample& sample : report.samples) body += sample_card(sample);
  if (!report.recipe.empty()) {
    body += "<h2>Recipe</h2>\n<pre class='card'>\n" + escape(report.recipe) + "</pre>\n";
  }
  return page(report.model + ": quantization report", std::string(plot_style()).append(kStyle),
              body);
}

}  // namespace ingot::report
