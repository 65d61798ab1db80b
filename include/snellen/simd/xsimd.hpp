// xsimd, from version 8.1 on.
#pragma once

#if !defined(__SSE2__) && !defined(__ARM_NEON)
#error "snellen needs SSE2 or NEON. For a 32-bit CPU, compile with -msse2 or -mfpu=neon"
#endif

// GCC 12's AVX-512 intrinsics warn about the operands that they leave undefined on purpose.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop
