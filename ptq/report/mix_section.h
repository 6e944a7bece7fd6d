#pragma once

// What the reports of `quantize` and `qat` show of a mix.

#include <string>
#include <vector>

#include "ptq/report/plot.h"

namespace ingot::report {

struct MixFigures {
  // KL against a file's size in MB: that of the best mix at each size, and this file's.
  std::vector<Point> predicted;
  Point measured = {};
  // For each matrix, in the order in which they run.
  std::vector<std::string> names;
  std::vector<double> bits_per_weight;
};

// Empty if nothing was predicted. The page needs plot_style().
std::string mix_section(const MixFigures& mix);

}  // namespace ingot::report
