#pragma once

#include "cli/library.h"
#include "cli/options/common.h"

namespace inferrel::cli {

inline void add_layer(CLI::App& command, CommonArguments& common) {
  command.add_option("--layer", common.hidden_state, "Take a music encoder's state after this many layers")
      ->check(kCount);
}

inline CLI::Option* add_whole_pooling(CLI::App& command, std::string& pooling) {
  return command.add_option("--pooling", pooling, "For texts, in place of the model's own")
      ->check(CLI::IsMember({"mean", "cls", "last"}));
}

inline void add_index(CLI::App& app, CommonArguments& common, IndexArguments& arguments) {
  CLI::App& command = add_model_command(app, "index", "Embed a folder of recordings or texts for search", common);
  command.add_option("folder", arguments.folder, "Its subfolders are read too")->required();
  command.add_option("--index", arguments.index, "The index file (default: inferrel-index.sqlite, in the folder)");
  command.add_option("--extension", arguments.extensions, "Which files to take, as in mp3,flac (default: the usual)")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--import", arguments.records, "First store these records of files that were embedded elsewhere");
  add_layer(command, common);
  add_whole_pooling(command, arguments.pooling);
  command.callback([&] { update_index(common, arguments); });
}

inline void add_search(CLI::App& app, CommonArguments& common, SearchArguments& arguments) {
  CLI::App& command = *app.add_subcommand("search", "Find indexed files by words or by an example");
  command.add_option("index", arguments.index, "An indexed folder, or an index file")->required();
  CLI::Option* words =
      command.add_option("words,-p,--text", arguments.words, "The query (default: each line of standard input)");
  command.add_option("--like", arguments.example, "A file to take as the query")->excludes(words);
  command.add_option("--top-n", arguments.top_n, "How many files to print")->check(kPositive)->capture_default_str();
  command.add_option("-m,--model", common.model, "The index's model, if it has moved");
  add_common(command, common);
  command.callback([&] { search(common, arguments); });
}

inline void add_tag(CLI::App& app, CommonArguments& common, TagArguments& arguments) {
  CLI::App& command = add_model_command(app, "tag", "Score recordings or texts for labels of your own", common);
  command.get_option("model")->required(false);
  CLI::Option* files = command.add_option("files", arguments.files, "The files to tag");
  command.add_option("--label", arguments.labels, "A label; may be repeated")->allow_extra_args(false);
  command.add_option("--labels", arguments.label_file, "A file with a label on each line");
  command.add_option("--template", arguments.pattern, "A sentence for each label, which takes the place of {}");
  command.add_option("--top-n", arguments.top_n, "Print only this many of each file's labels")->check(kPositive);
  command
      .add_option("--index", arguments.index,
                  "Tag all that this folder's index or this index file holds, with its model")
      ->excludes(files)
      ->excludes(add_whole_pooling(command, arguments.pooling));
  command.callback([&] { tag(common, arguments); });
}

}  // namespace inferrel::cli
