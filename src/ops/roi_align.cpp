#include "ops/roi_align.h"

#include <optional>

#include "base/failure.h"
#include "ops/elements.h"

namespace sprat {
namespace {

// A box along one axis. Positions are worked out in the tensors' own type, since a sample jumps to zero.
template <class T>
class Side {
 public:
  struct Taps {
    int64_t pixels[2];
    T weights[2];
  };

  Side(const RoiAlignAttrs& attrs, T from, T to, int64_t bins, int64_t pixels) : pixels_(pixels) {
    const T shift = attrs.half_pixel != 0 ? 0.5 : 0;
    start_ = from * static_cast<T>(attrs.scale) - shift;
    const T length = (to * static_cast<T>(attrs.scale) - shift) - start_;
    bin_ = (attrs.half_pixel == 0 && length < 1 ? 1 : length) / static_cast<T>(bins);
    samples = attrs.samples > 0  ? attrs.samples
              : std::isnan(bin_) ? 1
                                 : std::max<int64_t>(saturate<int64_t>(std::ceil(bin_)), 0);
  }

  // None outside the image. NaN gives weights of NaN.
  std::optional<Taps> taps(int64_t bin, int64_t sample) const {
    T at = start_ + static_cast<T>(bin) * bin_ +
           (static_cast<T>(sample) + T{0.5}) * bin_ / static_cast<T>(samples);
    if (at < -1 || at > static_cast<T>(pixels_)) return std::nullopt;
    at = Clamp<T>(0, static_cast<T>(pixels_ - 1))(at);
    const int64_t low = std::min(saturate<int64_t>(at), pixels_ - 1);
    const T share = at - static_cast<T>(low);
    return Taps{{low, std::min(low + 1, pixels_ - 1)}, {1 - share, share}};
  }

  int64_t samples;

 private:
  int64_t pixels_;
  T start_;
  T bin_;
};

template <class T>
T bin_of(const T* channel, const Shape& shape, const Side<T>& rows, int64_t row, const Side<T>& columns,
         int64_t column, bool maximum) {
  double sum = 0;
  double largest = -std::numeric_limits<double>::infinity();
  int64_t inside = 0;
  for (int64_t i = 0; i < rows.samples; ++i) {
    const auto y = rows.taps(row, i);
    for (int64_t j = 0; y && j < columns.samples; ++j) {
      const auto x = columns.taps(column, j);
      for (int corner = 0; x && corner < 4; ++corner) {
        const double term = double{y->weights[corner / 2]} * x->weights[corner % 2] *
                            channel[(y->pixels[corner / 2] * shape[2] + x->pixels[corner % 2]) * shape[3]];
        sum += term;
        largest = std::isnan(term) ? term : std::max(largest, term);
      }
      inside += x ? 1 : 0;
    }
  }
  const int64_t count = std::max<int64_t>(rows.samples * columns.samples, 1);
  return static_cast<T>(!maximum         ? sum / static_cast<double>(count)
                        : inside < count ? std::max(largest, 0.0)
                                         : largest);
}

template <class T>
Status align(const Call& call) {
  const auto& attrs = call.attrs<RoiAlignAttrs>();
  const Shape& shape = call.in[0].shape;
  T* to = call.out.as<T>();
  for (int64_t number = 0; number < call.out.shape[0]; ++number) {
    const T* box = call.in[1].as<T>() + 4 * number;
    const int64_t image = call.in[2].as<int64_t>()[number];
    const Side<T> rows(attrs, box[1], box[3], attrs.rows, shape[1]);
    const Side<T> columns(attrs, box[0], box[2], attrs.columns, shape[2]);
    if (image < 0 || image >= shape[0] ||
        std::max(rows.samples, columns.samples) > RoiAlignAttrs::most_samples)
      return Status::index_out_of_range;
    const T* pixels = call.in[0].as<T>() + image * shape.product(1, 4);
    for (int64_t channel = 0; channel < shape[3]; ++channel) {
      for (int64_t bin = 0; bin < attrs.rows * attrs.columns; ++bin)
        *to++ = bin_of(pixels + channel, shape, rows, bin / attrs.columns, columns, bin % attrs.columns,
                       attrs.maximum != 0);
    }
  }
  return Status::ok;
}

Status run_roi_align(const Call& call) {
  return call.out.dtype == DType::float32 ? align<float>(call) : align<double>(call);
}

// Without a number of samples, a box takes about one for each of its pixels.
double roi_align_visits(const Node& node) {
  const auto samples = static_cast<double>(node.attrs<RoiAlignAttrs>().samples);
  const auto image = static_cast<double>(node.inputs[0]->type.shape.product(1, 4));
  return 4 * (samples > 0 ? samples * samples * static_cast<double>(node.type.elements())
                          : image * static_cast<double>(node.type.shape[0]));
}

}  // namespace

constinit const Op ops::roi_align_op{
    .name = "roi_align", .reference = run_roi_align, .visits = roi_align_visits};

Value ops::roi_align(Value x, Value boxes, Value images, const RoiAlignAttrs& attrs) {
  require((x.dtype() == DType::float32 || x.dtype() == DType::float64) && x.rank() == 4 &&
              x.dims().product(1, 3) > 0,
          "{} of shape {} is not a batch of float images", x.dtype(), x.dims());
  require(images.dtype() == DType::int64 && images.rank() == 1 &&
              boxes.open_type() == OpenType{x.dtype(), {images.dims()[0], 4}},
          "{} boxes {} do not fit {} numbers of images {}", boxes.dtype(), boxes.dims(), images.dtype(),
          images.dims());
  require(attrs.rows > 0 && attrs.columns > 0 && attrs.samples >= 0 &&
              attrs.samples <= RoiAlignAttrs::most_samples,
          "a box cannot have {} by {} bins with {} samples along each side", attrs.rows, attrs.columns,
          attrs.samples);
  return x.graph().add(roi_align_op, {x, boxes, images},
                       {x.dtype(), {images.dims()[0], x.dims()[3], attrs.rows, attrs.columns}}, attrs);
}

}  // namespace sprat
