#include "core/cluster/exchange.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/arithmetic.h"
#include "core/error.h"

namespace ingot {
namespace {

// What a rank must know to make room for a weight. All ranks run one program, so it travels as it
// is, but for an address.
struct Form {
  bool is_packed = false;
  bool is_matrix = false;
  DType type = DType::kF32;
  QuantSpec grid;
  int64_t rows = 0;
  int64_t columns = 0;

  static Form of(const Weight& weight) {
    Form form = {.is_packed = weight.packed() != nullptr,
                 .is_matrix = weight.shape().size() == 2,
                 .rows = weight.rows(),
                 .columns = weight.columns()};
    if (form.is_packed) form.grid = weight.packed()->spec();
    if (!form.is_packed) form.type = weight.dense()->dtype();
    return form;
  }

  Weight empty(Device* device) const {
    if (!is_packed)
      return Tensor::empty(type, is_matrix ? Shape{rows, columns} : Shape{rows}, device);
    return PackedMatrix::empty(grid, rows, columns, device);
  }
};

// A view that does not keep the value alive.
Tensor bytes_at(const void* start, size_t size) {
  return {DType::kU8, {1, static_cast<int64_t>(size)}, start, std::make_shared<char>()};
}

std::vector<Tensor> tensors_of(const Weight& weight) {
  const PackedMatrix* packed = weight.packed();
  if (packed == nullptr) return {*weight.dense()};
  std::vector<Tensor> tensors;
  for (const auto& [name, member] : PackedMatrix::kParts) {
    if (const Tensor& part = packed->parts().*member) tensors.push_back(part);
  }
  return tensors;
}

}  // namespace

Cuts even_cuts(int64_t total, int64_t parts, int64_t unit) {
  const int64_t units = ceil_div(total, unit);
  Cuts cuts;
  for (int64_t i = 0; i <= parts; ++i)
    cuts.push_back(std::min(total, (units / parts * i + std::min(i, units % parts)) * unit));
  return cuts;
}

std::vector<std::string> gather_bytes(Communicator& ranks, std::string_view own) {
  const int64_t size = std::ssize(own);
  Cuts cuts(ranks.size() + 1);
  ranks.all_gather(bytes_at(&size, sizeof size),
                   even_cuts(ranks.size() * int64_t{sizeof size}, ranks.size(), sizeof size),
                   bytes_at(&cuts[1], ranks.size() * sizeof size));
  std::partial_sum(cuts.begin(), cuts.end(), cuts.begin());
  std::string joined(cuts.back(), '\0');
  ranks.all_gather(bytes_at(own.data(), own.size()), cuts, bytes_at(joined.data(), joined.size()));
  std::vector<std::string> all;
  all.reserve(ranks.size());
  for (int rank = 0; rank < ranks.size(); ++rank)
    all.push_back(joined.substr(cuts[rank], cuts[rank + 1] - cuts[rank]));
  return all;
}

Weight broadcast_weight(Communicator& ranks, const Weight& weight, int root, Device* device) {
  Form form = ranks.rank() == root ? Form::of(weight) : Form();
  ranks.broadcast(bytes_at(&form, sizeof form), root);
  Weight result = ranks.rank() == root ? weight.on(device) : form.empty(device);
  for (const Tensor& tensor : tensors_of(result)) ranks.broadcast(tensor, root);
  return result;
}

void send_weight(Communicator& ranks, const Weight& weight, int to) {
  const Form form = Form::of(weight);
  ranks.send(bytes_at(&form, sizeof form), to);
  for (const Tensor& tensor : tensors_of(weight)) {
    ranks.send(tensor.on_host(), to);
    tensor.release_pages();
  }
}

Weight receive_weight(Communicator& ranks, int from) {
  Form form;
  ranks.receive(bytes_at(&form, sizeof form), from);
  Weight weight = form.empty(nullptr);
  for (const Tensor& tensor : tensors_of(weight)) ranks.receive(tensor, from);
  return weight;
}

}  // namespace ingot
