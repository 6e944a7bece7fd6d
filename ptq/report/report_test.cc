#include "ptq/report/report.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <limits>

#include "core/error.h"
#include "ptq/report/html.h"
#include "ptq/report/plot.h"

namespace ingot::report {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Limits = std::numeric_limits<double>;
using Strings = std::vector<std::string>;

constexpr double kNan = Limits::quiet_NaN();
constexpr double kInfinity = Limits::infinity();

// What lies between each `open` and the next `close`.
Strings between(const std::string& text, const std::string& open, const std::string& close) {
  Strings found;
  for (size_t at = text.find(open); at != std::string::npos; at = text.find(open, at)) {
    at += open.size();
    found.push_back(text.substr(at, text.find(close, at) - at));
  }
  return found;
}

// Leaves the page among the test's outputs, to be looked at in a browser.
std::string render_and_keep(const QuantizationReport& report, const std::string& name) {
  std::string html = render_html(report);
  if (const char* folder = std::getenv("TEST_UNDECLARED_OUTPUTS_DIR")) {
    std::ofstream(ingot::format("{}/{}.html", folder, name)) << html;
  }
  return html;
}

// Seven layers a block, and a head.
QuantizationReport example(int blocks) {
  constexpr std::array kParts = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
                                 "self_attn.o_proj", "mlp.gate_proj",    "mlp.up_proj",
                                 "mlp.down_proj"};
  QuantizationReport report = {
      .model = "example/Model-135M",
      .scheme = "w4a8",
      .method = "gptq",
      .recipe = "preset: \"w4a8\"\nrules {\n  layers: \"lm_head\"\n}\n",
      .scored_on = "2048 held-out tokens of data.txt",
      .original = {270'000'000, 1200, 40, 20},
      .quantized = {90'000'000, 960, 100, 21},
      .kl = 0.0625,
      .top1_agreement = 0.875,
      .samples = {{"The capital of France is", " Paris.\nIt lies on the Seine.", " Paris, a city."},
                  {"1, 2, 3,", " 4, 5", " 4, 5"}},
  };
  for (int i = 0; i < 7 * blocks; ++i) {
    const double wave = 1.5 + std::sin(i * 1.7);
    report.layers.push_back({ingot::format("model.layers.{}.{}", i / 7, kParts[i % 7]), "w4a8", 4.5,
                             0.04 * wave, 0.1 * wave, 2 * wave, (i % 7 == 6 ? 900 : 9) * wave});
  }
  report.layers.push_back({"lm_head", "int8wo", 8.03, 0.15, 0.8, 12, 40});
  return report;
}

std::string dots(Scale scale, const std::vector<double>& values) {
  return draw_series(
      {.scale = scale, .items = Strings(values.size()), .series = {{.values = values}}});
}

Strings y_ticks(const std::string& svg) { return between(svg, "dy='4'>", "<"); }

TEST(Html, EscapesMarkupAndKeepsText) {
  EXPECT_EQ(escape("<a b=\"c\" d='e'>&amp;"), "&lt;a b=&quot;c&quot; d=&#39;e&#39;&gt;&amp;amp;");
  EXPECT_EQ(escape("é 日本 🙂\t{}\n"), "é 日本 🙂\t{}\n");
  EXPECT_EQ(escape("a\r\nb"), "a\nb");
}

TEST(Html, SpellsOutControlsAndInvalidUtf8) {
  EXPECT_EQ(escape(std::string("a\0b", 3)), R"(a\u0000b)");
  EXPECT_EQ(escape("\x1B\r\x7F\xC2\x85"), R"(\u001B\u000D\u007F\u0085)");
  EXPECT_EQ(escape("\xE2\x80\xAE|\xE2\x80\xAC"), R"(\u202E|\u202C)");
  EXPECT_EQ(escape("\xC0\xBC"), R"(\xC0\xBC)");          // An overlong '<'.
  EXPECT_EQ(escape("\xED\xA0\x80"), R"(\xED\xA0\x80)");  // A surrogate.
  EXPECT_EQ(escape("\xE2<\xF0\x9F"), R"(\xE2&lt;\xF0\x9F)");
}

TEST(Html, FormatsNumbers) {
  EXPECT_EQ(number(0.012345, "%"), "0.0123%");
  EXPECT_EQ(number(999.7), "1000");
  EXPECT_EQ(number(12345.6), "12346");
  EXPECT_EQ(number(kNan, "%"), "n/a");
  EXPECT_EQ(number(-kInfinity), "-∞");
}

TEST(Plot, BarsAreInProportion) {
  const std::string svg =
      draw_bars({{.value = 8}, {.value = 2}, {.value = kInfinity}, {.value = -1}});
  Strings widths;
  for (const std::string& bar : between(svg, "<rect class", ">")) {
    widths.push_back(between(bar, "width='", "'").at(0));
  }
  EXPECT_THAT(widths, ElementsAre("100.0%", "25.0%", "0.0%", "0.0%"));
}

TEST(Plot, MarksLieOnTheirTicks) {
  const std::string linear = dots(Scale::kLinear, {0, 5, 10, 15, 20});
  EXPECT_THAT(y_ticks(linear), ElementsAre("0", "5", "10", "15", "20"));
  EXPECT_EQ(between(linear, "cy='", "'"), between(linear, "y1='", "'"));

  const std::string log = dots(Scale::kLog, {0.1, 1, 10});
  EXPECT_THAT(y_ticks(log), ElementsAre("0.1", "1", "10"));
  EXPECT_THAT(between(log, "cy='", "'"), ElementsAre("236.0", "126.0", "16.0"));
  EXPECT_EQ(between(log, "cy='", "'"), between(log, "y1='", "'"));
}

TEST(Plot, FlagsWhatIsNotFiniteAndScalesToTheRest) {
  const std::string svg = dots(Scale::kLog, {2, kNan, kInfinity, 0, 50});
  EXPECT_THAT(y_ticks(svg), ElementsAre("≤1", "10", "100"));
  EXPECT_EQ(between(svg, "<circle", ">").size(), 3);
  EXPECT_EQ(between(svg, "item invalid", ">").size(), 2);
  EXPECT_THAT(svg, HasSubstr("Not finite"));
}

TEST(Plot, AnyValuesStayInsideTheFrame) {
  const std::array values = {0.0,       -1.0,       1.0,           kNan,
                             kInfinity, -kInfinity, Limits::max(), Limits::denorm_min()};
  for (const Scale scale : {Scale::kLinear, Scale::kLog}) {
    for (const double first : values) {
      for (const double second : values) {
        const std::string svg = dots(scale, {first, second});
        EXPECT_GE(y_ticks(svg).size(), 2) << svg;
        for (const char* attribute : {"cy='", "y1='"}) {
          for (const std::string& y : between(svg, attribute, "'")) {
            EXPECT_TRUE(std::stod(y) >= 16 && std::stod(y) <= 236) << svg;
          }
        }
      }
    }
  }
}

TEST(Plot, ChecksItsItems) {
  EXPECT_THAT(dots(Scale::kLog, {}), HasSubstr("Nothing to plot"));
  EXPECT_THROW(draw_series({.items = {"a"}, .series = {{.values = {1, 2}}}}), Error);
}

TEST(Report, ComparesFloatWithQuantized) {
  const std::string html = render_and_keep(example(2), "small");
  EXPECT_THAT(
      between(html, "'headline'>", "<"),
      ElementsAre("3× smaller", "1.25× slower", "2.5× faster", "+5%", "0.0625 nats", "87.5%"));
  EXPECT_THAT(html, HasSubstr(">270 MB<"));
  EXPECT_THAT(between(html, "Quantized (", ")"), ElementsAre("differs", "identical"));
  for (const char* outside : {"<script", "<link", "src=", "href=", "url(", "@import"}) {
    EXPECT_THAT(html, Not(HasSubstr(outside)));
  }
}

TEST(Report, RanksTheWorstLayersAndListsAll) {
  QuantizationReport report = example(30);
  report.layers[90].relative_error = 0.2;
  report.layers[7].relative_error = kNan;
  const std::string html = render_and_keep(report, "large");
  const Strings names = between(html, "name'>", "</td>");
  ASSERT_EQ(names.size(), 10 + 211);
  EXPECT_THAT(Strings(names.begin(), names.begin() + 3),
              ElementsAre("model.<wbr>layers.<wbr>1.<wbr>self_attn.<wbr>q_proj",
                          "model.<wbr>layers.<wbr>12.<wbr>mlp.<wbr>down_proj", "lm_head"));
  EXPECT_EQ(names[10], "model.<wbr>layers.<wbr>0.<wbr>self_attn.<wbr>q_proj");
  EXPECT_EQ(between(html, "<circle", ">").size(), 3 * 211);
}

TEST(Report, EveryStringStaysText) {
  const auto filled_with = [](const std::string& text) {
    return QuantizationReport{.model = text,
                              .scheme = text,
                              .method = text,
                              .recipe = text,
                              .scored_on = text,
                              .quantized = {.perplexity = kInfinity},
                              .kl = kNan,
                              .layers = {{.name = text, .scheme = text}},
                              .samples = {{text, text, text}}};
  };
  const std::string text = "</title></pre><script>'\"&{}\x01\xFF" + std::string(90, 'w');
  std::string html = render_and_keep(filled_with(text), "odd");
  const std::string escaped = escape(text);
  for (size_t at = html.find(escaped); at != std::string::npos; at = html.find(escaped, at)) {
    html.replace(at, escaped.size(), "plain");
  }
  EXPECT_EQ(html, render_html(filled_with("plain")));
}

TEST(Report, LeavesOutWhatWasNotMeasured) {
  const std::string html = render_html({});
  EXPECT_THAT(between(html, "<h2>", "<"), ElementsAre("Float against quantized"));
  EXPECT_THAT(between(html, "'headline'>", "<"),
              ElementsAre("n/a", "n/a", "n/a", "n/a", "0 nats", "0%"));
  EXPECT_THAT(html, Not(HasSubstr("nan")));
}

}  // namespace
}  // namespace ingot::report
