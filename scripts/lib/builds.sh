# shellcheck shell=bash
# The named builds. Source it from the repository's root, after setup.sh.

# Together, these cover every option that the packaging tests do not. The longest are first, so that none runs alone.
CI_BUILDS=(release sanitize aarch64 armv7 threads clang-strict)
ALL_BUILDS=("${CI_BUILDS[@]}" strict program debug clang header-only gcc-strict
  aarch64-header-only aarch64-strict armv7-header-only)

NEWEST_XSIMD=14.2
# Clang's analyser analyses unity sources only if their path contains this string.
LINT_BUILD=UnifiedSource

# load_build_settings BUILD: sets the `packages` and CMake `options` that it needs beyond those of every build.
load_build_settings() {
  local clang=-DCMAKE_CXX_COMPILER=clang++-$LLVM
  local no_extras=(-DSNELLEN_BUILD_{BENCHMARKS,C_API,EXAMPLES}'=OFF')
  local tests_only=(-DSNELLEN_BUILD_CLI=OFF "${no_extras[@]}")
  local header_only=(-DSNELLEN_DISPATCH=OFF -DSNELLEN_OPENMP=OFF)
  local flags=-DCMAKE_CXX_FLAGS_RELEASE
  local strict="$flags=-O2 -fno-exceptions -fno-rtti -ffast-math"
  local xsimd=-DSNELLEN_XSIMD_DIR=$PWD/build-xsimd-$NEWEST_XSIMD/include
  # The kernels' translation units stay at -O2.
  local fast_compile=("$flags=-O1" -DSNELLEN_FAST_COMPILE=ON)
  packages=()
  case $1 in
    release | "$LINT_BUILD") options=(-DSNELLEN_BUILD_{C_API,CLI,TESTS,BENCHMARKS,EXAMPLES}'=ON' -DSNELLEN_FAST_COMPILE=ON) ;;
    program) options=(-DSNELLEN_BUILD_CLI=ON -DSNELLEN_BUILD_TESTS=OFF "${no_extras[@]}") ;;
    debug) options=(-DCMAKE_BUILD_TYPE=Debug "${tests_only[@]}") ;;
    clang) options=("$clang") ;;
    sanitize) options=("$clang" '-DSNELLEN_SANITIZE=address,undefined' "${no_extras[@]}") ;;
    # ThreadSanitizer cannot see OpenMP's own locks. One instruction set is enough to find a data race.
    threads)
      options=("$clang" -DSNELLEN_SANITIZE=thread "${header_only[@]}" "$flags=-O1 -march=native" "${no_extras[@]}")
      ;;
    header-only) options=("${header_only[@]}" "$flags=-O2 -fopenmp" "${tests_only[@]}") ;;
    strict) options=(-DSNELLEN_SINGLE_HEADER=ON "${header_only[@]}" "$strict -march=native" "${tests_only[@]}") ;;
    # With OpenMP from the user's own flags.
    clang-strict) options=("$clang" "$xsimd" -DSNELLEN_OPENMP=OFF "$strict -fopenmp" "${tests_only[@]}") ;;
    gcc-strict) options=("$xsimd" "$strict" "${tests_only[@]}") ;;
    aarch64) options=("${fast_compile[@]}") ;;
    aarch64-strict) options=("$xsimd" "$strict") ;;
    armv7) options=(-DSNELLEN_SINGLE_HEADER=ON "${fast_compile[@]}") ;;
    aarch64-header-only | armv7-header-only) options=("${header_only[@]}") ;;
    *)
      echo "Unknown build '$1'; expected one of: ${ALL_BUILDS[*]}" >&2
      exit 2
      ;;
  esac
  [[ $1 != "$LINT_BUILD" ]] || options+=(-DSNELLEN_BUILD_PYTHON=ON)
  [[ ${options[0]} != "$clang" ]] || packages=("${CLANG_PACKAGES[@]}")
  case ${1%%-*} in
    aarch64) packages=(g++-aarch64-linux-gnu) ;;
    armv7) packages=(g++-arm-linux-gnueabihf) ;;
    *) return 0 ;;
  esac
  packages+=(qemu-user googletest)
  options+=(--toolchain "$PWD/cmake/toolchains/${1%%-*}.cmake" "${tests_only[@]}"
    -DFETCHCONTENT_SOURCE_DIR_GOOGLETEST=/usr/src/googletest)
}

get_build_directory() {
  if [[ $1 == release ]]; then echo build; else echo "build-$1"; fi
}

# Warnings are errors only on request: a compiler newer than ours must not stop a user's build.
configure_build() {
  local packages options
  load_build_settings "$1"
  require_packages "${BUILD_PACKAGES[@]}" "${packages[@]}"
  [[ ${options[*]} != *SNELLEN_XSIMD_DIR* ]] || require_conda_package xsimd "$NEWEST_XSIMD" --no-deps
  log_step "Configuring $1"
  CMAKE_GENERATOR=Ninja cmake -S . -B "$(get_build_directory "$1")" --log-level=WARNING -Wno-deprecated \
    -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DSNELLEN_WERROR="${SNELLEN_WERROR:-OFF}" "${options[@]}"
}

# build_targets BUILD [TARGET...]: the default is every target.
build_targets() {
  configure_build "$1" || return
  log_step "Building $1"
  run_with_huge_pages \
    cmake --build "$(get_build_directory "$1")" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${2:-all}" "${@:3}"
}

# Builds the wheel that SNELLEN_WHEEL then names, and adds the same extension to the editable install.
build_wheel() {
  local options=(--quiet --disable-pip-version-check --no-deps --no-build-isolation -Cbuild-dir=build-wheel
    "-Ccmake.define.SNELLEN_WERROR=${SNELLEN_WERROR:-OFF}")
  require_python_project
  log_step "Building the wheel"
  rm -rf build-wheel/dist
  python -m pip wheel "${options[@]}" --wheel-dir build-wheel/dist . || return
  python -m pip install "${options[@]}" --editable . || return
  SNELLEN_WHEEL=$(realpath build-wheel/dist/*.whl)
  export SNELLEN_WHEEL
}
