# find_package(ktau) gives ktau::ktau (shared), ktau::static and ktau::disabled, which compiles
# the instrumentation out. ktau_FORTRAN_MODULE is the source file to add to a Fortran target.

get_filename_component(_ktau_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(ktau_FORTRAN_MODULE "${_ktau_prefix}/include/ktau.f90")

if(NOT TARGET ktau::ktau)
  add_library(ktau::ktau SHARED IMPORTED)
  set_target_properties(ktau::ktau PROPERTIES
    IMPORTED_LOCATION "${_ktau_prefix}/lib/libktau.so.0"
    IMPORTED_SONAME libktau.so.0)

  add_library(ktau::static STATIC IMPORTED)
  set_target_properties(ktau::static PROPERTIES
    IMPORTED_LOCATION "${_ktau_prefix}/lib/libktau.a"
    INTERFACE_LINK_LIBRARIES "pthread;${CMAKE_DL_LIBS};m")

  add_library(ktau::disabled INTERFACE IMPORTED)
  set_target_properties(ktau::disabled PROPERTIES INTERFACE_COMPILE_DEFINITIONS KTAU_DISABLE)

  set_target_properties(ktau::ktau ktau::static ktau::disabled PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_ktau_prefix}/include")
endif()

unset(_ktau_prefix)
