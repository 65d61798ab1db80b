# ARMv7 Linux with NEON, with Debian's or Ubuntu's g++-arm-linux-gnueabihf. CTest runs the tests under qemu-user.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR armv7l)
set(CMAKE_C_COMPILER arm-linux-gnueabihf-gcc)
set(CMAKE_CXX_COMPILER arm-linux-gnueabihf-g++)
# The warning is about an ABI change in GCC 7.1.
set(CMAKE_CXX_FLAGS_INIT "-mfpu=neon -Wno-psabi")
# The oldest core with NEON: it has no fused multiply-add and no integer division.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-arm -cpu cortex-a8 -L /usr/arm-linux-gnueabihf)
