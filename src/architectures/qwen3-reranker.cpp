// Qwen3-Reranker is a language model that is asked whether a document fits a query, and may answer "yes" or "no".

#include "architectures/qwen3-reranker.h"

#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "layers/pooling.h"

namespace inferrel {
namespace {

constexpr std::string_view kQuestion =
    "Judge whether the Document meets the requirements based on the Query and the Instruct provided.";
constexpr std::array<int64_t, 2> kYesAndNo{9693, 2152};

/// Its settings and weights are those of the chat model, so only its other files or its name can tell.
bool is_reranker(const Checkpoint& folder) {
  constexpr std::string_view kName = "qwen3-reranker";
  const auto holds = [](std::string_view text, std::string_view part) { return text.find(part) != text.npos; };
  std::filesystem::path place = std::filesystem::canonical(folder.folder);
  if (place.parent_path().filename() == "snapshots") place = place.parent_path().parent_path();  // the hub's cache
  return holds(folder.side_file("chat_template.jinja").value_or(""), kQuestion) ||
         holds(ascii_lowercase(folder.side_file("README.md").value_or("")), str("\n# {}", kName)) ||
         holds(ascii_lowercase(place.filename().string()), kName);
}

void keep_two_answers(FolderView& folder) {
  const Metadata& config = folder.config();
  const std::array answers{config.integer("modules.1.config.true_token_id", kYesAndNo[0]),
                           config.integer("modules.1.config.false_token_id", kYesAndNo[1])};
  Checkpoint::Tensors& tensors = folder.tensors();
  const auto head = tensors.find(tensors.contains("output.weight") ? "output.weight" : "token_embd.weight");
  for (const int64_t token : answers) {
    if (head == tensors.end() || token < 0 || token >= head->second.rows()) {
      fail("the reranker's head has no row for token {}; get a complete copy of the model", token);
    }
  }
  tensors["cls.output.weight"] =
      map_rows(head->second, {2, head->second.width()}, [answers](int64_t row) { return answers[row]; });
  tensors.erase("output.weight");
  folder.set("classifier.output_labels", Metadata::Strings{"yes", "no"});
  folder.set("pooling_type", kPoolingForScores);
}

}  // namespace

void map_with_reranker(FolderView& folder) {
  if (!is_reranker(folder.checkpoint())) return map_standard(folder);
  folder.set("tokenizer.chat_template.rerank",
             str("<|im_start|>system\n{} Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n"
                 "<|im_start|>user\n<Instruct>: Given a web search query, retrieve relevant passages that answer the "
                 "query\n<Query>: {{query}}\n<Document>: {{document}}<|im_end|>\n"
                 "<|im_start|>assistant\n<think>\n\n</think>\n\n",
                 kQuestion));
  map_standard(folder);
  if (!folder.tensors().contains("cls.output.weight")) keep_two_answers(folder);
}

}  // namespace inferrel
