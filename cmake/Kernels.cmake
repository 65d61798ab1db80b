# snellen_kernels: the kernels, compiled once for each instruction set of the target's family.

# Each unit names its whole architecture, so that a -march in CMAKE_CXX_FLAGS cannot raise it.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm|ARM)")
  set(isas sse2 avx2 avx512 avx512vnni)
  set(flags_sse2 -march=x86-64 -mno-sse3)
  set(flags_avx2 -march=x86-64 -mavx2 -mfma -mno-avx512f)
  set(flags_avx512 -march=x86-64 -mfma -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mno-avx512vnni)
  set(flags_avx512vnni -march=x86-64 -mfma -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mavx512vnni)
elseif(CMAKE_SIZEOF_VOID_P EQUAL 8)
  set(isas neon neondot)
  set(flags_neon -march=armv8-a)
  set(flags_neondot -march=armv8.2-a+dotprod)
else()
  set(isas neon) # With the toolchain's own flags: the headers need NEON too.
  set(flags_neon "")
endif()

add_library(snellen_kernels STATIC)
set_target_properties(snellen_kernels PROPERTIES LINKER_LANGUAGE CXX)
foreach(isa IN LISTS isas)
  add_library(snellen_${isa} OBJECT ${PROJECT_SOURCE_DIR}/src/kernels.cpp)
  set_target_properties(snellen_${isa} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(snellen_${isa} PRIVATE snellen_headers)
  target_compile_definitions(snellen_${isa} PRIVATE SNELLEN_TABLE=kernels_${isa})
  # Optimised in every build type: a helper that was not inlined would be shared with the other units.
  target_compile_options(snellen_${isa} PRIVATE -O2 -fno-math-errno ${flags_${isa}})
  target_sources(snellen_kernels PRIVATE $<TARGET_OBJECTS:snellen_${isa}>)
endforeach()
