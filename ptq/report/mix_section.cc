#include "ptq/report/mix_section.h"

namespace ingot::report {

std::string mix_section(const MixFigures& mix) {
  if (mix.predicted.empty()) return "";
  return "<h2>KL against size</h2>\n"
         "<p>The best mix at each size, on a log scale. The prediction is for the calibration "
         "text, before any training. It counts the weights' rounding, and in a mix to a budget for "
         "GGUF also llama.cpp's rounding of inputs.</p>\n<div class='card'>" +
         draw_curves({{"Predicted", Color::kBlue, mix.predicted},
                      {"This file, measured", Color::kOrange, {mix.measured}}},
                     "File size in MB", "KL against the size of the file", Scale::kLog) +
         "</div>\n<h2>Bits by layer</h2>\n<p>As stored, with the scales.</p>\n<div class='card'>" +
         draw_series(
             {.description = "Bits for each weight of each layer",
              .x_label = "Layer, in running order",
              .items = mix.names,
              .series = {{"Bits per weight", Mark::kColumn, Color::kBlue, mix.bits_per_weight}}}) +
         "</div>\n";
}

}  // namespace ingot::report
