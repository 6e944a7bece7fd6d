#include "ptq/recipe.h"
#include "core/testing.h"
#include "ptq/plan.h"

namespace ingot::ptq {
namespace {

using namespace ingot::testing;

Scheme scheme_in(const std::string& text) {
  const auto path = scratch_folder() / "recipe";
  write_file(path, text);
  const Recipe recipe = resolved(read_recipe(path));
  return Scheme::preset(recipe.preset(), recipe.group_size());
}

TEST(Recipe, ReadsTextAndJson) {
  for (const char* text : {"# A comment.\npreset: '8da4w'\ngroup_size: 64",
                           "\xEF\xBB\xBFpreset: \"8DA4W\"\r\n\r\ngroup_size: 64\r\n",
                           "\xEF\xBB\xBF\r\n{\"preset\": \"8da4w-qat\", \"group_size\": 64}"}) {
    EXPECT_EQ(scheme_in(text).linear, Scheme::preset("8da4w", 64).linear) << text;
  }
}

TEST(Recipe, NamesItsFaults) {
  const auto bad = ErrorCode::kInvalidArgument;
  EXPECT_THAT([] { scheme_in("preset: 'w4a8'\ngroup: 64"); }, FailsWith(bad, "recipe: line 2"));
  EXPECT_THAT([] { scheme_in("{\"group\": 64}"); }, FailsWith(bad, "group"));
  EXPECT_THAT([] { scheme_in("\n"); }, FailsWith(bad, "empty"));
  EXPECT_THAT([] { scheme_in("method: 'magic'"); }, FailsWith(ErrorCode::kUnsupported, "'magic'"));
}

}  // namespace
}  // namespace ingot::ptq
