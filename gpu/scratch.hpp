// Room that ops share. It grows during loading, so that it is counted when the KV cache is sized.
#pragma once

#include <cstdint>

#include "core/support/check.hpp"
#include "gpu/runtime/memory.hpp"

namespace troupe::cuda {

template <class T>
class Scratch {
 public:
  void reserve(std::int64_t count) {
    if (count <= count_) return;
    TROUPE_CHECK(!is_in_use_);  // A graph may hold its address.
    array_.reset();
    array_ = device_array<T>(count);
    count_ = count;
  }

  T* take(std::int64_t count) {
    TROUPE_CHECK(count <= count_);
    is_in_use_ = true;
    return array_.get();
  }

  /// Says that all who took it have finished, and that no graph was among them.
  void release() { is_in_use_ = false; }

 private:
  DeviceArray<T> array_;
  std::int64_t count_ = 0;
  bool is_in_use_ = false;
};

}  // namespace troupe::cuda
