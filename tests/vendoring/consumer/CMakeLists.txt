# A user's project. It takes snellen from SOURCE, from GIT_URL, or else from an installed copy.
cmake_minimum_required(VERSION 4.4)
project(consumer LANGUAGES CXX)

if(SOURCE)
  add_subdirectory(${SOURCE} snellen)
elseif(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(snellen GIT_REPOSITORY ${GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(snellen)
else()
  find_package(snellen 0.1 REQUIRED)
endif()

add_executable(app app.cpp)
target_link_libraries(app PRIVATE snellen::snellen)
snellen_embed_model(app NAME dfqa FILE ${SNELLEN_WEIGHTS_DIR}/dfqa.gguf)

# Never built: the test reads only its compile command.
add_library(unrelated OBJECT EXCLUDE_FROM_ALL app.cpp)
