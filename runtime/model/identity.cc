#include "runtime/model/identity.h"

#include <xxhash.h>

#include "core/io/container.h"
#include "runtime/model/model_file.h"

namespace ingot::runtime {

uint64_t identity_of(const ModelData& model) {
  model.verify();
  Container container = arithmetic_to_container(model);
  Json& description = container.manifest;
  description["spec"].erase("family");
  for (const auto& [name, tensor] : container.tensors)
    description["tensors"][name] = format("{} {}", name_of(tensor.dtype()), checksum_of(tensor));
  const std::string text = description.dump();
  return XXH3_64bits(text.data(), text.size());
}

std::string identity_text(uint64_t identity) { return format("{:016x}", identity); }

bool is_stored_identity_of(uint64_t stored, const ModelData& model) {
  if (stored == identity_of(model)) return true;
  uint64_t hash = 0;
  for (const auto& [name, weight] : model.parameters) {
    const Tensor& values = weight.dense() != nullptr ? *weight.dense() : weight.packed()->codes();
    hash = XXH3_64bits_withSeed(values.bytes().data(), values.bytes().size(), hash);
    values.release_pages();
  }
  return stored == hash;
}

}  // namespace ingot::runtime
