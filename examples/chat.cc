// Answers each line of standard input, in one conversation. Usage: chat MODEL

#include <ingot.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("Usage: chat MODEL");
  const ingot::api::Model model(argv[1]);
  const ingot::api::Session session(model);
  ingot_chat_options options = INGOT_CHAT_OPTIONS_INIT;
  options.system = "You are a helpful assistant.";
  options.drop_oldest_turns = 1;
  ingot::api::Chat chat(session, options);
  for (std::string line; std::getline(std::cin, line);) {
    if (line.empty()) continue;
    chat.reply(line, [](std::string_view piece) { std::cout << piece << std::flush; });
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
