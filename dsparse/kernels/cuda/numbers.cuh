// Number types and their arithmetic. These need no CUDA headers, so they compile quickly.

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
template <class Real> struct alignas(2 * sizeof(Real)) Complex { Real re, im; };

#define INLINE __device__ __forceinline__

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_complex = same<T, Complex<f32>> || same<T, Complex<f64>>;
template <class T> constexpr bool is_half = same<T, f16> || same<T, bf16>;

// CuPy always compiles with -ftz=true, which would turn a float32 1e-40 into 0. PTX keeps it.
INLINE f32 add(f32 a, f32 b) { f32 r; asm("add.rn.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }
INLINE f32 multiply(f32 a, f32 b) { f32 r; asm("mul.rn.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }
INLINE f32 multiply_add(f32 a, f32 b, f32 c) { f32 r; asm("fma.rn.f32 %0, %1, %2, %3;" : "=f"(r) : "f"(a), "f"(b), "f"(c)); return r; }
INLINE f64 to_f64(f32 a) { f64 r; asm("cvt.f64.f32 %0, %1;" : "=d"(r) : "f"(a)); return r; }
INLINE f32 to_f32(f64 a) { f32 r; asm("cvt.rn.f32.f64 %0, %1;" : "=f"(r) : "d"(a)); return r; }
INLINE f32 to_f32(f16 a) { f32 r; asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(a.bits)); return r; }
INLINE f16 to_f16(f64 a) { f16 r; asm("cvt.rn.f16.f64 %0, %1;" : "=h"(r.bits) : "d"(a)); return r; }

INLINE f32 to_f32(bf16 a) { return __uint_as_float(u32(a.bits) << 16); }
INLINE bf16 to_bf16(f32 a) {
  const u32 bits = __float_as_uint(a), to_nearest_even = 0x7fff + (bits >> 16 & 1);
  return {u16(a != a ? 0x7fc0 : (bits + to_nearest_even) >> 16)};
}

// Without their sign, floats are ordered as their bits are, and NaN is above infinity.
INLINE u32 magnitude(f32 a) { return __float_as_uint(a) & ~0u >> 1; }
INLINE u64 magnitude(f64 a) { return __double_as_longlong(a) & ~0ull >> 1; }
INLINE u32 magnitude(f16 a) { return magnitude(to_f32(a)); }
INLINE u32 magnitude(bf16 a) { return magnitude(to_f32(a)); }
template <class Integer> INLINE u64 magnitude(Integer a) { return a > 0 ? u64(a) : -u64(a); }

template <class T> INLINE bool is_zero(T a) { return magnitude(a) == 0; }
template <class Real> INLINE bool is_zero(Complex<Real> a) { return is_zero(a.re) && is_zero(a.im); }
template <class T> INLINE bool is_one(T a) { return a == T(1); }
template <class Real> INLINE bool is_one(Complex<Real> a) { return a.re == 1 && is_zero(a.im); }

INLINE f32 negate(f32 a) { return __uint_as_float(__float_as_uint(a) ^ 1u << 31); }
INLINE f64 negate(f64 a) { return -a; }
template <class Real> INLINE Complex<Real> negate(Complex<Real> a) { return {negate(a.re), negate(a.im)}; }
template <class T> INLINE T conjugate(T a) { return a; }
template <class Real> INLINE Complex<Real> conjugate(Complex<Real> a) { return {a.re, negate(a.im)}; }

template <class T> INLINE T add(T a, T b) { return a + b; }
template <class T> INLINE T multiply(T a, T b) { return a * b; }
template <class T> INLINE T multiply_add(T a, T b, T c) { return a * b + c; }

template <class Real> INLINE Complex<Real> add(Complex<Real> a, Complex<Real> b) {
  return {add(a.re, b.re), add(a.im, b.im)};
}
template <class Real>
INLINE Complex<Real> multiply_add(Complex<Real> a, Complex<Real> b, Complex<Real> c) {
  return {multiply_add(a.re, b.re, multiply_add(negate(a.im), b.im, c.re)),
          multiply_add(a.re, b.im, multiply_add(a.im, b.re, c.im))};
}
template <class Real> INLINE Complex<Real> multiply(Complex<Real> a, Complex<Real> b) {
  return multiply_add(a, b, Complex<Real>{});
}

// As NumPy's maximum or minimum, where NaN wins. In 64 bits, since -ftz would hide tiny values.
template <bool LARGEST, class T> INLINE bool beats(T challenger, T holder) {
  if constexpr (same<T, f32>) return beats<LARGEST>(to_f64(challenger), to_f64(holder));
  else return holder == holder && !(LARGEST ? challenger <= holder : challenger >= holder);
}

// Multiplying by a complex one would turn inf into NaN.
template <class T> INLINE T scaled(T a, T factor) { return is_one(factor) ? a : multiply(factor, a); }

// As NumPy's astype.
template <class To, class From> INLINE To convert(From a) {
  if constexpr (same<To, From>) return a;
  else if constexpr (same<To, bool>) return !is_zero(a);
  else if constexpr (is_complex<To>) {
    using Real = decltype(To::re);
    if constexpr (is_complex<From>) return {convert<Real>(a.re), convert<Real>(a.im)};
    else return {convert<Real>(a), 0};
  }
  else if constexpr (is_complex<From>) return convert<To>(a.re);
  else if constexpr (is_half<From>) return convert<To>(to_f32(a));
  else if constexpr (same<To, f16>) return to_f16(convert<f64>(a));
  else if constexpr (same<To, bf16>) return to_bf16(convert<f32>(a));
  else if constexpr (same<To, f64> && same<From, f32>) return to_f64(a);
  else if constexpr (same<To, f32> && same<From, f64>) return to_f32(a);
  else return To(a);
}

template <class S, class T> INLINE S add_dot(S sum, T conjugated, T other) {
  return multiply_add(conjugate(convert<S>(conjugated)), convert<S>(other), sum);
}

// A scalar argument comes by value from the host, or as a pointer to a 0-d device array.
template <class To, class From> INLINE To read_scalar(From value) { return convert<To>(value); }
template <class To, class From> INLINE To read_scalar(From* pointer) { return convert<To>(*pointer); }
