/* What Cython cannot say: vector types, floating-point modes, bit scans and CPU detection. */
#ifndef CSDTOOLS_MACHINE_H
#define CSDTOOLS_MACHINE_H
#include <stdint.h>

#ifndef LANES
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif
#endif

typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
typedef float octet __attribute__((vector_size(32), aligned(4), may_alias));
typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef double doubles __attribute__((vector_size(4 * LANES), aligned(8), may_alias));
typedef int32_t masks __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t words __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

static inline floats splat(float value) { return value - (floats){0}; }

static inline doubles splat_double(double value) { return value - (doubles){0}; }

static inline double double_sum(doubles value) {
    double sum = value[0];
    for (int lane = 1; lane < LANES / 2; lane++) sum += value[lane];
    return sum;
}

/* Lane by lane: `one` where the word has this bit set, else `zero`. */
static inline floats by_bit(words word, int bit, floats zero, floats one) {
    masks set = (masks)(word << (31 - bit)) < 0;
    return (floats)(((masks)one & set) | ((masks)zero & ~set));
}

/* Lane by lane: `some` where the word has any bit set, else `none`. */
static inline floats by_any(words word, floats none, floats some) {
    masks clear = word == 0;
    return (floats)(((masks)none & clear) | ((masks)some & ~clear));
}

static inline quad fold(floats value) {
    union { floats whole; quad parts[LANES / 4]; } split = {value};
    quad sum = split.parts[0];
    for (int part = 1; part < LANES / 4; part++) sum += split.parts[part];
    return sum;
}

static inline float lane_sum(floats value) {
    quad sum = fold(value);
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

/* The lane sums of four vectors, in half the time that they take apart. */
static inline void four_sums(floats first, floats second, floats third, floats fourth, float *sums) {
    quad a = fold(first), b = fold(second), c = fold(third), d = fold(fourth);
    quad ab = (quad){a[0], b[0], a[1], b[1]} + (quad){a[2], b[2], a[3], b[3]};
    quad cd = (quad){c[0], d[0], c[1], d[1]} + (quad){c[2], d[2], c[3], d[3]};
    *(quad *)sums = (quad){ab[0], ab[1], cd[0], cd[1]} + (quad){ab[2], ab[3], cd[2], cd[3]};
}

static inline int count_bits(uint32_t word) {
#if defined(__x86_64__) && !defined(__POPCNT__) /* the builtin would call a library */
    word -= word >> 1 & 0x55555555;
    word = (word & 0x33333333) + (word >> 2 & 0x33333333);
    return ((word + (word >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24;
#else
    return __builtin_popcount(word);
#endif
}

#define octet_sum(v) (((v)[0] + (v)[4] + ((v)[2] + (v)[6])) + ((v)[1] + (v)[5] + ((v)[3] + (v)[7])))
#define lowest_bit(word) __builtin_ctzll(word)
#define highest_bit(word) (63 - __builtin_clzll(word))
#define prefetch(address) __builtin_prefetch(address)

#if defined(__x86_64__)
#include <xmmintrin.h>
/* Denormal numbers are a hundred times slower on x86. The mode belongs to the thread, and is put back. */
static inline unsigned flush_denormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    return mode;
}
static inline void restore_denormals(unsigned mode) { _mm_setcsr(mode); }
#define has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define has_avx512() (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && \
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
#else
static inline unsigned flush_denormals(void) { return 0; }
static inline void restore_denormals(unsigned mode) { (void)mode; }
#define has_avx2() 0
#define has_avx512() 0
#endif
#endif
