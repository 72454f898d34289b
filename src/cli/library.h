#pragma once

#include "cli/commands.h"

namespace inferrel::cli {

struct IndexArguments {
  std::string folder;
  std::string index;
  std::string pooling;
  std::vector<std::string> extensions;
  std::string records;
};

struct SearchArguments {
  std::string index;
  std::vector<std::string> words;
  std::string example;
  size_t top_n = 10;
};

struct TagArguments {
  std::vector<std::string> files;
  std::string index;
  std::vector<std::string> labels;
  std::string label_file;
  std::string pattern = "{}";
  std::string pooling;
  std::optional<size_t> top_n;
};

void update_index(const CommonArguments& common, const IndexArguments& arguments);
void search(const CommonArguments& common, const SearchArguments& arguments);
void tag(const CommonArguments& common, const TagArguments& arguments);

}  // namespace inferrel::cli
