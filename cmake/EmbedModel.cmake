# snellen_embed_model(<target> NAME <identifier> FILE <model>)
#
# Puts a model file among the target's read-only data. Its sources can then say, for NAME dfqa:
#
#   #include <snellen/embedded/dfqa.hpp>
#   constexpr std::string_view bytes = snellen::embedded::dfqa;
#   auto scorer = snellen::FaceScorer::from_memory(bytes.data(), bytes.size());
#
# A relative FILE starts from the current source directory, and the shipped models are in SNELLEN_WEIGHTS_DIR. The
# file must exist when CMake runs, and the target is rebuilt when it changes.
cmake_policy(VERSION 4.4)
include_guard(GLOBAL)

function(snellen_embed_model target)
  cmake_parse_arguments(PARSE_ARGN arg "" "NAME;FILE" "")
  if(arg_UNPARSED_ARGUMENTS OR NOT DEFINED arg_FILE OR NOT arg_NAME MATCHES "^[A-Za-z_][A-Za-z0-9_]*$")
    message(FATAL_ERROR "Use snellen_embed_model(<target> NAME <C++ identifier> FILE <model>)")
  endif()
  cmake_path(ABSOLUTE_PATH arg_FILE NORMALIZE OUTPUT_VARIABLE model)
  if(NOT EXISTS "${model}" OR IS_DIRECTORY "${model}")
    message(FATAL_ERROR "snellen_embed_model: there is no file ${model}")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${model}")
  file(SIZE "${model}" size)
  file(SHA256 "${model}" hash)
  string(REGEX REPLACE "([\"\\\\])" "\\\\\\1" escaped_path "${model}")

  set(directory "${CMAKE_CURRENT_BINARY_DIR}/${target}_models")
  set(source "${directory}/${arg_NAME}.cpp")
  file(CONFIGURE OUTPUT "${directory}/snellen/embedded/${arg_NAME}.hpp" @ONLY CONTENT [[
#pragma once

#include <string_view>

namespace snellen::embedded {
extern const char @arg_NAME@_bytes[] __asm__("snellen_embedded_@arg_NAME@");
inline constexpr std::string_view @arg_NAME@{@arg_NAME@_bytes, @size@};
}
]])
  # The assembler copies the file, so its size costs no compile time. The hash is for compiler caches, which
  # see only this text.
  file(CONFIGURE OUTPUT "${source}" @ONLY CONTENT [[
#ifdef __APPLE__
#define SECTION "__TEXT,__const"
#else
#define SECTION ".rodata.snellen_embedded_@arg_NAME@, \"a\""
#endif

__asm__(".pushsection " SECTION R"assembly(
  /* @hash@ */
  .balign 64
  .globl snellen_embedded_@arg_NAME@
snellen_embedded_@arg_NAME@:
  .incbin "@escaped_path@", 0, @size@
  .popsection
)assembly");
]])
  target_sources(${target} PRIVATE "${source}")
  target_include_directories(${target} SYSTEM PRIVATE "${directory}")
  # Link-time optimisation cannot see a symbol that is defined in assembly.
  set_source_files_properties("${source}" TARGET_DIRECTORY ${target} PROPERTIES
    COMPILE_OPTIONS -fno-lto SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
endfunction()
