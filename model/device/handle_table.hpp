// What a device keeps behind the handles of one kind.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "core/support/check.hpp"

namespace troupe {

template <class Handle, class Item>
class HandleTable {
 public:
  Handle add(Item item) {
    items_.push_back(std::move(item));
    return static_cast<Handle>(items_.size() - 1);
  }

  Item& operator[](Handle handle) { return items_[index_of(handle)]; }
  const Item& operator[](Handle handle) const { return items_[index_of(handle)]; }

  bool empty() const { return items_.empty(); }
  auto begin() { return items_.begin(); }
  auto end() { return items_.end(); }

 private:
  std::size_t index_of(Handle handle) const {
    const auto index = static_cast<std::size_t>(handle);
    TROUPE_CHECK(index < items_.size());
    return index;
  }

  std::vector<Item> items_;
};

}  // namespace troupe
