// A ring of ranks over MPI, in a library of its own so that the program starts without one.
//
// MPI moves data only inside its calls, and those that block keep a core spinning. So nothing here blocks: whoever
// waits polls and sleeps, and a thread of its own polls while the rank computes.

#include <mpi.h>

#include <algorithm>
#include <climits>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "engine/split/mpi_module.h"

namespace inferrel::split {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Bytes = std::vector<char>;

enum Tag { kMessage, kHeartbeat, kFarewell };

struct Header {
  Message::Kind kind;
  size_t numbers;
  size_t values;
  size_t text;
};

Bytes pack(const Message& message) {
  Bytes bytes;
  const auto add = [&]<class T>(const T* data, size_t count) {
    bytes.insert(bytes.end(), reinterpret_cast<const char*>(data), reinterpret_cast<const char*>(data + count));
  };
  const Header header{message.kind, message.numbers.size(), message.values.size(), message.text.size()};
  add(&header, 1);
  add(message.numbers.data(), header.numbers);
  add(message.values.data(), header.values);
  add(message.text.data(), header.text);
  return bytes;
}

Message unpack(const Bytes& bytes) {
  size_t done = 0;
  const auto take = [&]<class List>(List& list, size_t count) {
    constexpr size_t kSize = sizeof(typename List::value_type);
    if (count > (bytes.size() - done) / kSize) fail("a message is cut short; run the same build on every rank");
    list.resize(count);
    std::copy_n(bytes.data() + done, count * kSize, reinterpret_cast<char*>(list.data()));
    done += count * kSize;
  };
  std::vector<Header> header;
  take(header, 1);
  Message message{header[0].kind};
  take(message.numbers, header[0].numbers);
  take(message.values, header[0].values);
  take(message.text, header[0].text);
  return message;
}

class Ring final : public MpiLink {
 public:
  explicit Ring(std::chrono::seconds patience) : patience_(patience) {
    int level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    if (level < MPI_THREAD_SERIALIZED) fail("this MPI lacks MPI_THREAD_SERIALIZED; build with another");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &ranks_here_);
    MPI_Comm_free(&machine);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    watcher_ = std::thread([this] { watch(); });
  }

  ~Ring() override { stop_watching(); }

  int position() const override { return rank_; }
  int size() const override { return size_; }
  int ranks_here() const override { return ranks_here_; }

  void send(Message message) override {
    Bytes bytes = pack(message);
    if (bytes.size() > INT_MAX) die("a batch is over 2 GiB, which is too much for MPI; use a shorter input");
    const std::scoped_lock lock(mutex_);
    start_sending(kMessage, std::move(bytes));
    poll();
    if (!outgoing_.empty()) wake_.notify_one();
  }

  std::optional<Message> receive() override {
    const std::unique_lock lock = poll_until([&] { return !arrived_.empty() || previous_has_left_; });
    if (arrived_.empty()) return std::nullopt;
    Message message = unpack(arrived_.front());
    arrived_.pop_front();
    return message;
  }

  void leave() override {
    {
      const std::scoped_lock lock(mutex_);
      start_sending(kFarewell, {});
      has_left_ = true;
    }
    poll_until([&] { return previous_has_left_ && outgoing_.empty(); });
    stop_watching();
    MPI_Finalize();
  }

 private:
  struct Transfer {
    int tag;
    Bytes bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  int next() const { return (rank_ + 1) % size_; }
  int previous() const { return (rank_ + size_ - 1) % size_; }

  /// MPI_Abort might wait for the very machine that has gone. The launcher ends the job when a rank exits.
  [[noreturn]] void die(const std::string& cause) const {
    std::fputs(str("inferrel: rank {}: {}\n", rank_, cause).c_str(), stderr);
    std::_Exit(1);
  }

  void check(int status, int peer) const {
    if (status == MPI_SUCCESS) return;
    std::string text(MPI_MAX_ERROR_STRING, '\0');
    int length = 0;
    MPI_Error_string(status, text.data(), &length);
    die(str("lost rank {} ({}); check its machine and the network", peer, text.substr(0, length)));
  }

  void start_sending(Tag tag, Bytes bytes) {
    Transfer& sent = outgoing_.emplace_back(Transfer{tag, std::move(bytes)});
    const auto size = static_cast<int>(sent.bytes.size());
    check(MPI_Isend(sent.bytes.data(), size, MPI_BYTE, next(), tag, MPI_COMM_WORLD, &sent.request), next());
  }

  bool is_done(Transfer& transfer, int peer) const {
    int done = 0;
    check(MPI_Test(&transfer.request, &done, MPI_STATUS_IGNORE), peer);
    return done != 0;
  }

  /// False if nothing has come.
  bool start_receiving() {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status{};
    check(MPI_Improbe(previous(), MPI_ANY_TAG, MPI_COMM_WORLD, &found, &message, &status), previous());
    if (found == 0) return false;
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    Transfer& coming = incoming_.emplace_back(Transfer{status.MPI_TAG, Bytes(size)});
    check(MPI_Imrecv(coming.bytes.data(), size, MPI_BYTE, &message, &coming.request), previous());
    return true;
  }

  void poll() {
    while (!outgoing_.empty() && is_done(outgoing_.front(), next())) outgoing_.pop_front();
    while (start_receiving()) silence_ = {};
    for (; !incoming_.empty() && is_done(incoming_.front(), previous()); incoming_.pop_front()) {
      if (incoming_.front().tag == kMessage) arrived_.push_back(std::move(incoming_.front().bytes));
      previous_has_left_ |= incoming_.front().tag == kFarewell;
    }
  }

  /// The pauses grow with the wait, so that they add little to it and an idle rank costs little.
  std::unique_lock<std::mutex> poll_until(const auto& condition) {
    const Clock::time_point start = Clock::now();
    std::unique_lock lock(mutex_);
    for (poll(); !condition(); poll()) {
      const Clock::duration waited = incoming_.empty() ? Clock::now() - start : Clock::duration();
      lock.unlock();
      std::this_thread::sleep_for(std::clamp<Clock::duration>(waited / 128, 20us, kIdlePause));
      lock.lock();
    }
    return lock;
  }

  /// Keeps transfers moving, and notices a rank that has gone without the launcher's knowing, as when a cable is cut.
  void watch() {
    constexpr auto kBeat = 250ms;
    std::unique_lock lock(mutex_);
    for (Clock::time_point last_beat = Clock::now(); !is_stopping_;) {
      poll();
      // Counted in beats, so that a job that was suspended as a whole goes on.
      if (Clock::now() - last_beat >= kBeat) {
        last_beat = Clock::now();
        silence_ += kBeat;
        if (!has_left_) start_sending(kHeartbeat, {});
      }
      if (silence_ > patience_ && !previous_has_left_) {
        die(str("rank {} has been silent for {} s; check its machine and the network", previous(), patience_.count()));
      }
      wake_.wait_for(lock, outgoing_.empty() && incoming_.empty() ? kIdlePause : 500us);
    }
  }

  void stop_watching() {
    {
      const std::scoped_lock lock(mutex_);
      is_stopping_ = true;
    }
    if (watcher_.joinable()) watcher_.join();
  }

  static constexpr std::chrono::microseconds kIdlePause = 5ms;

  std::chrono::seconds patience_;
  int rank_ = 0;
  int size_ = 0;
  int ranks_here_ = 0;
  std::mutex mutex_;  ///< For MPI, and for all that follows.
  std::condition_variable wake_;
  std::deque<Transfer> outgoing_;
  std::deque<Transfer> incoming_;
  std::deque<Bytes> arrived_;
  std::chrono::milliseconds silence_{};
  bool previous_has_left_ = false;
  bool has_left_ = false;
  bool is_stopping_ = false;
  std::thread watcher_;
};

std::shared_ptr<MpiLink> join(std::chrono::seconds patience) { return std::make_shared<Ring>(patience); }

}  // namespace

extern "C" const MpiModule inferrel_mpi_module{join};

}  // namespace inferrel::split
