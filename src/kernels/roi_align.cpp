// The mean form of RoiAlign. A box's bins are summed with channels last, and then turned.
#include "kernels/elementwise.h"
#include "kernels/movement.h"
#include "kernels/selection_params.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

// The two pixels that a sample blends along one axis.
struct Taps {
  ptrdiff_t low;
  ptrdiff_t high;
  float share;  // Of the high one.
};

// A box along one axis, with the reference's arithmetic.
class Side {
 public:
  Side(const RoiAlignParams& p, float from, float to, int32_t bins, int32_t pixels) : pixels_(pixels) {
    const float shift = p.half_pixel != 0 ? 0.5F : 0;
    start_ = from * p.scale - shift;
    const float length = (to * p.scale - shift) - start_;
    bin_ = (p.half_pixel == 0 && length < 1 ? 1 : length) / static_cast<float>(bins);
    samples = p.samples;
    if (samples > 0 || bin_ <= 0) return;
    samples = bin_ > static_cast<float>(p.most_samples) ? p.most_samples + 1
              : bin_ > 0                                ? static_cast<int32_t>(bin_)
                                                        : 1;
    if (samples <= p.most_samples && static_cast<float>(samples) < bin_) ++samples;
  }

  // Returns false outside the image.
  bool find(int32_t bin, int32_t sample, Taps& taps) const {
    float at = start_ + static_cast<float>(bin) * bin_ +
               (static_cast<float>(sample) + 0.5F) * bin_ / static_cast<float>(samples);
    if (at < -1 || at > static_cast<float>(pixels_)) return false;
    const auto last = static_cast<float>(pixels_ - 1);
    at = at < 0 ? 0 : at > last ? last : at;
    const ptrdiff_t low = at > 0 ? least(static_cast<ptrdiff_t>(at), pixels_ - 1) : 0;
    taps = {low, least(low + 1, pixels_ - 1), at - static_cast<float>(low)};
    return true;
  }

  int32_t samples;

 private:
  int32_t pixels_;
  float start_;
  float bin_;
};

void add_sample(float* sums, const float* image, ptrdiff_t width, ptrdiff_t channels, Taps y, Taps x,
                float weight) {
  const float* const pixels[] = {
      image + (y.low * width + x.low) * channels, image + (y.low * width + x.high) * channels,
      image + (y.high * width + x.low) * channels, image + (y.high * width + x.high) * channels};
  const float weights[] = {(1 - y.share) * (1 - x.share) * weight, (1 - y.share) * x.share * weight,
                           y.share * (1 - x.share) * weight, y.share * x.share * weight};
  for_pieces<lanes>(0, channels, [&](ptrdiff_t at, ptrdiff_t count) __attribute__((always_inline)) {
    F32 sum = load_first<F32>(sums + at, 4 * count);
    SPRAT_UNROLL
    for (int i = 0; i < 4; ++i)
      sum = multiply_add(load_first<F32>(pixels[i] + at, 4 * count), splat<F32>(weights[i]), sum);
    store_first(sums + at, sum, 4 * count);
  });
}

}  // namespace

Status roi_align_f32(const Work& work) {
  const auto p = params_of<RoiAlignParams>(work);
  const ptrdiff_t channels = p.channels;
  const ptrdiff_t bins = ptrdiff_t{p.rows} * p.columns;
  for (ptrdiff_t number = work.row_begin; number < work.row_end; ++number) {
    const float* box = reinterpret_cast<const float*>(work.operands[1]) + 4 * number;
    const auto which = load<int64_t>(work.operands[2] + 8 * number);
    const Side rows(p, box[1], box[3], p.rows, p.height);
    const Side columns(p, box[0], box[2], p.columns, p.width);
    if (which < 0 || which >= p.images || most(rows.samples, columns.samples) > p.most_samples)
      return Status::index_out_of_range;
    const float* image =
        reinterpret_cast<const float*>(work.operands[0]) + which * p.height * p.width * channels;
    const float weight = 1 / static_cast<float>(most(ptrdiff_t{rows.samples} * columns.samples, 1));
    __builtin_memset(work.scratch, 0, 4 * bins * channels);
    for (int32_t bin = 0; bin < bins; ++bin) {
      Taps y = {};
      Taps x = {};
      for (int32_t i = 0; i < rows.samples; ++i) {
        if (!rows.find(bin / p.columns, i, y)) continue;
        for (int32_t j = 0; j < columns.samples; ++j) {
          if (columns.find(bin % p.columns, j, x))
            add_sample(reinterpret_cast<float*>(work.scratch) + bin * channels, image, p.width, channels, y,
                       x, weight);
        }
      }
    }
    Turner<uint32_t>::turn({work.scratch, 4 * channels,
                            work.output + 4 * (number - work.row_begin) * bins * channels, 4 * bins, channels,
                            bins});
  }
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
