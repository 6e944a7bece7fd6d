#include "qat/new_tokens.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/arithmetic.h"
#include "core/autograd/fixed_grids.h"
#include "qat/fake_quant.h"
#include "qat/rates.h"

namespace ingot::qat {
namespace {

// A token that was never a target is far less likely than a random one everywhere. One that was is
// far likelier somewhere. So the line between them can be drawn loosely.
constexpr double kKnownTokenOdds = 10;
// How much of what comes before a token is read, which is plenty to show that a turn ends.
constexpr int64_t kContextTokens = 256;

struct TableFinder final : ModuleVisitor {
  void linear(const std::string& name, std::unique_ptr<Linear>& layer) override {
    if (name == runtime::kHeadName)
      found.insert(&as_prepared<FakeQuantLinear>(name, *layer).quantized());
  }
  void embedding(const std::string& name, std::unique_ptr<Embedding>& layer) override {
    found.insert(&as_prepared<FakeQuantEmbedding>(name, *layer).quantized());
  }

  std::set<FakeQuantWeight*> found;  // One, if the two are tied.
};

// The grids of the row whose first scale is the median one.
std::vector<Grid> typical_grids(const PackedMatrix& packed) {
  std::vector<int8_t> codes(round_up(packed.columns(), kBlockColumns));
  std::vector<Grid> grids(packed.spec().groups(packed.columns()));
  std::vector<std::pair<float, int64_t>> scales;
  for (int64_t row = 0; row < packed.rows(); ++row) {
    packed.read_row(row, codes.data(), grids.data());
    scales.emplace_back(std::abs(grids.front().scale), row);
  }
  std::ranges::sort(scales);
  packed.read_row(scales[scales.size() / 2].second, codes.data(), grids.data());
  return grids;
}

}  // namespace

std::vector<int32_t> find_new_tokens(const runtime::Model& model, const ptq::Dataset& data,
                                     const std::shared_ptr<TrainingBackend>& backend) {
  const runtime::ModelSpec& spec = model.spec();
  const ptq::Predictor predictor = ptq::predictor_of(model, {forward_of(backend)});
  const auto expects_last = [&](std::span<const int32_t> ids) {
    const auto nearest =
        ids.first(ids.size() - 1)
            .last(std::min({kContextTokens, spec.max_positions, std::ssize(ids) - 1}));
    std::vector<int32_t> before(nearest.begin(), nearest.end());
    if (model.tokenizer().opening().size() == 1) before.front() = ids.front();
    float loss = 0;
    backend->cross_entropy(predictor(before, std::ssize(before) - 1), ids.last(1), {{&loss, 1}});
    return std::exp(-loss) * static_cast<double>(spec.vocabulary) > kKnownTokenOdds;
  };
  std::vector<int32_t> found;
  for (const auto& [token, pieces] : data.summary().added_tokens) {
    const bool is_known = std::ranges::any_of(pieces, [&](const ptq::Dataset::Piece& piece) {
      const std::vector<int32_t> ids = data.read(piece).ids;
      const auto first = std::find(ids.begin() + 1, ids.end(), token) + 1;
      const auto last = std::find(ids.rbegin(), ids.rend(), token).base();
      return expects_last({ids.begin(), first}) ||
             (last != first && expects_last({ids.begin(), last}));
    });
    if (!is_known) found.push_back(token);
  }
  return found;
}

void train_new_tokens(LanguageModel& prepared, std::span<const int32_t> tokens) {
  if (tokens.empty()) return;
  TableFinder tables;
  prepared.visit(tables);
  for (FakeQuantWeight* table : tables.found) {
    const Tensor& base = table->latent().value();
    // The rows train in units of the matrix's own size, so that one rate suits every model.
    Tensor unit = Tensor::empty(DType::kF32, {base.columns()});
    std::ranges::fill(unit.values(), static_cast<float>(root_mean_square(base)));
    for (const int32_t token : tokens)
      require(token >= 0 && token < base.rows(), "there is no token {} to train", token);
    table->add(AddedRows{
        {tokens.begin(), tokens.end()},
        Variable(Tensor::zeros(DType::kF32, {std::ssize(tokens), base.columns()}, base.device()),
                 true),
        Variable(unit.on(base.device()))});
  }
}

void widen_grids_of(std::span<const int32_t> tokens, runtime::ModelData& start,
                    ThreadPool& threads) {
  for (const std::string& layer : {runtime::kEmbeddingName, runtime::kHeadName}) {
    const auto found = start.parameters.find(layer + ".weight");
    if (tokens.empty() || found == start.parameters.end()) continue;
    const PackedMatrix* packed = found->second.packed();
    // A scale that rows share is wide enough already.
    if (packed == nullptr || packed->spec().group_rows != 1) continue;
    const std::vector<Grid> typical = typical_grids(*packed);
    const PackedMatrix widened =
        PackedMatrix::build(packed->spec(), packed->rows(), packed->columns(), threads,
                            [&](int64_t row, int8_t* codes, Grid* grids) {
                              packed->read_row(row, codes, grids);
                              if (std::ranges::count(tokens, row) == 0) return;
                              for (size_t i = 0; i < typical.size(); ++i) {
                                if (std::abs(grids[i].scale) < std::abs(typical[i].scale))
                                  grids[i] = typical[i];
                              }
                              round_to_units(packed->spec(), {grids, typical.size()});
                            });
    found->second = repack(widened, latent_values(*packed), {}, threads);
  }
}

}  // namespace ingot::qat
