// The front of a GGUF file: its metadata, and where each tensor lies.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "model/checkpoint/file.hpp"
#include "model/checkpoint/json_fields.hpp"
#include "model/checkpoint/weights.hpp"
#include "model/gguf/block_types.hpp"

namespace troupe::gguf {

struct TensorInfo {
  std::string name;
  TensorShape shape;  ///< Outermost first, as PyTorch has it. A row is a whole number of blocks.
  const BlockType* type = nullptr;
  std::shared_ptr<const File> file;
  std::int64_t offset = 0;  ///< From the start of the file.
  std::int64_t bytes = 0;
};

struct Header {
  JsonFields metadata;  ///< Its strings are valid UTF-8, and its messages name the file.
  std::vector<TensorInfo> tensors;

  /// Null if there is none.
  const TensorInfo* find(std::string_view name) const;
};

bool starts_like_gguf(const std::filesystem::path& path);

/// Every tensor has a supported type, and lies in the file apart from the others. Anything else is
/// a SetupError that names the file.
Header read_header(const std::filesystem::path& path);

}  // namespace troupe::gguf
