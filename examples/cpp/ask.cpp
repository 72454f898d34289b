// Answers from the note that fits a question best: ask RERANKER CHAT_MODEL QUESTION NOTE...

#include <inferrel/inferrel.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc < 5) throw std::invalid_argument("usage: ask RERANKER CHAT_MODEL QUESTION NOTE...");
  const std::string question = argv[3];
  const std::vector<inferrel::Input> notes(argv + 4, argv + argc);
  const std::string best = argv[4 + inferrel::Model(argv[1]).rerank(question, notes)[0].index];
  std::cout << best << '\n';

  const inferrel::Model model(argv[2], {{"context", 2048}});
  inferrel::Stream answer = model.chat({{"system", "Answer from this note: " + best}, {"user", question}},
                                       {{"temperature", 0.0}, {"max_tokens", 64}, {"stop", "\n\n"}});
  while (const auto piece = answer.next()) {
    if (piece->kind == INFERREL_TEXT) std::cout << piece->text << std::flush;
  }
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
