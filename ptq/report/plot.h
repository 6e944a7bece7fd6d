#pragma once

// Inline SVG plots. They fill the width that they are given, and their text keeps its size. Every
// string is text, and any value may be NaN or infinite.

#include <string>
#include <string_view>
#include <vector>

namespace ingot::report {

enum class Color { kGray, kBlue, kOrange };
enum class Mark { kColumn, kDot };
enum class Scale { kLinear, kLog };

struct Bar {
  std::string label;
  double value = 0;
  std::string value_text;
  Color color = Color::kBlue;
};

struct Series {
  std::string label;
  Mark mark = Mark::kDot;
  Color color = Color::kBlue;
  std::vector<double> values;  // One for each item.
};

// Magnitudes over a sequence of items, such as layers, which the x axis numbers from 1.
struct SeriesPlot {
  std::string description;  // For screen readers.
  std::string x_label;
  std::string unit;
  Scale scale = Scale::kLinear;
  std::vector<std::string> items;  // Their names, which show on hover.
  std::vector<Series> series;
};

struct Point {
  double x;
  double y;
};

struct Curve {
  std::string label;
  Color color = Color::kBlue;
  std::vector<Point> points;  // In the order of x, which is finite and not negative.
};

// The style sheet that a page with plots needs.
std::string_view plot_style();

// Horizontal bars from zero. A value that is not finite and positive has its text but no bar.
std::string draw_bars(const std::vector<Bar>& bars);

// A value below the axis, such as zero on a log scale, lies on it, and that tick gets a "≤". An
// item with a value that is not finite is shaded.
std::string draw_series(const SeriesPlot& plot);

// Both axes start at zero, unless y has a log scale. A long curve is drawn through the means of
// runs of its points, and a short one gets dots. A y that is not finite leaves a gap.
std::string draw_curves(const std::vector<Curve>& curves, std::string_view x_label,
                        std::string_view description, Scale scale = Scale::kLinear);

}  // namespace ingot::report
