#include "architectures/core/architecture.h"

namespace inferrel {

std::vector<std::string_view> Capabilities::names() const {
  std::vector<std::string_view> list;
  if (generate) list.emplace_back("generate");
  if (embed_text) list.emplace_back("embed_text");
  if (embed_audio) list.emplace_back("embed_audio");
  if (frames) list.emplace_back("frames");
  if (synthesize) list.emplace_back("synthesize");
  if (rerank) list.emplace_back("rerank");
  if (classify) list.emplace_back("classify");
  if (unmask) list.emplace_back("unmask");
  return list;
}

}  // namespace inferrel
