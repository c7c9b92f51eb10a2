// The program's `operator new` and `operator delete`, which report to the thread's WorkingMemory.
// The standard library's array and nothrow forms call these.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>

#include <malloc.h>

#include "core/support/memory_reserve.hpp"
#include "core/support/working_memory.hpp"

// A sanitizer brings its own.
#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define TROUPE_SANITIZED
#endif
#endif

#ifndef TROUPE_SANITIZED

namespace {

/// With malloc's own header, which adds a third to the smallest blocks.
std::int64_t block_bytes(void* block) {
  return static_cast<std::int64_t>(malloc_usable_size(block) + sizeof(std::size_t));
}

void* allocate_counted(std::size_t size, std::size_t alignment) {
  troupe::WorkingMemory* memory = troupe::WorkingMemory::current();
  if (memory != nullptr) memory->require_room(size);
  const auto allocate = [&] {
    return alignment <= alignof(std::max_align_t) ? std::malloc(size) : memalign(alignment, size);
  };
  void* block = allocate();
  // A request's own work can fail alone. Anything else may be the engine's.
  if (block == nullptr && memory == nullptr && troupe::memory_reserve::spend(size))
    block = allocate();
  if (block == nullptr) throw std::bad_alloc();
  if (memory != nullptr) memory->count(block_bytes(block));
  return block;
}

/// Inlined, its `free` would look to the compiler like the wrong match for a `new`.
[[gnu::noinline]] void free_counted(void* block) {
  troupe::WorkingMemory* memory = troupe::WorkingMemory::current();
  if (memory != nullptr && block != nullptr) memory->count(-block_bytes(block));
  std::free(block);
}

}  // namespace

void* operator new(std::size_t size) {
  return allocate_counted(size, 1);
}

void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate_counted(size, static_cast<std::size_t>(alignment));
}

void operator delete(void* block) noexcept {
  free_counted(block);
}

void operator delete(void* block, std::size_t) noexcept {
  free_counted(block);
}

void operator delete(void* block, std::align_val_t) noexcept {
  free_counted(block);
}

void operator delete(void* block, std::size_t, std::align_val_t) noexcept {
  free_counted(block);
}

#endif
