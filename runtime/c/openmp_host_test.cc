#include <sched.h>

#include "runtime/c/testing.h"

extern "C" {
int omp_get_max_threads();
void omp_set_num_threads(int);
}

namespace ingot::testing {
namespace {

TEST(OpenMpHost, KeepsItsThreadsAndAffinity) {
  omp_set_num_threads(3);
  cpu_set_t before;
  ASSERT_EQ(sched_getaffinity(0, sizeof before, &before), 0);
  for (const char* path : {kChatModel, "testdata/tiny_gpt2"}) {
    const api::Model model(path, on_threads(2));
    const auto text = [&] {
      return api::Session(model).generate(std::string(40, '7'), {}, sampled(8)).text;
    };
    const std::string outside = text();
    int same = 0;
#pragma omp parallel reduction(+ : same)
    same += text() == outside ? 1 : 0;
    EXPECT_EQ(same, 3);
  }
  EXPECT_EQ(omp_get_max_threads(), 3);
  cpu_set_t after;
  ASSERT_EQ(sched_getaffinity(0, sizeof after, &after), 0);
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

}  // namespace
}  // namespace ingot::testing
