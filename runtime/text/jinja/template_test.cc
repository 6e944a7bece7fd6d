#include "runtime/text/jinja/template.h"

#include <thread>

#include "core/io/file.h"
#include "core/io/json.h"
#include "core/testing.h"

namespace ingot::runtime::jinja {
namespace {

using ingot::testing::FailsWith;

// It is the time in jinja_golden.py.
constexpr std::tm kNow = {.tm_sec = 9,
                          .tm_min = 5,
                          .tm_hour = 14,
                          .tm_mday = 7,
                          .tm_mon = 2,
                          .tm_year = 125,
                          .tm_wday = 5,
                          .tm_yday = 65};

TEST(Template, RendersWhatTransformersRenders) {
  const Json golden = parse_json_object(read_file("testdata/jinja/golden.json"));
  const Value variables = Value::from_json(golden.at("variables").get<std::string>(), 1);
  ASSERT_GT(golden.at("cases").size(), 150U);
  for (const Json& each : golden.at("cases")) {
    const auto source = each[0].get<std::string>();
    try {
      EXPECT_EQ(Json(Template(source).render(variables, kNow).bytes), each[1]) << source;
    } catch (const Error& error) {
      EXPECT_TRUE(each[1].is_null()) << source << "\n" << error.what();
    }
  }
}

// The text, with each span between « and », and a source other than 1 after it.
std::string marked(const std::string& source) {
  const Value variables = Value::dict({
      {"m", Value::string("<a> ß", 1)},
      {"other", Value::string("b", 2)},
      {"own", Value::string("<s>")},
      {"lines", Value::string("a\r\nb\"", 1)},
      {"pattern", Value::string("%3s%%{:3}{{%%", 1)},
      {"date", Value::string("%Y.", 1)},
      {"digits", Value::string("12", 1)},
      {"data", Value::from_json(R"({"k": ["v", 1, 2.0, true, null, 99999999999999999999]})", 1)},
  });
  Text text = Template(source).render(variables, kNow);
  for (auto span = text.spans.rbegin(); span != text.spans.rend(); ++span) {
    text.bytes.insert(span->end, span->source == 1 ? "»" : format("»{}", span->source));
    text.bytes.insert(span->begin, "«");
  }
  return text.bytes;
}

TEST(Template, KeepsTheSourceOfEachCharacterThroughExpressions) {
  const std::pair<std::string, std::string> cases[] = {
      {"own + m + other ~ own ~ m ~ m", "<s>«<a> ß»«b»2<s>«<a> ß<a> ß»"},
      {"(own + m) * 2", "<s>«<a> ß»<s>«<a> ß»"},
      {"(own + m)[2:5] ~ (own + m)[-1] ~ (own + m)[0]", ">«<aß»<"},
      {"(own + m)[::-2] ~ (own + other) | reverse", "«ß><»s«b»2>s<"},
      {"(own + m) | list | sort | unique | join", "« »<>«a»s«ß»"},
      {"(own + m + own).split() | join('|')", "<s>«<a>»|«ß»<s>"},
      {"(m + own).rsplit('a') | join ~ m.partition('a')[1]", "«<> ß»<s>«a»"},
      {"(lines + own).splitlines() | last", "«b\"»<s>"},
      {"m.replace('a', own) ~ own | replace('s', other)", "«<»<s>«> ß»<«b»2>"},
      {"m.replace(m, own) ~ m.replace('<a>', '<a>')", "<s><a>« ß»"},
      {"(own + m).strip('<ß') ~ (' ' + other) | trim", "s>«<a> »«b»2"},
      {"(own + m).removeprefix('<s><')", "«a> ß»"},
      {"(own + m) | upper ~ (m + own) | title", "<S>«<A> SS<A> SS»<S>"},
      {"(m | upper + 'X').lower().capitalize()", "«<a> ss»x"},
      {"own.join([m, other]) ~ other.join('xy')", "«<a> ß»<s>«b»2x«b»2y"},
      {"(own + lines) | indent(own, true)", "<s><s>«a\n»<s>«b\"»"},
      {"other.center(3) ~ 'x'.ljust(2, other) ~ digits.zfill(3)", " «b»2 x«b»20«12»"},
      {"(own + m * 3) | truncate(9, end=own)", "<s>«<a>»<s>"},
      {"(own + m) | e ~ (own | safe + m)", "&lt;s&gt;«&lt;a&gt; ß»<s>«&lt;a&gt; ß»"},
      {"[own, lines, other | safe]", R"(['<s>', '«a\r\nb"»', Markup('«b»2')])"},
      {"[own, lines, m] | tojson(true)", R"(["<s>", "«a\r\nb\"»", "«<a> \u00df»"])"},
      {"data", "{'«k»': ['«v»', «1», «2.0», «True», «None», «99999999999999999999»]}"},
      {"data | tojson", R"({"«k»": ["«v»", «1», «2.0», «true», «null», «99999999999999999999»]})"},
      {"[0, 0] | tojson(indent=other, separators=(m, m))", "[\n«b»20«<a> ß»\n«b»20\n]"},
      {"data | first ~ data | dictsort ~ data.keys() | list | length",
       "«k»[('«k»', ['«v»', «1», «2.0», «True», «None», «99999999999999999999»])]1"},
      {"dict(**{other: own}) ~ namespace({other: 1})", "{'«b»2': '<s>'}<Namespace {'«b»2': 1}>"},
      {"{'b': own}[other] ~ u | default(other) ~ [own, other] | max", "<s>«bb»2"},
      {"'<s>%s|%3r|%.2s' % (m, other, m)", "<s>«<a> ß»|'«b»2'|«<a»"},
      {"'<s>{}|{k!r}|{:>2}'.format(m, other, k=other)", "<s>«<a> ß»|'«b»2'| «b»2"},
      {"pattern % own ~ pattern.format('x')", "<s>«%{:3}{{%%3s%%»x«  {%%»"},
      {"strftime_now('%d ' + date)", "07 «2025.»"},
      {"digits | int * 2 ~ ' ' ~ -(digits | float)", "«24» «-12.0»"},
      {"'%x {}'.format(data.k[2] | round | int) % data.k[1]", "«1» «2»"},
      {"range(data.k[1], 3) | join(' ') ~ ' ' ~ data.k[1:3] | sum", "«1» «2» «3.0»"},
  };
  for (const auto& [expression, wanted] : cases)
    EXPECT_EQ(marked("{{ " + expression + " }}"), wanted) << expression;
}

TEST(Template, KeepsTheSourceOfEachCharacterThroughStatements) {
  EXPECT_EQ(marked("{% for c in 'x' + other %}[{{ c }}]{% endfor %}"), "[x][«b»2]");
  EXPECT_EQ(marked("{% set a %}<s>{{ m }}{% endset %}{{ a[1:] }}"), "s>«<a> ß»");
  EXPECT_EQ(marked("{% filter upper %}<s>{{ other }}{% endfilter %}"), "<S>«B»2");
  EXPECT_EQ(marked("{% macro f(a) %}<{{ a }}{{ caller() }}>{% endmacro %}"
                   "{% call f(other) %}s{{ digits }}{% endcall %}"),
            "<«b»2s«12»>");
  EXPECT_EQ(marked("{% set o = namespace(t=own) %}{% for k in data %}{% set o.t = o.t + k %}"
                   "{% endfor %}{% generation %}{{ o.t }}{% endgeneration %}"),
            "<s>«k»");
}

TEST(Template, NamesTheCauseAndTheLineOfAnError) {
  using enum ErrorCode;
  const std::tuple<std::string, ErrorCode, std::string> cases[] = {
      {"{% if 1 %}", kCorrupt, "expected 'endif', but the template ends"},
      {"{{ 1 2 }}", kCorrupt, "expected '}}', found '2'"},
      {"{% do 1 %}", kCorrupt, "unexpected tag 'do'"},
      {"{{ raise_exception('Roles must alternate') }}", kInvalidArgument, "Roles must alternate"},
      {"{{ u.a }}", kInvalidArgument, "'u' is undefined"},
      {"{{ data.role + '' }}", kInvalidArgument, "dict has no attribute 'role'"},
      {"{{ none.strip() }}", kInvalidArgument, "None has no attribute 'strip'"},
      {"{{ m + none }}", kInvalidArgument, "cannot add str and None"},
      {"{% include 'a' %}", kUnsupported, "Ingot does not support the tag 'include'"},
      {"{% extends 'a' %}", kUnsupported, "Ingot does not support the tag 'extends'"},
      {"{% block a %}{% endblock a %}", kUnsupported, "Ingot does not support the tag 'block'"},
      {"{{ 1 | from_json }}", kUnsupported, "Ingot does not support the filter 'from_json'"},
      {"{{ [1] | random }}", kUnsupported, "Ingot does not support the filter 'random'"},
      {"{{ 1 is prime }}", kUnsupported, "Ingot does not support the test 'prime'"},
      {"{{ [].append(1) }}", kUnsupported, "Ingot does not support the method 'append'"},
      {"{{ m.encode() }}", kUnsupported, "Ingot does not support the function 'encode'"},
      {"{{ today() }}", kUnsupported, "Ingot does not support the function 'today'"},
      {"{{ '%c' % 60 }}", kUnsupported, "Ingot does not support the format '%c'"},
      {"{{ data.items }}", kUnsupported, "Ingot does not support printing a method"},
      {"{% set o = namespace() %}{% for a in 'a' %}{% set o.a = loop %}{% endfor %}{{ o.a.index }}",
       kUnsupported, "Ingot does not support the use of 'loop' after its loop has ended"},
      {"{% set o = namespace() %}{% with %}{% macro f() %}{% endmacro %}{% set o.f = f %}"
       "{% endwith %}{{ o.f() }}",
       kUnsupported, "Ingot does not support calling 'f' after its scope has ended"},
  };
  for (const auto& [source, code, message] : cases) {
    EXPECT_THAT([&] { marked("{# one\r\n#}{{ 2 -}}\n" + source); },
                FailsWith(code, "line 3 of the template: " + message));
  }
  EXPECT_THAT([] { Template("\xFF"); }, FailsWith(kCorrupt, "not valid UTF-8"));
}

TEST(Template, MentionsWhatItReadsFromOutside) {
  const Template parsed(
      "{% set a = b.c %}{% for d in e %}{{ a, d, 'f' }}{% endfor %}"
      "{% if g is undefined %}{% set g = strftime_now('%Y') %}{% endif %}{# h #}");
  for (const char* name : {"b", "e", "g", "strftime_now"})
    EXPECT_TRUE(parsed.mentions(name)) << name;
  for (const char* name : {"a", "c", "d", "f", "h"}) EXPECT_FALSE(parsed.mentions(name)) << name;
}

TEST(Template, IsSharedByThreadsAndChangesNeitherItselfNorItsVariables) {
  const Template parsed("{% set a = '<' + m + '>' %}{{ a + '!' }}{{ m + a }}");
  const Value variables = Value::dict({{"m", Value::string("x", 1)}});
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int j = 0; j < 500; ++j) ASSERT_EQ(parsed.render(variables, kNow).bytes, "<x>!x<x>");
    });
  }
}

TEST(FormatTime, IsWhatStrftimeNowGives) {
  EXPECT_EQ(format_time("%A, %d %B %Y", kNow), "Friday, 07 March 2025");
}

TEST(Value, KeepsTheOrderOfKeysAndTheLastValueOfEach) {
  std::string json = R"({"z": [1, "é"], "a": 0)";
  for (int i = 100; i > 0; --i) json += format(R"(, "{}": {})", i, i);
  const auto fields = Value::from_json(json + R"(, "a": null})", 1).fields();
  ASSERT_EQ(fields.size(), 102U);
  EXPECT_EQ(fields[0].second.elements().at(1).text(), "é");
  EXPECT_EQ(Value::dict(fields).to_json(), json.replace(json.find('0'), 1, "null") + "}");
  EXPECT_EQ(Value::list({Value::none(), Value::boolean(true), Value::integer(-1)}).to_json(),
            "[null, true, -1]");
}

TEST(Value, RefusesBadInput) {
  using enum ErrorCode;
  for (const char* json : {"", "{", "[1] 2", "\"\xFF\"", R"("\ud800")"})
    EXPECT_THAT([&] { Value::from_json(json, 1); }, FailsWith(kCorrupt, "JSON"));
  Value::from_json(std::string(64, '[') + std::string(64, ']'), 1);
  EXPECT_THAT([] { Value::from_json(std::string(65, '['), 1); },
              FailsWith(kUnsupported, "64 levels"));
  EXPECT_THAT([] { Value::string("\xC3"); }, FailsWith(kInvalidArgument, "UTF-8"));
  EXPECT_THAT([] { Value::list({}).fields(); },
              FailsWith(kInvalidArgument, "list in place of dict"));
  EXPECT_THAT([] { Value().elements(); }, FailsWith(kInvalidArgument, "in place of list"));
}

}  // namespace
}  // namespace ingot::runtime::jinja
