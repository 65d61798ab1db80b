# The linker keeps one copy of an inline function, and might keep one that was compiled for AVX-512. So every
# function that the kernel units export must have a tag of namespace simd among its template arguments.
cmake_minimum_required(VERSION 4.4)

execute_process(COMMAND ${NM} --defined-only ${LIBRARY} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [WT] _Z[^\n]*" shared "${listing}")
if(NOT shared)
  message(FATAL_ERROR "no functions were found in ${LIBRARY}")
endif()
list(FILTER shared EXCLUDE REGEX "I.*4simd[0-9]")
if(shared)
  message(FATAL_ERROR "these carry no tag: ${shared}")
endif()
