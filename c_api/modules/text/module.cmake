if(NOT CMAKE_CXX_COMPILER)
  message(STATUS "Leaving out the text module, which needs a C++ compiler")
  return()
endif()

# Since 2023, RE2's header also calls Abseil, whose libraries pkg-config names.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(RE2 QUIET re2)
endif()

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_INCLUDES ${RE2_INCLUDE_DIRS})
set(CMAKE_REQUIRED_LIBRARIES re2 ${RE2_LDFLAGS})
check_cxx_source_compiles([[
  #include <re2/re2.h>
  int main() { return RE2::FullMatch("", RE2("")); }
]] TFC_RE2_LINKS)
unset(CMAKE_REQUIRED_INCLUDES)
unset(CMAKE_REQUIRED_LIBRARIES)
if(NOT TFC_RE2_LINKS)
  message(STATUS "Leaving out the text module, which needs: re2")
  unset(TFC_RE2_LINKS CACHE)
  return()
endif()

add_module(text HEADERS unicode/normalizer2.h LIBRARIES icuuc)
if(TARGET pytfc_text)
  target_include_directories(pytfc_text SYSTEM PRIVATE ${RE2_INCLUDE_DIRS})
  target_link_libraries(pytfc_text PRIVATE re2 ${RE2_LDFLAGS})
endif()
