// Activations, whose type the contract leaves open: a buffer has the type that it was last written
// in. It has room for both f32 and the 16-bit type, and is converted for a reader that wants the
// other. The layers' ops agree with one another, so a step converts next to nothing.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "gpu/runtime/queue.hpp"
#include "model/device/device.hpp"
#include "model/device/handle_table.hpp"

namespace troupe::cuda {

inline float* as_floats(std::byte* address) {
  return reinterpret_cast<float*>(address);
}

/// What a graph expects of the buffers, and what it leaves in them.
struct BufferUse {
  struct Input {
    Buffer buffer;
    DType dtype;
    int rows;
  };
  std::vector<Input> inputs;
  std::map<Buffer, DType> outputs;
};

class Buffers {
 public:
  Buffers(DType narrow_dtype, Queue& queue) : narrow_dtype_(narrow_dtype), queue_(queue) {}

  Buffer allocate(int max_rows, int width, Precision precision);

  DType narrow_dtype() const { return narrow_dtype_; }
  int width(Buffer buffer) const { return storage_[buffer].width; }
  int max_rows(Buffer buffer) const { return storage_[buffer].max_rows; }
  Precision precision(Buffer buffer) const { return storage_[buffer].precision; }
  /// The type that it was last written in.
  DType dtype_of(Buffer buffer) const;

  // Each gives the address of a buffer in a type, for an op on its first `rows` rows.
  std::byte* to_read(Buffer buffer, DType dtype, int rows);
  std::byte* to_write(Buffer buffer, DType dtype, int rows);
  std::byte* to_update(Buffer buffer, DType dtype, int rows);

  void begin_graph() { recording_.emplace(); }
  BufferUse end_graph();
  /// Comes just before the graph is replayed.
  void prepare_replay(const BufferUse& use);

 private:
  struct Storage {
    int max_rows = 0;
    int width = 0;
    Precision precision = Precision::usual;
    DeviceArray<std::byte> narrow;
    DeviceArray<std::byte> wide;
  };

  std::byte* address(Buffer buffer, DType dtype, int rows) const;

  DType narrow_dtype_;
  Queue& queue_;
  HandleTable<Buffer, Storage> storage_;
  std::map<Buffer, DType> dtypes_;
  std::optional<BufferUse> recording_;
};

}  // namespace troupe::cuda
