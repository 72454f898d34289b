#pragma once

#include <functional>

#include "graph/builder.h"
#include "support/runner.h"

namespace inferrel {

/// A plain computation on one sequence's rows.
using Reference = std::function<Table(const Table&)>;

/// An operation, and what it should compute. One with several inputs slices them from its single one.
struct Case {
  int64_t width;
  std::function<Value(Value)> graph;
  Reference reference;
  /// Rows of each sequence in the batch.
  std::vector<int64_t> lengths = {7, 1, 70, 2, 33};
  Table (*input)(Random&, int64_t rows, int64_t width) = nullptr;  ///< By default uniform from -2 to 2.
  Precision precision = Precision::automatic;
  bool looks_ahead = false;  ///< A row's result depends on later rows, so a sequence cannot come in chunks.
  /// Of a value's magnitude plus the root mean square of all values. The default allows for F32 rounding alone.
  double tolerance = 1e-5;
  Reference slack{};  ///< Each value's further allowance.
};

/// Checks on every device that the operation
/// - matches its reference;
/// - gives the same bits in a batch, alone, in chunks, without the passes, and on 1, 2 and 5 threads;
/// - turns no NaN into a finite number, and spreads none to another sequence.
void check(const Case& test);

bool is_gpu(const Device& device);

/// The slack for products and attention, which a GPU does in F16 unless F32 is asked for.
Table with_rounding_of(const Device& device, Precision precision, const Table& expected, Table slack = {});

/// One for each instruction set, and each GPU.
const std::vector<std::shared_ptr<Device>>& all_devices(int threads = 1);

::testing::AssertionResult is_near(const Table& actual, const Table& expected, double tolerance,
                                   const Table& slack = {});

/// Inputs that 8-bit activations and 16-bit floats hold exactly, so that their paths meet the F32 tolerance too.
Table exact_input(Random& random, int64_t rows, int64_t width);

// Parts of references.

Reference each_row(const std::function<Row(const Row&)>& function);
Row columns(const Row& row, int64_t first, int64_t count);
Table columns(const Table& table, int64_t first, int64_t count);
double activated(Activation function, double x);
Row normalized(const op::Norm& norm, const Row& x);
Row softmax(Row scores);
/// In op::Route's form: the numbers of the chosen experts, then their weights.
Row routed(const op::Route& options, const Row& logits);

}  // namespace inferrel
