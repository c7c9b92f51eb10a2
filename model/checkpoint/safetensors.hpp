// Weights from safetensors files. A tensor is mapped only while someone holds it.
#pragma once

#include <atomic>
#include <deque>
#include <unordered_map>
#include <utility>

#include "model/checkpoint/file.hpp"
#include "model/checkpoint/safetensors_header.hpp"
#include "model/checkpoint/weights.hpp"

namespace troupe {

class Safetensors final : public Weights {
 public:
  Safetensors(const ModelFolder& folder, std::optional<DType> convert_to);

  bool contains(const std::string& name) const override { return tensors_.contains(name); }
  std::optional<TensorShape> shape_of(const std::string& name) const override;
  Tensor matrix_at(const std::string& name, const TensorShape& shape, int index) const override;
  std::vector<float> floats(const std::string& name, const TensorShape& shape) const override;
  std::vector<StoredTensor> stored() const override;

  // These two are for a tensor of any type. One that is missing is a SetupError.
  const TensorEntry& entry(const std::string& name) const { return find(name).entry; }
  /// One of `count` equal parts, unchecked.
  std::shared_ptr<const std::byte> map(const std::string& name, std::int64_t part,
                                       std::int64_t count) const;

 private:
  struct Location {
    Location(const File& file, TensorEntry entry) : file(&file), entry(std::move(entry)) {}

    const File* file;
    TensorEntry entry;
    /// The parts before this one are finite. Each rank reads them, and one check is enough.
    mutable std::atomic<std::int64_t> num_checked = 0;
  };

  std::shared_ptr<const std::byte> map_finite(const Location& location, std::int64_t part,
                                              std::int64_t count) const;
  void add_tensors(const File& file);
  const Location& find(const std::string& name) const;
  const Location& find_floats(const std::string& name, const TensorShape& shape) const;

  std::string folder_;
  std::optional<DType> convert_to_;
  std::deque<File> files_;
  std::unordered_map<std::string, Location> tensors_;
};

}  // namespace troupe
