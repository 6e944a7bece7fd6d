cmake_minimum_required(VERSION 3.16)
project(ingot_examples C CXX)

find_package(ingot 1 REQUIRED)

add_executable(generate generate.c)
target_link_libraries(generate ingot::ingot)

add_executable(batch batch.c)
target_link_libraries(batch ingot::ingot)

add_executable(chat chat.cc)
target_compile_features(chat PRIVATE cxx_std_17)
target_link_libraries(chat ingot::ingot)

add_executable(search search.cc)
target_compile_features(search PRIVATE cxx_std_17)
target_link_libraries(search ingot::ingot)

# Without oneDNN, and linked into the program.
add_executable(lean_chat chat.cc)
target_compile_features(lean_chat PRIVATE cxx_std_17)
target_link_libraries(lean_chat ingot::ingot_lean_static)
