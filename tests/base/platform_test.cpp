// What src/base does differently on each system must look the same from above.

#include "base/platform.h"

#include <array>
#include <thread>

#include "base/atomic_file.h"
#include "base/calendar.h"
#include "base/file.h"
#include "base/file_stamp.h"
#include "base/ip_address.h"
#include "base/process.h"
#include "base/shared_library.h"
#include "base/text_file.h"
#include "support/errors.h"
#include "support/system.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::Contains;
using ::testing::HasSubstr;

class Files : public ::testing::Test {
 protected:
  void SetUp() override { fs::create_directory(folder); }
  void TearDown() override { fs::remove_all(folder); }

  void write(std::string_view bytes) const {
    AtomicFile file(path);
    file.append(bytes);
    file.commit();
  }

  const fs::path folder = unused_path("crème-音楽");
  const fs::path path = folder / "🎹.bin";
};

TEST_F(Files, KeepTheirBytesAndNames) {
  const std::string bytes("a\r\nb\n\x1A\0c", 8);
  write(bytes);
  EXPECT_EQ(File(path).read_up_to(0, 100), bytes);
  EXPECT_EQ(File(path).read_up_to(3, 2), "b\n");
  EXPECT_EQ(read_text_file(path), bytes);
  EXPECT_EQ(fs::directory_iterator(folder)->path().filename().u16string(), u"🎹.bin");
}

TEST_F(Files, AreReplacedWholeOrNotAtAll) {
  write("old");
  AtomicFile(path).append("abandoned");
  EXPECT_EQ(read_text_file(path), "old");
  write("new");
  EXPECT_EQ(read_text_file(path), "new");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(Files, SayWhyTheyCannotBeUsed) {
  EXPECT_THAT([&] { File{path}; }, fails_with("🎹.bin", "No such file"));
  EXPECT_THAT([&] { File{folder}; }, fails_with("not a regular file"));
  EXPECT_THAT([&] { AtomicFile{path / "below"}; }, fails_with("cannot write", "No such file"));
  write("no library");
  EXPECT_THAT([&] { load_symbol(path, "symbol"); }, fails_with("cannot load", "🎹.bin"));
  const File file(path);
  ASSERT_TRUE(Descriptor::for_writing(path).clear());
  EXPECT_THAT([&] { file.read_up_to(0, 5); }, fails_with("cut short"));
}

TEST_F(Files, MayBeLargerThanFourGibibytes) {
  if (kIsWindows) GTEST_SKIP() << "the hole would be written out";
  constexpr int64_t kFar = int64_t{5} << 30;
  ASSERT_TRUE(Descriptor::create(path).write(kFar, "end"));
  EXPECT_EQ(File(path).read_up_to(kFar + 1, 100), "nd");
}

TEST_F(Files, AreLockedByOneHolderAtATime) {
  Descriptor first = Descriptor::for_writing(path);
  const Descriptor second = Descriptor::for_writing(path);
  EXPECT_EQ(first.try_lock(), Descriptor::Lock::taken);
  EXPECT_EQ(second.try_lock(), Descriptor::Lock::busy);
  first = {};
  EXPECT_EQ(second.try_lock(), Descriptor::Lock::taken);
}

TEST_F(Files, ChangeTheirStampWhenWritten) {
  const auto stamp = [&] { return file_stamp(path).value_or(FileStamp{-1, ""}); };
  EXPECT_EQ(stamp().bytes, -1);
  write("one");
  const FileStamp before = stamp();
  EXPECT_EQ(before.bytes, 3);
  EXPECT_EQ(stamp().text, before.text);
  std::this_thread::sleep_for(30ms);
  ASSERT_TRUE(Descriptor::for_writing(path).write(0, "two"));
  EXPECT_NE(stamp().text, before.text);
}

std::string all_of(const Descriptor& pipe) {
  std::string text;
  std::array<char, 256> piece{};
  for (int64_t count = 0; (count = pipe.read_next(std::as_writable_bytes(std::span(piece)))) > 0;) {
    text.append(piece.data(), count);
  }
  return text;
}

/// Every system has a shell that takes commands from its standard input.
const std::vector<std::string> kShell{kIsWindows ? "cmd" : "sh"};

TEST(Process, ReadsAFileAndWritesToAPipeAndAFile) {
  for (const int status : {0, 3}) {
    const Descriptor input = Descriptor::scratch();
    const Descriptor errors = Descriptor::scratch();
    ASSERT_TRUE(input.write(0, str("echo result\necho complaint>&2\nexit {}\n", status)));
    Process process(kShell, input, errors);
    EXPECT_THAT(all_of(process.output()), HasSubstr("result"));
    EXPECT_EQ(process.wait(), status == 0);
    std::string logged(9, ' ');
    errors.read(0, std::as_writable_bytes(std::span(logged)));
    EXPECT_EQ(logged, "complaint");
  }
}

TEST(Process, SaysThatAProgramIsMissing) {
  const Descriptor input = Descriptor::scratch();
  const Descriptor errors = Descriptor::scratch();
  const auto is_absence = ::testing::Property(&std::system_error::code, std::errc::no_such_file_or_directory);
  EXPECT_THAT([&] { Process({"inferrel-absent"}, input, errors); }, ::testing::Throws<std::system_error>(is_absence));
}

TEST(Environment, IsInUtf8) {
  EXPECT_EQ(environment_variable("INFERREL_TEST_VALUE"), "");
  const WithVariable variable("INFERREL_TEST_VALUE", "crème=音楽");
  EXPECT_EQ(environment_variable("INFERREL_TEST_VALUE"), "crème=音楽");
  EXPECT_THAT(environment_names(), Contains("INFERREL_TEST_VALUE"));
}

TEST(Calendar, TakesThePatternsOfChatTemplates) {
  std::array<char, 40> text{};
  constexpr std::time_t kMidJuly2024 = 1721000000;  // in any zone
  const size_t size = format_local_time(text, "%b %Y, %m or %-m, 100%%", kMidJuly2024);
  EXPECT_EQ(std::string(text.data(), size), "Jul 2024, 07 or 7, 100%");
}

TEST(IpAddress, IsToldFromAName) {
  for (const char* host : {"127.0.0.1", "::1"}) EXPECT_TRUE(is_ip_address(host)) << host;
  for (const char* host : {"127.0.0.1.example.com", "localhost", ""}) EXPECT_FALSE(is_ip_address(host)) << host;
}

}  // namespace
}  // namespace inferrel
