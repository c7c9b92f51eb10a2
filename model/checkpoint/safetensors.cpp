#include "model/checkpoint/safetensors.hpp"

#include <fmt/format.h>

#include "core/error.hpp"
#include "core/support/json.hpp"
#include "model/checkpoint/checkpoint_files.hpp"
#include "model/checkpoint/tensor_conversion.hpp"
#include "model/device/convert.hpp"

namespace troupe {

Safetensors::Safetensors(const ModelFolder& folder, std::optional<DType> convert_to)
    : folder_(folder.path().string()), convert_to_(convert_to) {
  for (const std::string& name : find_weight_files(folder)) {
    add_tensors(files_.emplace_back(folder.path() / name, File::Mode::read));
  }
}

std::optional<TensorShape> Safetensors::shape_of(const std::string& name) const {
  if (!contains(name)) return std::nullopt;
  return entry(name).shape;
}

Tensor Safetensors::matrix_at(const std::string& name, const TensorShape& shape, int index) const {
  const Location& location = find_floats(name, shape);
  const auto bytes = map_finite(location, index, shape.size() > 2 ? shape.front() : 1);
  const TensorView view{bytes.get(), *location.entry.dtype, shape[shape.size() - 2], shape.back(),
                        shape.back()};
  if (convert_to_ && convert_to_ != view.dtype) return convert_tensor(name, view, *convert_to_);
  return {view, bytes};
}

std::vector<float> Safetensors::floats(const std::string& name, const TensorShape& shape) const {
  const Location& location = find_floats(name, shape);
  const DType dtype = *location.entry.dtype;
  std::vector<float> values(location.entry.bytes / size_of(dtype));
  widen(map_finite(location, 0, 1).get(), dtype, values);
  return values;
}

std::vector<StoredTensor> Safetensors::stored() const {
  std::vector<StoredTensor> all;
  all.reserve(tensors_.size());
  for (const auto& [name, location] : tensors_)
    all.push_back({name, location.entry.shape, location.entry.bytes});
  return all;
}

std::shared_ptr<const std::byte> Safetensors::map(const std::string& name, std::int64_t part,
                                                  std::int64_t count) const {
  const Location& location = find(name);
  const std::int64_t size = location.entry.bytes / count;
  return location.file->map(location.entry.offset + part * size, size);
}

/// Rounding to int8 or to the KV cache's type can make a NaN finite, so no logit need show it.
std::shared_ptr<const std::byte> Safetensors::map_finite(const Location& location,
                                                         std::int64_t part,
                                                         std::int64_t count) const {
  const TensorEntry& entry = location.entry;
  auto bytes = map(entry.name, part, count);
  if (part >= location.num_checked &&
      !all_finite(std::span(bytes.get(), entry.bytes / count), *entry.dtype)) {
    throw SetupError(
        fmt::format("the tensor {} in {} holds NaN or infinity; the checkpoint is damaged",
                    entry.name, location.file->path().string()));
  }
  location.num_checked.compare_exchange_strong(part, part + 1);
  return bytes;
}

void Safetensors::add_tensors(const File& file) {
  for (const TensorEntry& entry : read_safetensors_header(file)) {
    const auto [place, added] = tensors_.try_emplace(entry.name, file, entry);
    if (added) continue;
    throw SetupError(fmt::format("the tensor {} is in both {} and {}", quote(entry.name),
                                 place->second.file->path().string(), file.path().string()));
  }
}

const Safetensors::Location& Safetensors::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found != tensors_.end()) return found->second;
  throw SetupError(fmt::format("the checkpoint in {} has no tensor {}", folder_, name));
}

const Safetensors::Location& Safetensors::find_floats(const std::string& name,
                                                      const TensorShape& shape) const {
  const Location& location = find(name);
  const TensorEntry& entry = location.entry;
  if (!entry.dtype) {
    throw SetupError(
        fmt::format("the tensor {} has type {}, but only BF16, F16 and F32 are supported, unless "
                    "quantization_config in config.json describes it",
                    name, quote(entry.dtype_name)));
  }
  if (entry.shape != shape) {
    throw SetupError(fmt::format("the tensor {} has shape [{}], but config.json implies [{}]", name,
                                 fmt::join(entry.shape, ", "), fmt::join(shape, ", ")));
  }
  return location;
}

std::unique_ptr<Weights> open_safetensors(const ModelFolder& folder,
                                          std::optional<DType> convert_to) {
  return std::make_unique<Safetensors>(folder, convert_to);
}

}  // namespace troupe
