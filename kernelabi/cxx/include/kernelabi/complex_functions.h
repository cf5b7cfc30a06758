// Arithmetic and elementary functions for a class template `complex<T>`. It is included inside the
// namespace of each such class, and reads no other header, which keeps compiles short.
//
// Branch cuts are C99's. The inverse functions use Kahan's formulas, which keep the sign of zero.
// Infinities and NaNs get no special treatment.

#define KERNELABI_OF_T template <class T> __host__ __device__ inline
#define KERNELABI_Z const complex<T>&

KERNELABI_OF_T T real(KERNELABI_Z z) { return z.real(); }
KERNELABI_OF_T T imag(KERNELABI_Z z) { return z.imag(); }
KERNELABI_OF_T T abs(KERNELABI_Z z) { return ::hypot(z.real(), z.imag()); }
KERNELABI_OF_T T arg(KERNELABI_Z z) { return ::atan2(z.imag(), z.real()); }
KERNELABI_OF_T T norm(KERNELABI_Z z) { return z.real() * z.real() + z.imag() * z.imag(); }
KERNELABI_OF_T complex<T> conj(KERNELABI_Z z) { return {z.real(), -z.imag()}; }
KERNELABI_OF_T complex<T> polar(const T& r, const T& angle = T()) {
    return {r * ::cos(angle), r * ::sin(angle)};
}
KERNELABI_OF_T complex<T> proj(KERNELABI_Z z) {
    return isinf(abs(z)) ? complex<T>(abs(z), ::copysign(T(0), z.imag())) : z;
}

KERNELABI_OF_T complex<T> operator+(KERNELABI_Z z) { return z; }
KERNELABI_OF_T complex<T> operator-(KERNELABI_Z z) { return {-z.real(), -z.imag()}; }

KERNELABI_OF_T complex<T> operator+(KERNELABI_Z a, KERNELABI_Z b) {
    return {a.real() + b.real(), a.imag() + b.imag()};
}
KERNELABI_OF_T complex<T> operator+(const volatile complex<T>& a, const volatile complex<T>& b) {
    return {a.real() + b.real(), a.imag() + b.imag()};
}
KERNELABI_OF_T complex<T> operator-(KERNELABI_Z a, KERNELABI_Z b) {
    return {a.real() - b.real(), a.imag() - b.imag()};
}
KERNELABI_OF_T complex<T> operator*(KERNELABI_Z a, KERNELABI_Z b) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

KERNELABI_OF_T complex<T> operator+(KERNELABI_Z a, const T& b) { return {a.real() + b, a.imag()}; }
KERNELABI_OF_T complex<T> operator-(KERNELABI_Z a, const T& b) { return {a.real() - b, a.imag()}; }
KERNELABI_OF_T complex<T> operator*(KERNELABI_Z a, const T& b) { return {a.real() * b, a.imag() * b}; }
KERNELABI_OF_T complex<T> operator/(KERNELABI_Z a, const T& b) { return {a.real() / b, a.imag() / b}; }
KERNELABI_OF_T complex<T> operator+(const T& a, KERNELABI_Z b) { return b + a; }
KERNELABI_OF_T complex<T> operator-(const T& a, KERNELABI_Z b) { return -b + a; }
KERNELABI_OF_T complex<T> operator*(const T& a, KERNELABI_Z b) { return b * a; }

// Scaling the divisor first keeps its square from overflowing.
KERNELABI_OF_T complex<T> operator/(KERNELABI_Z a, KERNELABI_Z b) {
    const T scale = ::fmax(::fabs(b.real()), ::fabs(b.imag()));
    const complex<T> unit = b / scale;
    return a / scale * conj(unit) / norm(unit);
}
KERNELABI_OF_T complex<T> operator/(const T& a, KERNELABI_Z b) { return complex<T>(a) / b; }

// Complex numbers are ordered by their real parts first, as in numpy.
#define KERNELABI_COMPARISON(op, verdict)                                                          \
    KERNELABI_OF_T bool operator op(KERNELABI_Z a, KERNELABI_Z b) { return verdict; }              \
    KERNELABI_OF_T bool operator op(KERNELABI_Z a, const T& b) { return a op complex<T>(b); }      \
    KERNELABI_OF_T bool operator op(const T& a, KERNELABI_Z b) { return complex<T>(a) op b; }
KERNELABI_COMPARISON(==, a.real() == b.real() && a.imag() == b.imag())
KERNELABI_COMPARISON(!=, !(a == b))
KERNELABI_COMPARISON(<, a.real() == b.real() ? a.imag() < b.imag() : a.real() < b.real())
KERNELABI_COMPARISON(>, b < a)
KERNELABI_COMPARISON(<=, a < b || a == b)
KERNELABI_COMPARISON(>=, b <= a)
#undef KERNELABI_COMPARISON

KERNELABI_OF_T complex<T> exp(KERNELABI_Z z) { return polar(T(::exp(z.real())), z.imag()); }
KERNELABI_OF_T complex<T> log(KERNELABI_Z z) { return {T(::log(abs(z))), arg(z)}; }
KERNELABI_OF_T complex<T> log10(KERNELABI_Z z) { return log(z) / T(2.302585092994045684); }
KERNELABI_OF_T complex<T> sqrt(KERNELABI_Z z) {
    const T larger = ::sqrt(abs(z) / 2 + ::fabs(z.real()) / 2);
    const T smaller = larger == 0 ? T(0) : ::fabs(z.imag()) / (2 * larger);
    return z.real() < 0 ? complex<T>(smaller, ::copysign(larger, z.imag()))
                        : complex<T>(larger, ::copysign(smaller, z.imag()));
}

template <class T, class U>
__host__ __device__ inline complex<decltype(T() + U())> pow(KERNELABI_Z base, const complex<U>& power) {
    typedef complex<decltype(T() + U())> Wide;
    return base == T(0) ? Wide(power == U(0)) : exp(log(Wide(base)) * Wide(power));
}
template <class T, class U, class Real = decltype(T(U()) + U())>
__host__ __device__ inline complex<Real> pow(KERNELABI_Z base, const U& power) {
    return pow(base, complex<Real>(power));
}
template <class T, class U, class Real = decltype(T(U()) + U())>
__host__ __device__ inline complex<Real> pow(const U& base, KERNELABI_Z power) {
    return pow(complex<Real>(base), power);
}

KERNELABI_OF_T complex<T> times_i(KERNELABI_Z z) { return {-z.imag(), z.real()}; }
KERNELABI_OF_T complex<T> sinh(KERNELABI_Z z) {
    return {::sinh(z.real()) * ::cos(z.imag()), ::cosh(z.real()) * ::sin(z.imag())};
}
KERNELABI_OF_T complex<T> cosh(KERNELABI_Z z) {
    return {::cosh(z.real()) * ::cos(z.imag()), ::sinh(z.real()) * ::sin(z.imag())};
}
KERNELABI_OF_T complex<T> tanh(KERNELABI_Z z) {
    const T re = ::tanh(z.real()), im = ::tan(z.imag());
    return complex<T>(re, im) / complex<T>(1, re * im);
}
KERNELABI_OF_T complex<T> sin(KERNELABI_Z z) { return -times_i(sinh(times_i(z))); }
KERNELABI_OF_T complex<T> cos(KERNELABI_Z z) { return cosh(times_i(z)); }
KERNELABI_OF_T complex<T> tan(KERNELABI_Z z) { return -times_i(tanh(times_i(z))); }

KERNELABI_OF_T complex<T> asin(KERNELABI_Z z) {
    const complex<T> below = sqrt(T(1) - z), above = sqrt(T(1) + z);
    return {::atan2(z.real(), (below * above).real()), ::asinh((conj(below) * above).imag())};
}
KERNELABI_OF_T complex<T> acos(KERNELABI_Z z) {
    const complex<T> below = sqrt(T(1) - z), above = sqrt(T(1) + z);
    return {2 * ::atan2(below.real(), above.real()), ::asinh((conj(above) * below).imag())};
}
KERNELABI_OF_T complex<T> acosh(KERNELABI_Z z) {
    const complex<T> below = sqrt(z - T(1)), above = sqrt(z + T(1));
    return {::asinh((conj(below) * above).real()), 2 * ::atan2(below.imag(), above.real())};
}
KERNELABI_OF_T complex<T> atanh(KERNELABI_Z z) {
    const T x = ::fabs(z.real()), y = z.imag();
    const T re = ::log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
    return {::copysign(re, z.real()), ::atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}
KERNELABI_OF_T complex<T> asinh(KERNELABI_Z z) { return -times_i(asin(times_i(z))); }
KERNELABI_OF_T complex<T> atan(KERNELABI_Z z) { return -times_i(atanh(times_i(z))); }

#undef KERNELABI_OF_T
#undef KERNELABI_Z
