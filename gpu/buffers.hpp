// Activations, whose type the contract leaves open: a buffer has the type that it was last written
// in. It has room for both f32 and the 16-bit type, and is converted for a reader that wants the
// other. The transformer's ops agree with one another, so a step converts nothing.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "gpu/runtime/queue.hpp"
#include "model/device/device.hpp"
#include "model/device/handle_table.hpp"

namespace troupe::cuda {

struct Contents {
  DType dtype = DType::f32;
  bool gathered = false;  ///< Rows picked for the output head, whose product is kept in f32.
};

/// What a graph expects of the buffers, and what it leaves in them.
struct BufferUse {
  struct Input {
    Buffer buffer;
    DType dtype;
    int rows;
  };
  std::vector<Input> inputs;
  std::map<Buffer, Contents> outputs;
};

class Buffers {
 public:
  Buffers(DType narrow_dtype, Queue& queue) : narrow_dtype_(narrow_dtype), queue_(queue) {}

  Buffer allocate(int max_rows, int width);

  int width(Buffer buffer) const { return storage_[buffer].width; }
  int max_rows(Buffer buffer) const { return storage_[buffer].max_rows; }
  Contents contents(Buffer buffer) const;

  // Each gives the address of a buffer in a type, for an op on its first `rows` rows.
  std::byte* to_read(Buffer buffer, DType dtype, int rows);
  std::byte* to_write(Buffer buffer, Contents contents, int rows);
  std::byte* to_update(Buffer buffer, DType dtype, int rows);

  void begin_graph() { recording_.emplace(); }
  BufferUse end_graph();
  /// Comes just before the graph is replayed.
  void prepare_replay(const BufferUse& use);

 private:
  struct Storage {
    int max_rows = 0;
    int width = 0;
    DeviceArray<std::byte> narrow;
    DeviceArray<std::byte> wide;
  };

  std::byte* address(Buffer buffer, DType dtype, int rows) const;

  DType narrow_dtype_;
  Queue& queue_;
  HandleTable<Buffer, Storage> storage_;
  std::map<Buffer, Contents> contents_;
  std::optional<BufferUse> recording_;
};

}  // namespace troupe::cuda
