#include "loading/pytorch/pickle.h"

#include "base/error.h"
#include "loading/model_file.h"

namespace inferrel::pytorch {
namespace {

/// Enough for 100,000 tensors. It bounds the memory that a pickle can make us use.
constexpr size_t kMostObjects = 1 << 21;

}  // namespace

Pickle::Pickle(std::string_view bytes, std::string_view file) : file_(file), rest_(bytes) {
  while (step()) {
    if (objects_.size() + stack_.size() + marks_.size() + links_ / 8 > kMostObjects)
      fail_damaged(file_, "its pickle is too large");
  }
  root_ = pop();
}

void Pickle::check(bool sound) const {
  if (!sound) fail_damaged(file_, "its pickle is cut short or is not one that torch.save writes");
}

const Pickle::Object& Pickle::item(const Object& parent, size_t index, Object::Kind kind) const {
  check(index < parent.items.size() && objects_[parent.items[index]].kind == kind);
  return objects_[parent.items[index]];
}

std::string_view Pickle::take(uint64_t count) {
  check(count <= rest_.size());
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

std::string_view Pickle::take_line() {
  const std::string_view line = take(rest_.find('\n'));
  take(1);
  return line;
}

uint64_t Pickle::take_unsigned(uint64_t bytes) {
  uint64_t value = 0;
  // Only the older format's magic number is longer, and nothing reads it.
  take(bytes).copy(reinterpret_cast<char*>(&value), sizeof(value));
  return value;
}

int64_t Pickle::take_signed(uint64_t bytes) {
  const uint64_t spare_bits = bytes > 0 && bytes < 8 ? 64 - 8 * bytes : 0;
  return static_cast<int64_t>(take_unsigned(bytes) << spare_bits) >> spare_bits;
}

void Pickle::push(Object object) {
  stack_.push_back(static_cast<uint32_t>(objects_.size()));
  links_ += object.items.size();
  objects_.push_back(std::move(object));
}

uint32_t Pickle::top() const {
  check(!stack_.empty());
  return stack_.back();
}

uint32_t Pickle::pop() { return pop_items(1)[0]; }

std::vector<uint32_t> Pickle::pop_items(size_t count) {
  check(count <= stack_.size());
  std::vector<uint32_t> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
  stack_.resize(stack_.size() - count);
  return items;
}

std::vector<uint32_t> Pickle::pop_to_mark() {
  check(!marks_.empty());
  const size_t mark = marks_.back();
  marks_.pop_back();
  return pop_items(stack_.size() - mark);
}

void Pickle::append(const std::vector<uint32_t>& items) {
  std::vector<uint32_t>& target = objects_[top()].items;
  target.insert(target.end(), items.begin(), items.end());
  links_ += items.size();
}

void Pickle::remember(uint64_t slot) {
  check(slot < kMostObjects);
  if (slot >= memo_.size()) memo_.resize(slot + 1, UINT32_MAX);
  memo_[slot] = top();
}

void Pickle::recall(uint64_t slot) {
  check(slot < memo_.size() && memo_[slot] != UINT32_MAX);
  stack_.push_back(memo_[slot]);
}

void Pickle::record_call() {
  const uint32_t arguments = pop();
  const std::string_view callee = objects_[pop()].text;
  push(callee == "OrderedDict" ? Object{Object::dictionary}
                               : Object{Object::call, 0, callee, objects_[arguments].items});
}

/// The opcodes are those of Python's pickletools, whose names are at the right.
bool Pickle::step() {
  const auto push_integer = [&](auto value) { push({Object::integer, static_cast<int64_t>(value)}); };
  const auto push_string = [&](int length_bytes) { push({Object::string, 0, take(take_unsigned(length_bytes))}); };
  const auto push_sequence = [&](std::vector<uint32_t> items) { push({Object::sequence, 0, {}, std::move(items)}); };
  switch (const uint64_t opcode = take_unsigned(1)) {
    case '.': return false;                                         // STOP
    case 0x80: take(1); break;                                      // PROTO
    case 0x95: take(8); break;                                      // FRAME
    case '(': marks_.push_back(stack_.size()); break;               // MARK
    case 'N': push({}); break;                                      // NONE
    case 'G': push({Object::other, 0, take(8)}); break;             // BINFLOAT
    case 0x88:                                                      // NEWTRUE
    case 0x89: push_integer(opcode == 0x88); break;                 // NEWFALSE
    case 'K': push_integer(take_unsigned(1)); break;                // BININT1
    case 'M': push_integer(take_unsigned(2)); break;                // BININT2
    case 'J': push_integer(take_signed(4)); break;                  // BININT
    case 0x8A: push_integer(take_signed(take_unsigned(1))); break;  // LONG1
    case 'U':                                                       // SHORT_BINSTRING
    case 'C':                                                       // SHORT_BINBYTES
    case 0x8C: push_string(1); break;                               // SHORT_BINUNICODE
    case 'T':                                                       // BINSTRING
    case 'B':                                                       // BINBYTES
    case 'X': push_string(4); break;                                // BINUNICODE
    case ')':                                                       // EMPTY_TUPLE
    case 0x8F:                                                      // EMPTY_SET
    case ']': push_sequence({}); break;                             // EMPTY_LIST
    case 0x85:                                                      // TUPLE1
    case 0x86:                                                      // TUPLE2
    case 0x87: push_sequence(pop_items(opcode - 0x84)); break;      // TUPLE3
    case 't': push_sequence(pop_to_mark()); break;                  // TUPLE
    case '}': push({Object::dictionary}); break;                    // EMPTY_DICT
    case 'a': append(pop_items(1)); break;                          // APPEND
    case 's': append(pop_items(2)); break;                          // SETITEM
    case 'e':                                                       // APPENDS
    case 0x90:                                                      // ADDITEMS
    case 'u': append(pop_to_mark()); break;                         // SETITEMS
    case 'q': remember(take_unsigned(1)); break;                    // BINPUT
    case 'r': remember(take_unsigned(4)); break;                    // LONG_BINPUT
    case 0x94: remember(memo_.size()); break;                       // MEMOIZE
    case 'h': recall(take_unsigned(1)); break;                      // BINGET
    case 'j': recall(take_unsigned(4)); break;                      // LONG_BINGET
    case 'c':                                                       // GLOBAL
      take_line();
      push({Object::global, 0, take_line()});
      break;
    case 0x93: push({Object::global, 0, objects_[pop_items(2)[1]].text}); break;  // STACK_GLOBAL
    case 0x81:                                                                    // NEWOBJ
    case 'R': record_call(); break;                                               // REDUCE
    case 'b': pop(); break;  // BUILD: attributes, which hold no weights
    case 'Q': push({Object::persistent, 0, {}, objects_[pop()].items}); break;  // BINPERSID
    default: check(false);
  }
  return true;
}

}  // namespace inferrel::pytorch
