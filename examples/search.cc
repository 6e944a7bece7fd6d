// Answers a question from a folder of .txt and .md files: an embedder finds likely paragraphs, a
// reranker picks the best of those, and a chat model answers from them.
//
// Usage: search EMBEDDER RERANKER CHAT_MODEL FOLDER QUESTION

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <ingot.hpp>
#include <iostream>
#include <numeric>

namespace {

namespace fs = std::filesystem;
using ingot::api::Model;

constexpr size_t kCandidates = 20;  // That the reranker reads.
constexpr size_t kSources = 2;      // That the chat model reads.

struct Paragraph {
  fs::path file;
  std::string text;
};

// Blank lines part them.
std::vector<Paragraph> read_paragraphs(const fs::path& folder) {
  std::vector<fs::path> files(fs::recursive_directory_iterator(folder), {});
  std::sort(files.begin(), files.end());
  std::vector<Paragraph> paragraphs;
  for (const fs::path& file : files) {
    if (file.extension() != ".txt" && file.extension() != ".md") continue;
    std::ifstream lines(file);
    if (!lines) throw std::runtime_error("cannot read " + file.string());
    bool is_open = false;
    for (std::string line; std::getline(lines, line); is_open = !line.empty()) {
      line.erase(line.find_last_not_of(" \t\r") + 1);
      if (line.empty()) continue;
      if (!is_open) paragraphs.push_back({file, ""});
      paragraphs.back().text += (is_open ? " " : "") + line;
    }
  }
  if (paragraphs.empty())
    throw std::invalid_argument(folder.string() + " has no text in a .txt or .md file");
  return paragraphs;
}

Model::Texts texts_of(const std::vector<Paragraph>& paragraphs) {
  Model::Texts texts(paragraphs.size());
  for (size_t i = 0; i < texts.size(); ++i) texts[i] = paragraphs[i].text;
  return texts;
}

// The paragraphs with the highest scores, from the best down.
std::vector<Paragraph> best_of(const std::vector<Paragraph>& paragraphs,
                               const std::vector<float>& scores, size_t count) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return scores[a] > scores[b]; });
  std::vector<Paragraph> best(std::min(count, order.size()));
  for (size_t i = 0; i < best.size(); ++i) best[i] = paragraphs[order[i]];
  return best;
}

// Each paragraph's cosine to the question, times the length of the question's embedding.
std::vector<float> similarities(const Model& embedder, const std::vector<Paragraph>& paragraphs,
                                std::string_view question) {
  const std::vector<float> query = embedder.embed({question}).values;
  const std::vector<float> all = embedder.embed(texts_of(paragraphs)).values;
  std::vector<float> scores;
  for (const float* row = all.data(); row != all.data() + all.size(); row += query.size()) {
    const float* end = row + query.size();
    scores.push_back(std::inner_product(row, end, query.data(), 0.0f) /
                     std::sqrt(std::inner_product(row, end, row, 0.0f)));
  }
  return scores;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 6)
    throw std::invalid_argument("Usage: search EMBEDDER RERANKER CHAT_MODEL FOLDER QUESTION");
  const Model embedder(argv[1]);
  const Model reranker(argv[2]);
  const ingot::api::Session session{Model(argv[3])};
  const std::string question = argv[5];

  std::vector<Paragraph> found = read_paragraphs(argv[4]);
  found = best_of(found, similarities(embedder, found, question), kCandidates);
  found = best_of(found, reranker.rerank(question, texts_of(found)).values, kSources);

  std::string message;
  for (const auto& [file, text] : found) {
    std::cout << file.string() << ": " << text << "\n\n";
    message += text + "\n\n";
  }
  ingot::api::Chat(session).reply(message + "Answer briefly, from the text above: " + question,
                                  [](std::string_view piece) { std::cout << piece << std::flush; });
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
