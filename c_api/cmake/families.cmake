# Lists the tables that registries collect, so that adding a family means adding one file:
# ops/**/NAME_ops.c defines NAME_ops.
function(list_families pattern output)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${pattern})
  set(lines "")
  foreach(path ${files})
    get_filename_component(name ${path} NAME_WE)
    string(APPEND lines "FAMILY(${name})\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${output} CONTENT "${lines}")
endfunction()

list_families(ops/*_ops.c op_families.inc)
list_families(autodiff/*_rules.c rule_families.inc)
