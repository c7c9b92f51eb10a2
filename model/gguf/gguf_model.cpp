#include "model/gguf/gguf_model.hpp"

#include <algorithm>

#include "core/support/json.hpp"
#include "model/gguf/architectures.hpp"
#include "model/gguf/parts.hpp"
#include "model/gguf/renamed_weights.hpp"
#include "model/gguf/tokenizer.hpp"

namespace troupe::gguf {
namespace {

class GgufModel final : public PackedModel {
 public:
  explicit GgufModel(const std::filesystem::path& path)
      : path_(path), header_(read_parts(path)), model_(translate(header_)) {}

  bool contains(std::string_view name) const override {
    return name == "config.json" || name == "tokenizer.json" || name == "tokenizer_config.json" ||
           name == "generation_config.json";
  }

  std::string read(std::string_view name) const override {
    if (name == "config.json") return to_json_text(model_.config);
    if (name == "tokenizer_config.json") return make_tokenizer_config(header_.metadata);
    if (name == "generation_config.json") return make_generation_config(header_.metadata);
    if (tokenizer_json_.empty()) tokenizer_json_ = make_tokenizer_json(header_.metadata);
    return tokenizer_json_;
  }

  std::unique_ptr<Weights> open_weights(std::optional<DType> convert_to) const override {
    return rename_weights(model_, path_, convert_to);
  }

  std::vector<std::shared_ptr<const File>> weight_files() const override {
    std::vector<std::shared_ptr<const File>> files;
    for (const TensorInfo& tensor : header_.tensors) {
      if (std::ranges::count(files, tensor.file) == 0) files.push_back(tensor.file);
    }
    return files;
  }

 private:
  std::filesystem::path path_;
  Header header_;
  Translation model_;
  mutable std::string tokenizer_json_;  ///< Slow to make, and read more than once.
};

}  // namespace

ModelFolder open_model(const std::filesystem::path& path) {
  return {path, std::make_shared<const GgufModel>(path)};
}

}  // namespace troupe::gguf
