#include "ptq/report/plot.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "ptq/report/html.h"

namespace ingot::report {
namespace {

// There is no viewBox: x is in percent and y in pixels, so only the marks stretch with the page.
constexpr std::string_view kStyle = R"css(
svg { display: block; width: 100%; overflow: visible; font-size: 12px; }
svg text { fill: var(--muted); }
svg line { stroke: var(--rule); }
svg .curve line { stroke: currentColor; stroke-width: 1.6; stroke-linecap: round; }
svg .value { fill: var(--text); text-anchor: end; }
svg .y { text-anchor: end; }
svg .x { text-anchor: middle; }
svg .item { fill: transparent; }
svg .item:hover { fill: #8884; }
svg .item.invalid { fill: #e5484d55; }
.plot { padding: 0 .25rem 0 2.75rem; }
.legend { display: flex; flex-wrap: wrap; gap: 0 1rem; font-size: 13px; }
.legend i { display: inline-block; width: .7em; height: .7em; margin-right: .4em;
  border-radius: 50%; background: currentColor; }
.gray, .blue, .orange { fill: currentColor; }
.gray { color: var(--gray); }
.blue { color: var(--blue); }
.orange { color: var(--orange); }
.legend .invalid { color: #e5484d88; }
@media (max-width: 40rem) { .dense circle { r: 1.2px; } }
)css";

constexpr int kBarPitch = 36;
constexpr double kTop = 16;
constexpr double kBottom = 236;
constexpr int kMaxSteps = 6;
constexpr double kMaxDecades = 12;
constexpr size_t kDenseItems = 60;
constexpr size_t kMostCurvePoints = 200;
constexpr size_t kMostDottedPoints = 24;
// An axis stays within these, so that its own arithmetic cannot overflow.
constexpr double kTiny = 1e-300;
constexpr double kHuge = 1e300;

std::string_view class_of(Color color) {
  constexpr std::array kNames = {"gray", "blue", "orange"};
  return kNames.at(static_cast<size_t>(color));
}

bool has_size(double value) { return std::isfinite(value) && value > 0; }

// The least of 1, 2 and 5 times a power of ten that covers `span` in kMaxSteps.
double round_step(double span) {
  const double power = std::pow(10, std::floor(std::log10(span / kMaxSteps)));
  for (const int factor : {1, 2, 5}) {
    if (factor * power * kMaxSteps >= span) return factor * power;
  }
  return 10 * power;
}

// On a log scale, `low` and `step` are in decades.
struct Axis {
  Scale scale = Scale::kLinear;
  double low = 0;
  double step = 1;
  int steps = 1;

  double tick(int index) const {
    const double position = low + index * step;
    return scale == Scale::kLog ? std::pow(10, position) : position;
  }

  double y(double value) const {
    const double position = scale == Scale::kLog ? std::log10(std::max(value, kTiny)) : value;
    return std::lerp(kBottom, kTop, std::clamp((position - low) / (step * steps), 0.0, 1.0));
  }
};

Axis fit_axis(const SeriesPlot& plot) {
  std::vector<double> sizes;
  for (const Series& series : plot.series) {
    for (const double value : series.values) {
      if (has_size(value)) sizes.push_back(std::clamp(value, kTiny, kHuge));
    }
  }
  if (sizes.empty()) return {.scale = plot.scale};
  const auto [least, most] = std::ranges::minmax(sizes);
  if (plot.scale == Scale::kLinear) {
    const double step = round_step(most);
    return {.step = step, .steps = static_cast<int>(std::ceil(most / step))};
  }
  const double high = std::ceil(std::log10(most));
  const double decades = std::clamp(high - std::floor(std::log10(least)), 1.0, kMaxDecades);
  const double step = std::ceil(decades / kMaxSteps);
  const int steps = static_cast<int>(std::ceil(decades / step));
  return {.scale = Scale::kLog, .low = high - step * steps, .step = step, .steps = steps};
}

// The width of one item, in percent.
double pitch(const SeriesPlot& plot) { return 100.0 / plot.items.size(); }

bool is_valid(const SeriesPlot& plot, size_t item) {
  return std::ranges::all_of(
      plot.series, [&](const Series& series) { return std::isfinite(series.values[item]); });
}

std::string draw_legend(const SeriesPlot& plot) {
  std::string out = "<div class='legend'>";
  for (const Series& series : plot.series) {
    out += ingot::format("<span><i class='{}'></i>{}</span>", class_of(series.color),
                         escape(series.label));
  }
  for (size_t item = 0; item < plot.items.size(); ++item) {
    if (!is_valid(plot, item)) return out + "<span><i class='invalid'></i>Not finite</span></div>";
  }
  return out + "</div>";
}

std::string draw_y_axis(const SeriesPlot& plot, const Axis& axis) {
  const auto is_below = [&](double value) { return std::isfinite(value) && value < axis.tick(0); };
  const bool clipped = std::ranges::any_of(plot.series, [&](const Series& series) {
    return std::ranges::any_of(series.values, is_below);
  });
  std::string out;
  for (int index = 0; index <= axis.steps; ++index) {
    const double value = axis.tick(index);
    out += ingot::format(
        "<line x2='100%' y1='{0:.1f}' y2='{0:.1f}'/>"
        "<text class='y' x='-6' y='{0:.1f}' dy='4'>{1}{2}</text>\n",
        axis.y(value), index == 0 && clipped ? "≤" : "", escape(number(value, plot.unit)));
  }
  return out;
}

std::string x_text(double percent, double below, std::string_view text) {
  return ingot::format("<text class='x' x='{:.3f}%' y='{}'>{}</text>\n", percent, kBottom + below,
                       escape(text));
}

std::string draw_item_axis(const SeriesPlot& plot) {
  std::string out;
  // Short numbers can stand closer together.
  const size_t count = plot.items.size();
  const auto step = count <= 16 ? 1 : static_cast<size_t>(round_step(count));
  for (size_t item = step; item <= count; item += step) {
    out += x_text((item - 0.5) * pitch(plot), 18, std::to_string(item));
  }
  return out;
}

// The legend, the y axis and the x axis's label, around `content`.
std::string draw_frame(const SeriesPlot& plot, const Axis& axis, const std::string& content) {
  return ingot::format(
      "{}<div class='plot'><svg height='{}' role='img' aria-label='{}'>\n{}{}{}</svg></div>\n",
      draw_legend(plot), kBottom + 40, escape(plot.description), draw_y_axis(plot, axis),
      x_text(50, 36, plot.x_label), content);
}

std::vector<Point> thinned(const std::vector<Point>& points) {
  const size_t count = std::min(points.size(), kMostCurvePoints);
  std::vector<Point> means(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t begin = i * points.size() / count;
    const size_t end = (i + 1) * points.size() / count;
    for (size_t at = begin; at < end; ++at) {
      means[i].x += points[at].x / (end - begin);
      means[i].y += points[at].y / (end - begin);
    }
  }
  return means;
}

std::string draw_curve(const Curve& curve, const Axis& axis, double last_x) {
  std::string out = ingot::format("<g class='curve {}'>\n", class_of(curve.color));
  const std::vector<Point>& points = curve.points;
  for (size_t i = 0; i < points.size(); ++i) {
    if (!std::isfinite(points[i].y)) continue;
    const double x = 100 * points[i].x / last_x;
    const double y = axis.y(points[i].y);
    if (i > 0 && std::isfinite(points[i - 1].y)) {
      out += ingot::format("<line x1='{:.3f}%' y1='{:.1f}' x2='{:.3f}%' y2='{:.1f}'/>\n",
                           100 * points[i - 1].x / last_x, axis.y(points[i - 1].y), x, y);
    }
    if (points.size() <= kMostDottedPoints) {
      out += ingot::format("<circle cx='{:.3f}%' cy='{:.1f}' r='3.5'><title>{}</title></circle>\n",
                           x, y, number(points[i].y, "", 4));
    }
  }
  return out + "</g>\n";
}

std::string draw_marks(const SeriesPlot& plot, const Series& series, const Axis& axis) {
  const bool dense = plot.items.size() > kDenseItems;
  const double width = pitch(plot);
  std::string out =
      ingot::format("<g class='{}{}'>\n", class_of(series.color), dense ? " dense" : "");
  for (size_t item = 0; item < series.values.size(); ++item) {
    if (!std::isfinite(series.values[item])) continue;
    const double y = axis.y(series.values[item]);
    if (series.mark == Mark::kDot) {
      out += ingot::format("<circle cx='{:.3f}%' cy='{:.1f}' r='{}'/>\n", (item + 0.5) * width, y,
                           dense ? 2.2 : 4.0);
    } else {
      out += ingot::format("<rect x='{:.3f}%' y='{:.1f}' width='{:.3f}%' height='{:.1f}'/>\n",
                           (item + 0.125) * width, y, 0.75 * width, kBottom - y);
    }
  }
  return out + "</g>\n";
}

// A strip over each item, which gives its name and values on hover.
std::string draw_items(const SeriesPlot& plot) {
  std::string out;
  for (size_t item = 0; item < plot.items.size(); ++item) {
    std::string tip = ingot::format("{}. {}", item + 1, plot.items[item]);
    for (const Series& series : plot.series) {
      tip += ingot::format("\n{}: {}", series.label, number(series.values[item], plot.unit));
    }
    out += ingot::format(
        "<rect class='item{}' x='{:.3f}%' y='{}' width='{:.3f}%' height='{}'>"
        "<title>{}</title></rect>\n",
        is_valid(plot, item) ? "" : " invalid", item * pitch(plot), kTop, pitch(plot),
        kBottom - kTop, escape(tip));
  }
  return out;
}

}  // namespace

std::string_view plot_style() { return kStyle; }

std::string draw_bars(const std::vector<Bar>& bars) {
  double most = 0;
  for (const Bar& bar : bars) {
    if (has_size(bar.value)) most = std::max(most, bar.value);
  }
  std::string out = ingot::format("<svg height='{}'>\n", bars.size() * kBarPitch);
  int y = 0;
  for (const Bar& bar : bars) {
    out += ingot::format(
        "<text y='{0}'>{1}</text><text class='value' x='100%' y='{0}'>{2}</text>"
        "<rect y='{3}' width='100%' height='10' rx='3' fill='#8882'/>"
        "<rect class='{4}' y='{3}' width='{5:.1f}%' height='10' rx='3'/>\n",
        y + 16, escape(bar.label), escape(bar.value_text), y + 22, class_of(bar.color),
        has_size(bar.value) ? bar.value / most * 100 : 0.0);
    y += kBarPitch;
  }
  return out + "</svg>\n";
}

std::string draw_series(const SeriesPlot& plot) {
  for (const Series& series : plot.series) {
    require(series.values.size() == plot.items.size(), "series '{}' has {} values for {} items",
            series.label, series.values.size(), plot.items.size());
  }
  if (plot.items.empty()) return "<p>Nothing to plot.</p>\n";
  const Axis axis = fit_axis(plot);
  std::string marks;
  for (const Series& series : plot.series) marks += draw_marks(plot, series, axis);
  return draw_frame(plot, axis, draw_item_axis(plot) + marks + draw_items(plot));
}

std::string draw_curves(const std::vector<Curve>& curves, std::string_view x_label,
                        std::string_view description, Scale scale) {
  SeriesPlot frame = {std::string(description), std::string(x_label), "", scale};
  std::vector<Curve> drawn;
  double last_x = 1;
  for (const Curve& curve : curves) {
    if (curve.points.empty()) continue;
    last_x = std::max(last_x, curve.points.back().x);
    drawn.push_back({curve.label, curve.color, thinned(curve.points)});
    frame.series.push_back({.label = curve.label, .color = curve.color});
    for (const Point& point : drawn.back().points) frame.series.back().values.push_back(point.y);
  }
  const Axis axis = fit_axis(frame);
  std::string content;
  const double step = std::max(1.0, round_step(last_x));
  for (int tick = 0; tick * step <= last_x; ++tick)
    content += x_text(100 * tick * step / last_x, 18, number(tick * step));
  for (const Curve& curve : drawn) content += draw_curve(curve, axis, last_x);
  return draw_frame(frame, axis, content);
}

}  // namespace ingot::report
