#include "runtime/model/family.h"

#include "core/names.h"

namespace ingot::runtime {
namespace {

#define INGOT_NAME_FAMILY(variable, model_type) {&(variable), model_type},
constexpr auto kFamilies = std::to_array<std::pair<const Family*, std::string_view>>(
    {INGOT_FAMILIES(INGOT_NAME_FAMILY) INGOT_ENCODER_FAMILIES(INGOT_NAME_FAMILY)});
#define INGOT_NAME_INTERCHANGE(variable, model_type) {&(variable##Interchange), model_type},
constexpr auto kInterchanges = std::to_array<std::pair<const Interchange*, std::string_view>>(
    {INGOT_FAMILIES(INGOT_NAME_INTERCHANGE)});

}  // namespace

const Family& family_named(const std::string& model_type) {
  return *value_in(kFamilies, model_type, "model_type");
}

const Interchange& interchange_of(const std::string& model_type) {
  return *value_in(kInterchanges, model_type, "model_type");
}

}  // namespace ingot::runtime
