set(base_folders posix darwin compat)
set_target_properties(tensorflow PROPERTIES SOVERSION 2)
target_compile_definitions(tensorflow PRIVATE _REENTRANT)  # For lgamma_r.
# int64_t and intmax_t have one size here, but they are two types.
set(system_options -include${PROJECT_SOURCE_DIR}/base/compat/libc.h -Wno-format)
target_compile_options(tensorflow PRIVATE ${system_options})
add_compile_options(${system_options})
target_link_options(tensorflow PRIVATE LINKER:-dead_strip)
