// Owners of the current GPU's memory, of pinned host memory, and of library handles.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include <cuda_runtime.h>

namespace troupe::cuda {

/// Ignores the status: a destructor can do nothing about it, and the next checked call reports it.
template <auto Destroy>
struct Destroyer {
  template <class T>
  void operator()(T* handle) const {
    Destroy(handle);
  }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

template <class T>
using DeviceArray = Owned<T*, cudaFree>;
template <class T>
using PinnedArray = Owned<T*, cudaFreeHost>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;

/// It keeps no time, which makes it cheaper to record.
Event make_event();

// These throw a SetupError if there is too little memory, and give null for no bytes.
void* allocate_device_bytes(std::int64_t bytes);
void* allocate_pinned_bytes(std::int64_t bytes);

/// Aligned to 256 bytes, and not initialized.
template <class T>
DeviceArray<T> device_array(std::int64_t count) {
  return DeviceArray<T>(static_cast<T*>(allocate_device_bytes(count * sizeof(T))));
}

template <class T>
PinnedArray<T> pinned_array(std::int64_t count) {
  return PinnedArray<T>(static_cast<T*>(allocate_pinned_bytes(count * sizeof(T))));
}

/// What is left of this share of the GPU's memory, after all that any process has taken. Even a
/// share of 1 leaves some for the libraries. Throws a SetupError if nothing is left.
std::int64_t memory_left(double utilization);

}  // namespace troupe::cuda
