#pragma once

// The layers of GPTQ, AWQ and MLX. Codes are unsigned, and lie end to end in 32-bit words, the
// first lowest; one may straddle two words. For a weight of N rows by K columns, in G groups:
//
//   GPTQ: qweight [K * bits / 32, N], whose columns are the weight's rows; scales [G, N];
//         qzeros [G, N * bits / 32]; g_idx [K], each column's group. A value is
//         (code - zero) * scale.
//   AWQ:  qweight [K, N / 8], of 4 bits; scales and qzeros as GPTQ's. A word of codes or of zeros
//         holds its eight in the order 0 2 4 6 1 3 5 7.
//   MLX:  weight [N, K * bits / 32]; scales and biases [N, G]. A value is code * scale + bias.

#include <optional>
#include <string>
#include <vector>

#include "runtime/interchange/import/stored_layer.h"
#include "runtime/interchange/import/word_format.h"

namespace ingot::importing {

// Takes the tensors of such a layer. One without scales is left as it is.
std::optional<QuantizedLayer> read_word_layer(const WordFormat& words,
                                              const runtime::LayerSpec& layer, StoredLayer& stored,
                                              ThreadPool& threads, std::vector<std::string>& notes);

}  // namespace ingot::importing
