// The file is a protocol buffer. The field numbers are those of sentencepiece_model.proto.

#include "text/tokenizers/sentencepiece_model.h"

#include <cstring>

#include "base/error.h"
#include "loading/model_file.h"

namespace inferrel::tokenizers {
namespace {

/// Walks over the fields of one message.
class Fields {
 public:
  Fields(std::string_view message, const std::string& file) : rest_(message), file_(file) {}

  uint64_t number = 0;
  uint64_t integer = 0;    ///< The value, if it is an integer or a flag.
  std::string_view bytes;  ///< The value otherwise.

  bool next() {
    if (rest_.empty()) return false;
    const uint64_t tag = take_integer();
    number = tag >> 3;
    const uint64_t form = tag & 7;
    if (number == 0 || (form > 2 && form != 5)) fail_damaged();
    integer = form == 0 ? take_integer() : 0;
    bytes = take(form == 1 ? 8 : form == 2 ? take_integer() : form == 5 ? 4 : 0);
    return true;
  }

  Fields message() const { return {bytes, file_}; }

  float real() const {
    float value = 0;
    if (bytes.size() != sizeof(value)) fail_damaged();
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  [[noreturn]] void fail_damaged() const {
    fail("{} is not a SentencePiece model, or is damaged; add the model's tokenizer.json", file_);
  }

  void refuse_if(bool condition, std::string_view feature) const {
    if (condition) fail("{} uses {}, which is not supported; add the model's tokenizer.json", file_, feature);
  }

 private:
  std::string_view take(uint64_t count) {
    if (count > rest_.size()) fail_damaged();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t take_integer() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    fail_damaged();
  }

  std::string_view rest_;
  const std::string& file_;
};

SentencePieceModel::Piece read_piece(Fields field) {
  SentencePieceModel::Piece piece;
  while (field.next()) {
    if (field.number == 1) piece.spelling = field.bytes;
    if (field.number == 2) piece.score = field.real();
    if (field.number == 3) piece.type = static_cast<TokenType>(field.integer);
  }
  return piece;
}

void read_trainer(Fields field, SentencePieceModel& model) {
  while (field.next()) {
    switch (field.number) {
      case 3:
        field.refuse_if(field.integer > 2, "a model of whole words or of characters");
        model.is_bpe = field.integer == 2;
        break;
      case 24: field.refuse_if(field.integer != 0, "treat_whitespace_as_suffix"); break;
      case 35: model.byte_fallback = field.integer != 0; break;
      case 40: model.roles["unknown"] = static_cast<int32_t>(field.integer); break;
      case 41: model.roles["bos"] = static_cast<int32_t>(field.integer); break;
      case 42: model.roles["eos"] = static_cast<int32_t>(field.integer); break;
      case 43: model.roles["padding"] = static_cast<int32_t>(field.integer); break;
      default: break;
    }
  }
}

void read_normalizer(Fields field, SentencePieceModel& model) {
  while (field.next()) {
    if (field.number == 2) model.character_map = field.bytes;
    if (field.number == 3) model.adds_leading_space = field.integer != 0;
    if (field.number == 4) model.removes_extra_spaces = field.integer != 0;
    if (field.number == 5) field.refuse_if(field.integer == 0, "spaces without a mark");
  }
}

}  // namespace

SentencePieceModel read_sentencepiece_model(const std::filesystem::path& path) {
  const auto file = open_model_file(path);
  const std::string bytes = file->read_up_to(0, kLargestHeader);
  SentencePieceModel model;
  Fields field(bytes, file->name());
  bool has_normalizer = false;
  while (field.next()) {
    if (field.number == 1) model.pieces.push_back(read_piece(field.message()));
    if (field.number == 2) read_trainer(field.message(), model);
    if (field.number == 3) read_normalizer(field.message(), model);
    has_normalizer |= field.number == 3;
    if (std::ssize(model.pieces) > kMostTokens) field.fail_damaged();
  }
  // The normalizer comes last, and a file that is cut between two fields shows no other sign.
  if (!has_normalizer || model.pieces.size() < 3) field.fail_damaged();
  return model;
}

}  // namespace inferrel::tokenizers
