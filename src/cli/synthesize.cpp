#include <algorithm>
#include <charconv>
#include <sstream>

#include "audio/encode.h"
#include "base/error.h"
#include "cli/console.h"
#include "cli/open_model.h"
#include "engine/synthesizer.h"

namespace inferrel::cli {
namespace {

/// Integers parted by commas or white space. Brackets are allowed, so that a JSON list will do.
std::vector<Token> parse_codes(std::string text) {
  std::ranges::replace_if(text, [](char each) { return each == ',' || each == '[' || each == ']'; }, ' ');
  std::istringstream words(text);
  std::vector<Token> codes;
  for (std::string word; words >> word;) {
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), codes.emplace_back());
    if (error != std::errc() || end != word.data() + word.size()) {
      fail("\"{:.20}\" is not a code; give integers, as in 1,2,3", word);
    }
  }
  return codes;
}

}  // namespace

void synthesize(const CommonArguments& common, const SynthesizeArguments& arguments) {
  const std::vector<Token> codes = parse_codes(read_text(arguments.codes).value_or(""));
  if (codes.empty()) fail("there are no codes; give them with --codes or -f, or through a pipe");
  Definition definition = open_definition(common);
  require(definition, &Capabilities::synthesize);
  Synthesizer synthesizer(load_model(common, std::move(definition)));
  write_wav(arguments.output, synthesizer.synthesize(codes), synthesizer.sample_rate());
}

}  // namespace inferrel::cli
