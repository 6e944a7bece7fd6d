// Each limit stops a template that would pass it, and lets the largest honest chats through.

#include <pthread.h>

#include "core/testing.h"
#include "runtime/text/jinja/template.h"

namespace ingot::runtime::jinja {
namespace {

std::string render(const std::string& source, const Value& variables = Value::dict({})) {
  return Template(source).render(variables, {}).bytes;
}

void expect_limit(const std::string& source, const std::string& what) {
  EXPECT_THAT([&] { render(source); },
              ingot::testing::FailsWith(ErrorCode::kUnsupported, what + ", which is Ingot's limit"))
      << source.substr(0, 200);
}

std::string repeated(const std::string& text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

// It runs `body` 20,000 times, after `setup`. Both can use the namespace `o`.
std::string in_loop(const std::string& setup, const std::string& body) {
  return "{% set o = namespace(a=[]) %}" + setup + "{% for i in range(20000) %}" + body +
         "{% endfor %}";
}

TEST(Budget, LimitsTheSource) {
  EXPECT_EQ(render(std::string(500'000, 'a')).size(), 500'000U);
  expect_limit(std::string(500'001, 'a'), "500000 bytes for a template");
}

void check_nesting() {
  constexpr int kTimes = 10'000;
  for (const char* opening : {"(", "[", "{1:", "-", "not ", "f(", "a[", "1|d(", "1 if 1 else "})
    expect_limit("{{ " + repeated(opening, kTimes), "400 levels of nesting");
  for (const char* suffix : {".a", "[0]", "()", "|d", " if 1"})
    expect_limit("{{ a" + repeated(suffix, kTimes) + " }}", "400 levels of nesting");
  for (const char* tag : {"{% if 1 %}", "{% for a in b %}", "{% macro f() %}", "{% set a %}"})
    expect_limit(repeated(tag, kTimes), "400 levels of nesting");
  expect_limit("{% set " + repeated("(", kTimes), "400 levels of nesting");

  const std::pair<std::string, std::string> wrappers[] = {
      {"", ""}, {"'' + (", ")"}, {"[", "][0]"}, {"1|d(", ")"}, {"dict(a=", ")"}, {"''[:", "]"}};
  for (const auto& [before, after] : wrappers) {
    expect_limit("{% macro f() %}{{ " + repeated(before, 20) + "f()" + repeated(after, 20) +
                     " }}{% endmacro %}{{ f() }}",
                 "400 levels of nesting");
  }
  for (const char* source : {
           "{% macro f(a=f()) %}{% endmacro %}{{ f() }}",
           "{% macro f() %}{% for a in 'a' if f() %}{% endfor %}{% endmacro %}{{ f() }}",
           "{% for a in 'a' recursive %}{{ loop(a) }}{% endfor %}",
           "{% set o = namespace() %}{% set o.a = [o] %}{{ o }}",
           ("{% set o = namespace() %}{% set o.g = ([o] * 999)|map(attribute='g')|map('join') %}"
            "{{ o.g|list }}"),
       })
    expect_limit(source, "400 levels of nesting");

  for (const char* deeper : {"[o.a]", "{1: o.a}", "o.a|unique", "[o.a].index", "joiner(o.a)"})
    expect_limit(in_loop("", format("{{% set o.a = {} %}}", deeper)),
                 "100 levels of nested values");
  // Namespaces may form a chain or a cycle of any length, and are freed without recursion.
  EXPECT_EQ(render(in_loop("", "{% set o.a = namespace(a=o.a, o=o) %}")), "");
}

TEST(Budget, LimitsNestingToWhatASmallStackHolds) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  constexpr size_t kStackBytes = 4 << 20;  // The sanitizers make frames much larger.
#else
  constexpr size_t kStackBytes = 128 << 10;
#endif
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, kStackBytes), 0);
  pthread_t thread{};
  const auto run = [](void* /*nothing*/) -> void* {
    check_nesting();
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, &attributes, run, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(Budget, DoesNotCountLongChainsAsNesting) {
  EXPECT_EQ(render("{{ 0" + repeated(" + 1", 5000) + " }}"), "5000");
  EXPECT_EQ(render("{% if 0 %}" + repeated("{% elif 0 %}", 5000) + "{% else %}a{% endif %}"), "a");
}

TEST(Budget, LetsAMacroWalkDeepJson) {
  const Value data = Value::from_json(repeated(R"({"a":)", 30) + "1" + repeated("}", 30), 1);
  EXPECT_EQ(render("{% macro f(v) %}{% if v is mapping %}{% for k in v %}{{ k + f(v[k]) }}"
                   "{% endfor %}{% endif %}{% endmacro %}{{ f(data) }}",
                   Value::dict({{"data", data}})),
            std::string(30, 'a'));
}

TEST(Budget, CountsWorkAndNotOnlyNodes) {
  expect_limit(in_loop("", in_loop("", "")), "steps");
  expect_limit("{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(25) }}", "steps");
  const std::string setup =
      "{% set s = 'a' * 100000 %}{% set t = s[1:] + 'a' %}{% set l = range(50000)|list %}";
  for (const char* work : {"s + s",
                           "s == t",
                           "s < t",
                           "s[50000:] + 'b' in s",
                           "s.rfind('b' + s[50000:])",
                           "s|length",
                           "s[-99999]",
                           "s|upper",
                           "s|tojson",
                           "s|int",
                           "s.strip('a')",
                           "s.split()",
                           "s.splitlines()",
                           "s.isalpha()",
                           "s is lower",
                           "s % ()",
                           "s.format()",
                           "s|wordcount",
                           "strftime_now(s)",
                           "-1 in l",
                           "l[1:]",
                           "l|sort",
                           "l|join",
                           "l|unique|list",
                           "l.count(0)"})
    expect_limit(in_loop(setup, format("{{% set a = {} %}}", work)), "steps");
  // These lists share their halves, so they are small to hold and endless to compare or to hash.
  const std::string shared =
      "{% set a, b = 1, 1 %}" + repeated("{% set a, b = (a, a), (b, b) %}", 60);
  expect_limit(shared + "{{ a == b }}", "steps");
  expect_limit(shared + "{{ {a: 1} }}", "steps");
}

TEST(Budget, LimitsMemoryThatIsHeldAtOnce) {
  for (const char* large :
       {"'a' * 1000 * 10 ** 15", "[1] * 10 ** 15", "('a' * 9999)|list|join('a' * 9999)",
        "('a' * 9999).replace('', 'a' * 9999)"})
    expect_limit(format("{{% set a = {} %}}", large), "bytes of memory");
  expect_limit(in_loop("{% set o.a = 'a' %}", "{% set o.a = o.a + o.a %}"), "bytes of memory");
  const std::string page = "{% set s = 'a' * 4000 %}";
  expect_limit(in_loop(page, "{% set o.a = namespace(a=o.a, s=s ~ i) %}"), "bytes of memory");
  EXPECT_EQ(render(in_loop(page, "{% set a = namespace(s=s ~ i) %}")), "");
}

TEST(Budget, LimitsOutputRangesAndIntegers) {
  expect_limit(in_loop("", std::string(250, 'a')), "bytes of output");
  expect_limit("{{ range(100001) }}", "100000 items in a range");
  expect_limit("{{ '%.401f' % 1 }}", "400 digits of precision");
  const std::string least = "{% set least = -9223372036854775807 - 1 %}";
  for (const char* large : {"least - 1", "least + least", "least * 2", "least // -1", "-least",
                            "least|abs", "2 ** 63", "1e19|int", "9223372036854775808 + 0"})
    expect_limit(least + "{{ " + large + " }}", "64 bits for an integer");
  EXPECT_EQ(
      render(least + "{{ least % -1, 'ab'[least:], 'ab'[::least], [1][least], 1 ** (2 ** 62) }}"),
      "(0, 'ab', 'b', Undefined, 1)");
}

TEST(Budget, GrowsWithAMessage) {
  const Value variables =
      Value::dict({{"m", Value::string(repeated("A \"long\" é book.\n", 3'400'000), 1)}});
  const Text text = Template("{{ '<' + m.split('</think>')[-1] | trim + '>' }}{{ m | tojson }}")
                        .render(variables, {});
  EXPECT_EQ(text.bytes.size(), size_t{3'400'000} * (18 + 21) + 3);
  EXPECT_EQ(text.spans.size(), 2U);
}

TEST(Budget, GrowsWithThePairsOfTurns) {
  const Value turn = Value::from_json(R"({"role": "user", "content": "Hello"})", 1);
  const Value variables = Value::dict({{"messages", Value::list(std::vector(2000, turn))}});
  EXPECT_EQ(render("{% set o = namespace(text='') %}{% for m in messages %}"
                   "{% for later in messages[loop.index:] if later.role == 'tool' %}{% endfor %}"
                   "{% set o.text = o.text + '<' + m.content %}{% endfor %}{{ o.text }}",
                   variables),
            repeated("<Hello", 2000));
}

}  // namespace
}  // namespace ingot::runtime::jinja
