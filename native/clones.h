// Hot plain loops are compiled once per instruction set and chosen when the module loads,
// so that the portable build runs near -march=native. aarch64 has NEON without this.
#pragma once

#if defined(__x86_64__) && defined(__linux__) && defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
#define CLONED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#define HAS_WIDE_VECTORS __builtin_cpu_supports("x86-64-v4")  // of eight doubles
#else
#define CLONED
#define HAS_WIDE_VECTORS 0
#endif

// For what a CLONED function calls, so that it is compiled for the same instruction set.
#define INLINED inline __attribute__((always_inline))
