#pragma once

#include "cli/embed.h"
#include "cli/options/library.h"

namespace inferrel::cli {

inline void add_embed(CLI::App& app, CommonArguments& common, EmbedArguments& arguments) {
  CLI::App& command = add_model_command(app, "embed", "Turn texts or recordings into vectors", common);
  command.add_option("files", arguments.files, "A vector for each file (default: for each line of standard input)");
  command.add_option("-p,--text", arguments.texts, "Texts to embed");
  // The parser would take an empty name for an absent one.
  command.add_option_function<std::string>(
      "--prompt-name", [&](const std::string& name) { arguments.prompt_name = name; },
      "Which of the model's prompts goes before each text");
  CLI::Option* pooling =
      command
          .add_option("--pooling", arguments.pooling, "In place of the model's own; none gives a vector for each token")
          ->check(CLI::IsMember({"none", "mean", "cls", "last"}));
  CLI::Option* windows =
      command.add_flag("--windows", arguments.windows, "A vector for about each 10 seconds of a recording")
          ->excludes(pooling);
  command.add_flag("--frames", arguments.frames, "A vector for each frame of a recording")->excludes(pooling, windows);
  add_layer(command, common);
  command
      .add_option("--pass-seconds", arguments.pass_seconds,
                  "The most that a music encoder hears at once (default: the model's own)")
      ->check(CLI::Range(0.1, 1e5, ""));
  command.add_flag_function(
      "--normalize,!--no-normalize", [&](int64_t count) { arguments.normalize = count > 0; },
      "Scale to unit length (default: for pooled text only)");
  command.add_option("-o,--output", arguments.output, "Write a .npy file in place of JSON Lines");
  command.callback([&] { embed(common, arguments); });
}

inline void add_scoring(CLI::App& app, CommonArguments& common, RerankArguments& arguments) {
  CLI::App& ranker = add_model_command(app, "rerank", "Order documents by how well they answer a query", common);
  ranker.add_option("--query", arguments.query, "What the documents should answer")->required();
  ranker.add_option("--top-n", arguments.top_n, "Print only this many of the best")->check(kPositive);
  ranker.callback([&] { rerank(common, arguments); });

  CLI::App& classifier = add_model_command(app, "classify", "Score texts for each of a model's labels", common);
  classifier.callback([&] { classify(common, arguments); });
  for (CLI::App* command : {&ranker, &classifier}) {
    command->add_option("files", arguments.files, "A text in each file (default: on each line of standard input)");
    command->add_option("-p,--text", arguments.texts, "Texts to score");
  }
}

/// The commands that work with vectors and scores.
struct VectorCommands {
  EmbedArguments embedding;
  RerankArguments scoring;
  IndexArguments indexing;
  SearchArguments searching;
  TagArguments tagging;

  void add(CLI::App& app, CommonArguments& common) {
    add_embed(app, common, embedding);
    add_scoring(app, common, scoring);
    add_index(app, common, indexing);
    add_search(app, common, searching);
    add_tag(app, common, tagging);
  }
};

}  // namespace inferrel::cli
