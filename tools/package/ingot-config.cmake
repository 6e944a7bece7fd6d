# Defines ingot::ingot and ingot::ingot_lean, and each again with _static after its name; and
# ingot::ingot_cuda. The archive for Arm has neither that nor oneDNN.

get_filename_component(_ingot_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(_ingot_needs libpcre2-8.so.0 libutf8proc.so.3)

foreach(_ingot_name ingot_lean ingot_cuda ingot)
  if(_ingot_name STREQUAL "ingot" AND EXISTS "${_ingot_root}/lib/ingot/libdnnl.so.3")
    list(APPEND _ingot_needs libdnnl.so.3)
  endif()
  if(TARGET ingot::${_ingot_name} OR NOT EXISTS "${_ingot_root}/lib/lib${_ingot_name}.so")
    continue()
  endif()
  list(TRANSFORM _ingot_needs PREPEND "${_ingot_root}/lib/ingot/" OUTPUT_VARIABLE _ingot_paths)

  add_library(ingot::${_ingot_name} SHARED IMPORTED)
  set_target_properties(ingot::${_ingot_name} PROPERTIES
    IMPORTED_LOCATION "${_ingot_root}/lib/lib${_ingot_name}.so"
    IMPORTED_SONAME "lib${_ingot_name}.so"
    INTERFACE_INCLUDE_DIRECTORIES "${_ingot_root}/include")

  if(_ingot_name STREQUAL "ingot_cuda")
    continue()
  endif()
  add_library(ingot::${_ingot_name}_static STATIC IMPORTED)
  set_target_properties(ingot::${_ingot_name}_static PROPERTIES
    IMPORTED_LOCATION "${_ingot_root}/lib/lib${_ingot_name}.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_ingot_root}/include"
    INTERFACE_LINK_LIBRARIES "${_ingot_paths};stdc++;m;pthread")
endforeach()
