#pragma once

// What an export cannot carry over: some of it is refused, and the rest is noted.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/model/model_data.h"

namespace ingot::exporting {

// In the order in which they first came.
class Notes {
 public:
  // A text that comes for several layers is given once, with their number.
  void add(const std::string& text, const std::string& layer = "");
  std::vector<std::string> lines() const;

 private:
  struct Note {
    std::string text;
    std::string first_layer;
    int64_t layers;
  };
  std::vector<Note> notes_;
};

// Neither format can scale a layer's inputs, and the weights of a smoothed layer need that.
void refuse_smoothing(const runtime::ModelData& model, const std::string& layer,
                      std::string_view format_name);

// Compares the layer's grids with `their_inputs`, and with outputs that stay in float.
void note_activations(const runtime::ModelData& model, const std::string& layer,
                      const std::optional<QuantSpec>& their_inputs, Notes& notes);

// Neither format says how keys and values are cached.
void note_kv_cache(const runtime::ModelInfo& info, Notes& notes);

std::optional<QuantSpec> input_grid(const runtime::ModelData& model, const std::string& layer);

}  // namespace ingot::exporting
