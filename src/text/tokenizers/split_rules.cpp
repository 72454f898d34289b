#include "text/tokenizers/split_rules.h"

#include <utility>

#include "base/error.h"
#include "text/tokenizers/pre_tokenizers.h"

namespace inferrel::tokenizers {
namespace {

/// The cased letters, as DeepSeek's first models list them.
constexpr const char* kDeepSeekLetters =
    R"(A-Za-z\x{B5}\x{C0}-\x{D6}\x{D8}-\x{F6}\x{F8}-\x{1BA}\x{1BC}-\x{1BF}\x{1C4}-\x{293}\x{295}-\x{2AF})"
    R"(\x{370}-\x{373}\x{376}\x{377}\x{37B}-\x{37D}\x{37F}\x{386}\x{388}-\x{38A}\x{38C}\x{38E}-\x{3A1})"
    R"(\x{3A3}-\x{3F5}\x{3F7}-\x{481}\x{48A}-\x{52F}\x{531}-\x{556}\x{10A0}-\x{10C5}\x{13A0}-\x{13F5})"
    R"(\x{13F8}-\x{13FD}\x{1C90}-\x{1CBA}\x{1CBD}-\x{1CBF}\x{1D00}-\x{1D2B}\x{1D6B}-\x{1D77}\x{1D79}-\x{1D9A})"
    R"(\x{1E00}-\x{1F15}\x{1F18}-\x{1F1D}\x{1F20}-\x{1F45}\x{1F48}-\x{1F4D}\x{1F50}-\x{1F57}\x{1F59}\x{1F5B}\x{1F5D})"
    R"(\x{1F5F}-\x{1F7D}\x{1F80}-\x{1FB4}\x{1FB6}-\x{1FBC}\x{1FBE}\x{1FC2}-\x{1FC4}\x{1FC6}-\x{1FCC})"
    R"(\x{1FD0}-\x{1FD3}\x{1FD6}-\x{1FDB}\x{1FE0}-\x{1FEC}\x{1FF2}-\x{1FF4}\x{1FF6}-\x{1FFC}\x{2102}\x{2107})"
    R"(\x{210A}-\x{2113}\x{2115}\x{2119}-\x{211D}\x{2124}\x{2126}\x{2128}\x{212A}-\x{212D}\x{212F}-\x{2134}\x{2139})"
    R"(\x{213C}-\x{213F}\x{2145}-\x{2149}\x{214E}\x{2183}\x{2184}\x{2C00}-\x{2C7B}\x{2C7E}-\x{2CE4}\x{2CEB}-\x{2CEE})"
    R"(\x{2CF2}\x{2CF3}\x{A640}-\x{A66D}\x{A680}-\x{A69B}\x{A722}-\x{A76F}\x{A771}-\x{A787}\x{A78B}-\x{A78E})"
    R"(\x{AB70}-\x{ABBF}\x{FB00}-\x{FB06}\x{FB13}-\x{FB17}\x{FF21}-\x{FF3A}\x{FF41}-\x{FF5A}\x{10400}-\x{1044F})"
    R"(\x{104B0}-\x{104D3}\x{104D8}-\x{104FB}\x{10C80}-\x{10CB2}\x{10CC0}-\x{10CF2}\x{118A0}-\x{118DF})"
    R"(\x{1E900}-\x{1E943})";

}  // namespace

std::vector<SplitRule> split_rules() {
  // Most patterns are a choice among the same few parts.
  const std::string contraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string words = contraction + "|" + lead + R"(\p{L}+)";
  const std::string digit = R"(|\p{N})";
  const std::string three_digits = R"(|\p{N}{1,3})";
  const std::string symbols = R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)";
  const std::string symbols_and_slashes = R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*)";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const auto cased_words = [&](const std::string& ending, const std::string& except = "") {
    const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M})" + except + "]";
    const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M})" + except + "]";
    return str("{0}{1}*{2}+{3}|{0}{1}+{2}*{3}", lead, upper, lower, ending);
  };

  const std::string gpt2(kGpt2Pattern);
  const std::string llama3 = words + three_digits + symbols + spaces;
  const std::string qwen2 = words + digit + symbols + spaces;
  const std::string gpt4o = cased_words(contraction + "?") + three_digits + symbols_and_slashes + spaces;
  const std::string bloom = R"( ?[^(\s|.,!?…。，、।۔،)]+)";
  const std::string deepseek3 =
      R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*)" + spaces;
  const std::string deepseek_scripts = R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)";
  const std::string han_and_kana = R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)";
  const std::string thousands = R"((?=(\d{3})+(?!\d)))";

  return {
      {"gpt-2 phi-2 jais trillion granite-docling exaone4 gigachat a.x-4.0 mellum roberta-bpe jina-es jina-de "
       "jina-v1-en jina-v2-es jina-v2-de jina-v2-code",
       {gpt2}},
      {.names = "mpt olmo modern-bert", .patterns = {gpt2}, .nfc = true},
      {"smollm starcoder refact command-r codeshell exaone minerva-7b mellum2", {R"(\p{N})", gpt2}},
      {.names = "llama-bpe llama3 llama-v3 falcon3 falcon-h1 pixtral midm-2.0 lfm2 jina-v5-nano",
       .patterns = {llama3},
       .whole_words = true,
       .adds_bos = true},
      {"dbrx smaug-bpe glm4 chatglm-bpe", {llama3}},
      {.names = "qwen2 deepseek-r1-qwen f2llmv2", .patterns = {qwen2}, .nfc = true},
      {"stablelm2 kormo megrez hunyuan solar-open grok-2 bailingmoe bailingmoe2 llada-moe", {qwen2}},
      {.names = "qwen35",
       .patterns = {contraction + "|" + lead + R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" + spaces},
       .nfc = true},
      {"gpt-4o llama4 kanana2 talkie minimax-m2", {gpt4o}},
      {.names = "granite-embed-multi-97m", .patterns = {gpt4o}, .whole_words = true},
      {"tiny_aya cohere2moe", {R"(\d{1,3}(?=(?:\d{3})*\b))", gpt4o}},
      {.names = "tekken",
       .patterns = {cased_words("") + digit + symbols_and_slashes + spaces},
       .whole_words = true,
       .adds_bos = true},
      {"kimi-k2",
       {R"(\p{Han}+|)" + cased_words(contraction + "?", R"(&&[^\p{Han}])") + three_digits + symbols + spaces}},
      {.names = "youtu",
       .patterns = {R"([가-힣ㄱ-ㆎ]+|[！…“”‘’—：；，、-〿︰-﹏]+|[ㄅ-ㄯ]+|)" + han_and_kana,
                    cased_words(contraction + "?") + digit + symbols_and_slashes + spaces},
       .whole_words = true},
      {"deepseek-llm",
       {R"([\r\n])", str(R"(\s?[{}]+)", kDeepSeekLetters), R"(\s?[!-/:-~！-／：-～‘-‟\x{3000}-。]+)", R"(\s+$)",
        deepseek_scripts, R"(\p{N}+)"}},
      {"deepseek-coder", {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", deepseek_scripts, R"(\p{N})"}},
      {"deepseek-v3 hunyuan-dense joyai-llm", {R"(\p{N}{1,3})", han_and_kana, deepseek3}},
      {"afmoe",
       {R"(\d+)", thousands,
        R"([\x{4E00}-\x{9FFF}\x{3400}-\x{4DBF}\x{F900}-\x{FAFF}\x{3040}-\x{30FF}\x{FF65}-\x{FF9F}\x{2F00}-\x{2FDF})"
        R"(\x{E40}-\x{EFF}\x{1780}-\x{17FF}\x{1000}-\x{109F}\x{AA60}-\x{AA7F}\x{A9E0}-\x{A9FF}\x{AC00}-\x{D7AF})"
        R"(\x{1100}-\x{11FF}]+)",
        deepseek3}},
      {"bloom poro-chat gpt3-finnish", {bloom}},
      {"viking", {bloom, R"(\p{N})"}},
      {"falcon", {str("[{}]+", kPunctuation), gpt2, "[0-9]{3}"}},
      {"default", {R"([\p{P}$+<=>^~|]+)", gpt2, R"(\p{N}+)", "[0-9]{3}"}},
      {.names = "chameleon",
       .patterns = {"<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", R"([\t\n]| {4}| {2})", R"(\p{N})",
                    str("[{}]", kPunctuation), gpt2},
       .adds_bos = true},
      {"superbpe", {R"(\p{N}+)", thousands}},
      {"seed-coder", {words + digit + R"(| ?[^\s\p{L}\p{N}]+)" + spaces}},
      {"jais-2",
       {words + three_digits + symbols +
        R"(|\s*[\r\n]+|\s{512}(?!\S)|\s{256}(?!\S)|\s{128}(?!\S)|\s{64}(?!\S)|\s{32}(?!\S)|\s{16}(?!\S))"
        R"(|\s{8}(?!\S)|\s{4}(?!\S)|\s{1,2}(?!\S)|\s)"}},
      {"laguna", {R"([^\n]+|\n+)", qwen2}},
      {"exaone-moe",
       {contraction + "|" + lead + R"((?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]?)" + spaces}},
      {.names = "minicpm5",
       .patterns = {R"(\p{N}{1,3})", words + R"(|\p{N}+)" + symbols + spaces},
       .whole_words = true},
      {.names = "gemma4 granite-embed-multi-311m", .patterns = {}, .adds_bos = true, .alphabet = Alphabet::marked},
      {.names = "sarvam-moe", .patterns = {}, .alphabet = Alphabet::marked},
      {.names = "whitespace", .patterns = {}, .alphabet = Alphabet::plain},
  };
}

SplitRule find_split_rule(std::string_view name) {
  for (SplitRule& rule : split_rules()) {
    if (has_word(rule.names, name)) return std::move(rule);
  }
  fail("the pre-tokenizer {:?} in tokenizer.ggml.pre is not supported; use the model's Hugging Face folder", name);
}

}  // namespace inferrel::tokenizers
