#include "qat/parameter_owners.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "core/cluster/exchange.h"
#include "core/io/scratch_file.h"

namespace ingot::qat {
namespace {

// By the identity of each one's latent matrix.
struct Packers final : ModuleVisitor {
  void linear(const std::string& /*name*/, std::unique_ptr<Linear>& layer) override {
    if (const auto* prepared = dynamic_cast<FakeQuantLinear*>(layer.get()))
      add(prepared->quantized());
  }
  void embedding(const std::string& /*name*/, std::unique_ptr<Embedding>& layer) override {
    if (const auto* prepared = dynamic_cast<FakeQuantEmbedding*>(layer.get()))
      add(prepared->quantized());
  }
  void add(FakeQuantWeight& weight) {
    if (weight.packs()) found[weight.latent().identity()] = &weight;
  }

  std::map<const void*, FakeQuantWeight*> found;
};

}  // namespace

ParameterOwners::ParameterOwners(Module& model, std::shared_ptr<Communicator> ranks, Device* device)
    : ranks_(std::move(ranks)) {
  Packers packers;
  model.visit(packers);
  for (const auto& [name, variable] : model.parameters_in_order())
    entries_.push_back({name, variable, packers.found[variable.identity()]});
  choose_owners();
  drop_latents();
  for (const Entry& entry : entries_) {
    const Variable& variable = entry.variable;
    if (entry.packer != nullptr && !owns(entry)) {
      entry.packer->leave_to_another_rank();
    } else if (variable.value().device() != device) {
      variable.mutable_value() = variable.value().on(device);
    }
  }
}

// The largest first, each to the rank that has the least so far.
void ParameterOwners::choose_owners() {
  std::vector<Entry*> by_size;
  for (Entry& entry : entries_) {
    if (entry.packer != nullptr || entry.variable.needs_gradient()) by_size.push_back(&entry);
  }
  const auto size_of = [](const Entry* entry) { return entry->variable.value().size(); };
  std::ranges::stable_sort(by_size, std::greater<>(), size_of);
  std::vector<int64_t> loads(ranks_->size());
  for (Entry* entry : by_size) {
    const auto lightest = std::ranges::min_element(loads);
    entry->owner = static_cast<int>(lightest - loads.begin());
    *lightest += size_of(entry);
  }
}

// Operations still ask for their shapes. Zeros that are never read take no memory.
void ParameterOwners::drop_latents() {
  for (const Entry& entry : entries_) {
    if (is_dropped(entry))
      entry.variable.mutable_value() = Tensor::zeros(DType::kF32, entry.variable.value().shape());
  }
}

NamedVariables ParameterOwners::own_parameters() const {
  NamedVariables own;
  for (const Entry& entry : entries_) {
    if (owns(entry)) own[entry.name] = entry.variable;
  }
  return own;
}

std::vector<GradientBuckets::Parameter> ParameterOwners::in_backward_order() const {
  std::vector<GradientBuckets::Parameter> trained;
  for (const Entry& entry : std::views::reverse(entries_)) {
    if (entry.variable.needs_gradient()) trained.push_back({entry.variable, entry.owner});
  }
  return trained;
}

void ParameterOwners::publish_parameters() {
  published_.reset();
  for (const Entry& entry : entries_) {
    if (entry.packer == nullptr && entry.variable.needs_gradient())
      ranks_->broadcast(entry.variable.mutable_value(), entry.owner);
  }
}

void ParameterOwners::publish_weights(TrainingBackend& backend, bool quantized) {
  if (ranks_->size() == 1 || published_ == quantized) return;
  // All pack at once, before any waits for another.
  for (const Entry& entry : entries_) {
    if (entry.packer != nullptr && owns(entry)) entry.packer->stored(backend, quantized);
  }
  for (const Entry& entry : entries_) {
    if (entry.packer == nullptr) continue;
    const Weight weight =
        broadcast_weight(*ranks_, owns(entry) ? entry.packer->stored(backend, quantized) : Weight(),
                         entry.owner, backend.forward().device());
    if (!owns(entry)) entry.packer->receive(weight, quantized);
  }
  published_ = quantized;
}

void ParameterOwners::with_whole_state(const AdamW& optimizer, const std::filesystem::path& folder,
                                       const std::function<void(const AdamW::State&)>& use) {
  const AdamW::State& own = optimizer.state();
  if (ranks_->size() == 1) return use(own);
  const bool gathers = ranks_->rank() == 0;
  std::optional<ScratchFile> file;
  // The others go on sending whatever happens here, so a failure waits until they are done.
  std::exception_ptr failure;
  const auto attempt = [&](const auto& action) {
    try {
      if (gathers && !failure) action();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  };
  const auto pass = [&](const Entry& entry, const auto& own_part, const auto& place) {
    if (owns(entry)) send_weight(*ranks_, own_part(), 0);
    if (!gathers) return;
    const Weight received = receive_weight(*ranks_, entry.owner);
    attempt([&] { place() = file.value().keep(*received.dense()); });
  };
  attempt([&] { file.emplace(folder); });
  AdamW::State whole = own;
  for (const Entry& entry : entries_) {
    if (entry.owner == 0 || !entry.variable.needs_gradient()) continue;
    for (const std::string& moment :
         optimizer.moment_names(entry.name, entry.variable.value().shape()))
      pass(
          entry, [&] { return own.moments.at(moment); },
          [&]() -> Tensor& { return whole.moments[moment]; });
    if (entry.packer == nullptr) continue;
    pass(
        entry, [&] { return entry.variable.value(); },
        [&]() -> Tensor& { return entry.variable.mutable_value(); });
  }
  attempt([&] { use(whole); });
  drop_latents();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ingot::qat
