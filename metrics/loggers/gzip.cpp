#include "metrics/loggers/gzip.hpp"

#include <memory>
#include <stdexcept>

#include <zlib.h>

namespace troupe {

std::string gzip(std::string_view bytes, GzipEffort effort) {
  constexpr int with_gzip_header = 16;
  constexpr int usual_memory_level = 8;
  const int level = effort == GzipEffort::least ? Z_BEST_SPEED : Z_DEFAULT_COMPRESSION;
  z_stream stream{};
  if (deflateInit2(&stream, level, Z_DEFLATED, MAX_WBITS + with_gzip_header, usual_memory_level,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::runtime_error("zlib could not start to compress");
  }
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> owner(&stream, deflateEnd);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  if (deflate(&stream, Z_FINISH) != Z_STREAM_END || stream.total_in != bytes.size())
    throw std::runtime_error("zlib could not compress the message");
  packed.resize(stream.total_out);
  return packed;
}

}  // namespace troupe
