// A checkpoint whose few tensors a test writes out itself.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <boost/json/value.hpp>

#include "core/support/json.hpp"
#include "model/device/convert.hpp"
#include "model/quantized/quantization.hpp"
#include "tests/support/files.hpp"

namespace troupe::test {

struct WrittenTensor {
  std::string type;
  TensorShape shape;
  std::string bytes;
};

/// `values` repeat until they fill the shape.
template <class Element>
WrittenTensor filled(std::string type, TensorShape shape, const std::vector<Element>& values) {
  std::size_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  std::string bytes;
  for (std::size_t at = 0; at < count; ++at)
    bytes.append(reinterpret_cast<const char*>(&values[at % values.size()]), sizeof(Element));
  return {std::move(type), std::move(shape), bytes};
}

inline WrittenTensor of_bytes(std::string type, TensorShape shape,
                              const std::vector<std::uint8_t>& values) {
  return filled(std::move(type), std::move(shape), values);
}

inline WrittenTensor of_words(TensorShape shape, const std::vector<std::uint32_t>& values) {
  return filled("I32", std::move(shape), values);
}

inline WrittenTensor of_floats(TensorShape shape, const std::vector<float>& values) {
  return filled("F32", std::move(shape), values);
}

struct WrittenCheckpoint {
  std::string settings;  ///< The value of quantization_config, or null.
  std::map<std::string, WrittenTensor> tensors;

  WrittenCheckpoint with(const std::string& name, const WrittenTensor& tensor) const {
    WrittenCheckpoint changed = *this;
    changed.tensors[name] = tensor;
    return changed;
  }

  WrittenCheckpoint without(const std::string& name) const {
    WrittenCheckpoint changed = *this;
    TROUPE_CHECK(changed.tensors.erase(name) == 1);
    return changed;
  }

  /// The file stays open when its folder has gone.
  std::unique_ptr<Weights> open() const {
    boost::json::object header;
    std::string data;
    for (const auto& [name, tensor] : tensors) {
      header[name] = {{"dtype", tensor.type},
                      {"shape", boost::json::array(tensor.shape.begin(), tensor.shape.end())},
                      {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
      data += tensor.bytes;
    }
    const std::string text = to_json_text(header);
    const ScratchFolder folder;
    write_file(folder.path() / "model.safetensors",
               filled<std::uint64_t>("", {}, {text.size()}).bytes + text + data);
    const Quantization quantization =
        read_quantization(R"({"quantization_config": )" + settings + "}");
    return open_quantized_safetensors(ModelFolder(folder.path()), quantization, DType::bf16, {});
  }
};

inline std::vector<float> row_of(const TensorView& view, std::int64_t row) {
  std::vector<float> values(view.cols);
  widen_row(view, row, values);
  return values;
}

}  // namespace troupe::test
