#include "gpu/state_cache.hpp"

#include "core/support/check.hpp"
#include "gpu/kernels/sizes.hpp"

namespace troupe::cuda {

StateCache::StateCache(const CacheBlocks& blocks, const StepInputs& inputs, Buffers& buffers,
                       Queue& queue)
    : blocks_(blocks), inputs_(inputs), buffers_(buffers), queue_(queue) {
  const CacheShape& cache = blocks.shape();
  for (const StateLayer& layer : cache.state_layers) {
    TROUPE_CHECK(layer.unit_bytes > 0 && layer.unit_bytes <= cache.block_bytes);
    std::vector<CachePlace> places(layer.num_units);
    for (int unit = 0; unit < layer.num_units; ++unit) {
      places[unit] = layer.place_of(unit, cache.block_bytes);
      TROUPE_CHECK(places[unit].column >= 0 && places[unit].column < cache.table.state_width);
    }
    places_.push_back(queue.copy_of(places));
  }
}

void StateCache::convolve(Buffer in, const LoadedConvolution& convolution, int layer, Buffer out,
                          int rows) {
  const ConvolutionShape& shape = convolution.shape;
  TROUPE_CHECK(in != out);
  TROUPE_CHECK(buffers_.width(in) == shape.channels && buffers_.width(out) == shape.channels);
  const DType dtype = buffers_.narrow_dtype();
  queue_.run(ConvolveArgs{.dtype = dtype,
                          .state = paged(layer, shape.num_units(), shape.unit_floats(), rows),
                          .shape = shape,
                          .stride = stride_for(shape.channels),
                          .has_silu = convolution.has_silu,
                          .weight = convolution.weight.get(),
                          .bias = convolution.bias.get(),
                          .in = buffers_.to_read(in, dtype, rows),
                          .out = buffers_.to_write(out, dtype, rows)});
}

void StateCache::scan(Buffer qkv, Buffer gates, const LoadedScan& scan, int layer, Buffer out,
                      int rows) {
  const ScanShape& shape = scan.shape;
  TROUPE_CHECK(out != qkv && out != gates && buffers_.width(qkv) == shape.qkv_width());
  TROUPE_CHECK(buffers_.width(gates) == shape.gates_width());
  TROUPE_CHECK(buffers_.width(out) == shape.value_width());
  const DType dtype = buffers_.narrow_dtype();
  queue_.run(ScanArgs{.dtype = dtype,
                      .state = paged(layer, shape.num_heads, shape.unit_floats(), rows),
                      .shape = shape,
                      .qkv_stride = stride_for(shape.qkv_width()),
                      .gates_stride = stride_for(shape.gates_width()),
                      .out_stride = stride_for(shape.value_width()),
                      .rate = scan.rate.get(),
                      .dt_bias = scan.dt_bias.get(),
                      .skip = scan.skip.get(),
                      .qkv = buffers_.to_read(qkv, dtype, rows),
                      .gates = as_floats(buffers_.to_read(gates, DType::f32, rows)),
                      .out = buffers_.to_write(out, dtype, rows)});
}

PagedState StateCache::paged(int layer, int num_units, int unit_floats, int rows) const {
  const CacheShape& cache = blocks_.shape();
  TROUPE_CHECK(layer >= 0 && layer < std::ssize(places_) && rows == inputs_.num_rows());
  const StateLayer& units = cache.state_layers[layer];
  TROUPE_CHECK(num_units == units.num_units);
  TROUPE_CHECK(unit_floats * size_of(DType::f32) <= units.unit_bytes);
  return {.block_bytes = cache.block_bytes,
          .cache = blocks_.data(),
          .places = places_[layer].get(),
          .tables = inputs_.tables(),
          .inputs = inputs_.rows(),
          .num_segments = inputs_.segments().count,
          .segments = inputs_.segments().segments};
}

}  // namespace troupe::cuda
