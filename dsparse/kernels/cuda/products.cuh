// What the kernels of all products share.
#include "threads.cuh"

// alpha * product + beta * *y
template <class T, class Alpha, class Beta, class Y>
INLINE T scale_and_add(T product, Alpha alpha, Beta beta, const Y* y) {
  const T b = read_scalar<T>(beta);
  product = scaled(product, read_scalar<T>(alpha));
  if (is_zero(b)) return product;
  return is_one(b) ? add(convert<T>(*y), product) : multiply_add(b, convert<T>(*y), product);
}

// A packed matrix stores its values or, if CODED, their places in a dictionary.
template <class T, bool CODED, class Stored, class Value>
INLINE T decode(Stored stored, const Value* dictionary) {
  if constexpr (CODED) return convert<T>(dictionary[stored]);
  else return convert<T>(stored);
}
