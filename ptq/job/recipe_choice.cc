#include "ptq/job/recipe_choice.h"

#include "core/error.h"
#include "core/quant/scheme.h"
#include "ptq/recipe.h"

namespace ingot::ptq {
namespace {

bool names_grids(const RecipeChoice& choice) {
  return choice.scheme || choice.group_size || choice.weights || choice.activations;
}

}  // namespace

bool leaves_grids_open(const RecipeChoice& choice) {
  return !choice.file && !choice.size && !choice.bits && !names_grids(choice);
}

Recipe checked_recipe(const RecipeChoice& choice, Recipe (*check)(Recipe), Recipe base) {
  check_range("--size", choice.size, 1, 1e15);
  check_range("--bits", choice.bits, 0.01, 32);
  require(!choice.size || !choice.bits, "give --size or --bits, but not both");
  if (choice.file) {
    const Recipe read = read_recipe(*choice.file);
    if (!read.mix().empty()) base.clear_mix();
    base.MergeFrom(read);
    // The default mix stands in for a preset, so flags override it likewise.
    if (names_grids(choice) && base.size() == 0 && base.bits() == 0) base.clear_mix();
  }
  // A mix goes with the budget that it was chosen for.
  if ((choice.size || choice.bits) &&
      (choice.size.value_or(0) != base.size() || choice.bits.value_or(0) != base.bits())) {
    base.set_size(choice.size.value_or(0));
    base.set_bits(choice.bits.value_or(0));
    base.clear_mix();
  }
  if (choice.target && choice.target != base.target()) {
    base.set_target(*choice.target);
    if (base.size() != 0 || base.bits() != 0) base.clear_mix();
  }
  if (choice.scheme) {
    base.set_preset(*choice.scheme);
    base.clear_weights();
    base.clear_activations();
  }
  if (choice.weights || choice.activations) base.clear_preset();
  if (choice.weights) base.set_weights(*choice.weights);
  if (choice.activations) base.set_activations(*choice.activations);
  // A field of the file goes with the value that it depends on.
  if (choice.scheme) {
    const Scheme scheme = Scheme::preset(*choice.scheme);
    if (!scheme.has_few_bits()) base.clear_group_size();
    if (base.method().empty() && !choice.method && scheme.method != "smoothquant")
      base.clear_smoothing();
  }
  if ((choice.weights || choice.activations) && base.weights() != "int4") base.clear_group_size();
  if (choice.method && choice.method != "smoothquant") base.clear_smoothing();
  if (choice.observer && choice.observer != "percentile") base.clear_percentile();
  if (choice.group_size) base.set_group_size(*choice.group_size);
  if (choice.method) base.set_method(*choice.method);
  if (choice.observer) base.set_observer(*choice.observer);
  if (choice.kv_cache) {
    Rule* rule = base.add_rules();
    rule->set_layers("*");
    rule->set_kv_cache(*choice.kv_cache);
  }
  return choice.file ? with_subject(*choice.file, [&] { return check(base); }) : check(base);
}

}  // namespace ingot::ptq
