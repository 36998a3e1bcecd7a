// The fast Fourier transform: Stockham's passes for lengths with small factors, and Bluestein's convolution
// for the others. Vectors run across rows at first, and across the parts of a row as the passes split it.
#include "kernels/fourier_params.h"
#include "kernels/simd/simd.h"

namespace sprat::kernels::SPRAT_SET {
namespace {

constexpr double pi = 3.14159265358979323846;

template <class V>
struct Complex {
  V re;
  V im;

  SPRAT_INLINE Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
  SPRAT_INLINE Complex operator-(Complex b) const { return {re - b.re, im - b.im}; }
  template <class T>
  SPRAT_INLINE Complex operator*(Complex<T> b) const {
    return {re * b.re - im * b.im, re * b.im + im * b.re};
  }
  SPRAT_INLINE Complex times_minus_i() const { return {im, -re}; }
};

// exp(-i * angle).
Complex<double> turned_by(double angle) { return {__builtin_cos(angle), -__builtin_sin(angle)}; }

// T is a float, and V is T or a vector of it.
template <class T, class V>
class Transform {
 public:
  Transform(const FourierParams& p, std::byte* scratch)
      : p_(p),
        free_(reinterpret_cast<T*>(scratch)),
        roots_(take(p.padded)),
        data_(take(ptrdiff_t{p.padded} * p.together)),
        spare_(take(ptrdiff_t{p.padded} * p.together)) {
    // A fresh start now and then keeps the error of the products at a few last bits of a double.
    const Complex<double> step = turned_by(2 * pi / p.padded);
    Complex<double> root = {};
    for (int32_t k = 0; k < p.padded; ++k) {
      root = k % 16 == 0 ? turned_by(2 * pi * k / p.padded) : root * step;
      roots_.put(k, rounded(root));
    }
    if (p.padded != p.length) make_chirp();
  }

  // The inverse is the forward transform with the two parts swapped, before and after.
  void operator()(const T* x, T* y, ptrdiff_t rows) {
    read(x, p_.inverse != 0 ? data_.swapped() : data_, rows);
    if (p_.padded == p_.length) {
      passes(rows);
    } else {
      convolve(rows);
    }
    write(p_.inverse != 0 ? data_.swapped() : data_, y, rows);
  }

 private:
  static constexpr ptrdiff_t width = sizeof(V) / sizeof(T);

  struct Planes {
    T* re = nullptr;
    T* im = nullptr;

    template <class As = T>
    SPRAT_INLINE Complex<As> get(ptrdiff_t at) const {
      return {load<As>(re + at), load<As>(im + at)};
    }
    template <class As>
    SPRAT_INLINE void put(ptrdiff_t at, Complex<As> z) const {
      store(re + at, z.re);
      store(im + at, z.im);
    }
    Planes swapped() const { return {im, re}; }
    void clear(ptrdiff_t begin, ptrdiff_t end) const {
      __builtin_memset(re + begin, 0, sizeof(T) * (end - begin));
      __builtin_memset(im + begin, 0, sizeof(T) * (end - begin));
    }
  };

  static Complex<T> rounded(Complex<double> z) { return {static_cast<T>(z.re), static_cast<T>(z.im)}; }

  Planes take(ptrdiff_t count) {
    const ptrdiff_t plane = count + FourierParams::slack;
    const Planes planes = {free_, free_ + plane};
    planes.clear(0, plane);
    free_ += 2 * plane;
    return planes;
  }

  void swap_buffers() {
    const Planes result = spare_;
    spare_ = data_;
    data_ = result;
  }

  bool is_own_mirror(ptrdiff_t bin) const { return bin == 0 || 2 * bin == p_.length; }

  void read(const T* x, Planes to, ptrdiff_t rows) const {
    const bool half = p_.out_parts == 1;
    const ptrdiff_t stride = ptrdiff_t{p_.in_points} * p_.in_parts;
    for (ptrdiff_t j = 0; j < p_.length; ++j) {
      const T* from = x + (j < p_.in_points ? j : p_.length - j) * p_.in_parts;
      const bool real = p_.in_parts == 1 || (half && is_own_mirror(j));
      const T sign = j < p_.in_points ? 1 : -1;
      for (ptrdiff_t row = 0; row < rows; ++row, from += stride)
        to.put(j * rows + row, Complex<T>{from[0], real ? 0 : sign * from[1]});
    }
  }

  void write(Planes from, T* y, ptrdiff_t rows) const {
    const T scale = p_.inverse != 0 ? 1 / static_cast<T>(p_.length) : 1;
    const ptrdiff_t stride = ptrdiff_t{p_.out_points} * p_.out_parts;
    for (ptrdiff_t bin = 0; bin < p_.out_points; ++bin) {
      T* to = y + bin * p_.out_parts;
      const bool real = p_.in_parts == 1 && is_own_mirror(bin);
      for (ptrdiff_t row = 0; row < rows; ++row, to += stride) {
        const Complex<T> z = from.get(bin * rows + row);
        to[p_.out_parts - 1] = real ? 0 : z.im * scale + T{0};  // No -0, whose angle would be pi.
        to[0] = z.re * scale + T{0};
      }
    }
  }

  // A pass takes [radix, count, run] to [count, radix, run]. It stores whole vectors, the last of a run
  // first, so what spills over the end of a run is overwritten later.
  void passes(ptrdiff_t rows) {
    for (ptrdiff_t done = 1; done < p_.padded; swap_buffers()) {
      const ptrdiff_t left = p_.padded / done;
      ptrdiff_t radix = left % 4 == 0 ? 4 : 2;
      while (left % radix != 0) ++radix;
      const ptrdiff_t count = left / radix;
      const ptrdiff_t run = rows * done;
      const Planes from = data_;
      const Planes to = spare_;
      for (ptrdiff_t i = 0; i < count; ++i) {
        for (ptrdiff_t at = (run - 1) / width * width; at >= 0; at -= width) {
          butterfly(
              radix, [&](ptrdiff_t j) { return from.template get<V>((j * count + i) * run + at); },
              [&](ptrdiff_t k, Complex<V> z) {
                to.put((i * radix + k) * run + at, k == 0 ? z : z * roots_.get(i * k * done));
              });
        }
      }
      done *= radix;
    }
  }

  // One transform of `radix` points. The results leave in order.
  template <class In, class Out>
  SPRAT_INLINE void butterfly(ptrdiff_t radix, In in, Out out) const {
    const Complex<V> first = in(0);
    if (radix == 2) {
      out(0, first + in(1));
      out(1, first - in(1));
    } else if (radix == 4) {
      const Complex<V> even[] = {first + in(2), first - in(2)};
      const Complex<V> odd[] = {in(1) + in(3), (in(1) - in(3)).times_minus_i()};
      out(0, even[0] + odd[0]);
      out(1, even[1] + odd[1]);
      out(2, even[0] - odd[0]);
      out(3, even[1] - odd[1]);
    } else {
      // Points j and radix - j share their cosines and sines, and so do those bins.
      Complex<V> pairs[FourierParams::largest_radix];
      Complex<V> bins[FourierParams::largest_radix];
      bins[0] = first;
      for (ptrdiff_t j = 1; 2 * j < radix; ++j) {
        pairs[j] = in(j) + in(radix - j);
        pairs[radix - j] = (in(j)-in(radix - j)).times_minus_i();
        bins[0] = bins[0] + pairs[j];
      }
      const ptrdiff_t spacing = p_.padded / radix;
      for (ptrdiff_t k = 1; 2 * k < radix; ++k) {
        Complex<V> even = first;
        Complex<V> odd = {};
        for (ptrdiff_t j = 1, power = k; 2 * j < radix; ++j, power += power + k < radix ? k : k - radix) {
          const Complex<T> root = roots_.get(power * spacing);
          even = even + Complex<V>{pairs[j].re * root.re, pairs[j].im * root.re};
          odd = odd - Complex<V>{pairs[radix - j].re * root.im, pairs[radix - j].im * root.im};
        }
        bins[k] = even + odd;
        bins[radix - k] = even - odd;
      }
      for (ptrdiff_t k = 0; k < radix; ++k) out(k, bins[k]);
    }
  }

  // With c[j] = exp(-i pi j^2 / length), bin k is c[k] times the convolution of x * c with c's conjugate.
  void make_chirp() {
    chirp_ = take(p_.length);
    filter_ = take(p_.padded);
    for (int64_t j = 0; j < p_.length; ++j) {
      const Complex<double> c =
          turned_by(pi * static_cast<double>(j * j % (int64_t{2} * p_.length)) / p_.length);
      chirp_.put(j, rounded(c));
      const Complex<T> tap = rounded({c.re / p_.padded, -c.im / p_.padded});
      data_.put(j, tap);
      data_.put(j == 0 ? 0 : p_.padded - j, tap);
    }
    passes(1);
    for (ptrdiff_t k = 0; k < p_.padded; ++k) filter_.put(k, data_.get(k));
  }

  void multiply(Planes factors, ptrdiff_t count, ptrdiff_t rows) {
    for (ptrdiff_t j = 0; j < count; ++j) {
      for (ptrdiff_t at = j * rows; at < (j + 1) * rows; at += width)
        spare_.put(at, data_.template get<V>(at) * factors.get(j));
    }
    swap_buffers();
  }

  void convolve(ptrdiff_t rows) {
    multiply(chirp_, p_.length, rows);
    data_.clear(p_.length * rows, p_.padded * rows);
    passes(rows);
    multiply(filter_, p_.padded, rows);
    data_ = data_.swapped();
    passes(rows);
    data_ = data_.swapped();
    multiply(chirp_, p_.length, rows);
  }

  const FourierParams p_;
  T* free_;
  Planes roots_;
  Planes data_;
  Planes spare_;
  Planes chirp_;
  Planes filter_;
};

template <class T, class V>
void transform_rows(const Work& work, const FourierParams& p) {
  const ptrdiff_t in_row = ptrdiff_t{p.in_points} * p.in_parts;
  const ptrdiff_t out_row = ptrdiff_t{p.out_points} * p.out_parts;
  Transform<T, V> transform(p, work.scratch);
  for (ptrdiff_t row = work.row_begin; row < work.row_end; row += p.together) {
    transform(reinterpret_cast<const T*>(work.input) + (row - work.input_first_row) * in_row,
              reinterpret_cast<T*>(work.output) + (row - work.row_begin) * out_row,
              least(p.together, work.row_end - row));
  }
}

}  // namespace

Status fourier(const Work& work) {
  const auto& p = params_of<FourierParams>(work);
  (p.doubles != 0 ? transform_rows<double, double> : transform_rows<float, F32>)(work, p);
  return Status::ok;
}

}  // namespace sprat::kernels::SPRAT_SET
