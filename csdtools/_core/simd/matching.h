/* Compare long stretches of two haplotypes without a branch for each word. */
#ifndef CSDTOOLS_MATCHING_H
#define CSDTOOLS_MATCHING_H
#include <string.h>

#include "machine.h"
#if defined(__AVX2__)
#include <immintrin.h>
#endif

/* Bit i of the result says whether word i of eight differs between the two, at a marker that is heeded. */
static inline uint32_t differing_words(const uint32_t *first, const uint32_t *second, const uint32_t *heeded) {
#if defined(__AVX2__)
    __m256i differ = _mm256_loadu_si256((const __m256i *)first) ^ _mm256_loadu_si256((const __m256i *)second);
    __m256i same = _mm256_cmpeq_epi32(differ & _mm256_loadu_si256((const __m256i *)heeded), _mm256_setzero_si256());
    return 255 ^ _mm256_movemask_ps(_mm256_castsi256_ps(same));
#else
    uint32_t found = 0;
    for (int i = 0; i < 8; i++) found |= (uint32_t)(((first[i] ^ second[i]) & heeded[i]) != 0) << i;
    return found;
#endif
}

static inline uint64_t two_words(const uint32_t *words) {
    uint64_t both;
    memcpy(&both, words, sizeof(both));
    return both;
}

static inline int count_long_bits(uint64_t word) {
#if defined(__x86_64__) && !defined(__POPCNT__)
    return count_bits(word) + count_bits(word >> 32);
#else
    return __builtin_popcountll(word);
#endif
}
#endif
