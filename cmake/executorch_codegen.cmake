# Writes one ExecuTorch kernel for each schema of kernels.yaml. ExecuTorch's own generator would
# make the build depend on PyTorch.

# The C++ type that ExecuTorch passes for a schema type.
function(fused_quant_cpp_type schema_type result)
  set(types
    "Tensor" "const Tensor&"
    "Tensor!" "Tensor&"
    "Tensor?" "const std::optional<Tensor>&"
    "Tensor<>" "ArrayRef<Tensor>"
    "ScalarType" "::executorch::aten::ScalarType"
    "bool" "bool"
    "int" "int64_t"
    "int?" "std::optional<int64_t>"
    "int<>" "ArrayRef<int64_t>"
    "int<>?" "std::optional<ArrayRef<int64_t>>"
    "float" "double"
    "float<>?" "std::optional<ArrayRef<double>>"
    "str" "std::string_view")
  list(FIND types "${schema_type}" index)
  if(index EQUAL -1)
    message(FATAL_ERROR "kernels.yaml has the type ${schema_type}, which ExecuTorch kernels lack")
  endif()
  math(EXPR index "${index} + 1")
  list(GET types ${index} type)
  set(${result} "${type}" PARENT_SCOPE)
endfunction()

# Appends to the caller's `declarations`, `definitions` and `registrations`.
function(fused_quant_generate_kernel entry)
  string(REGEX MATCH "::([a-z0-9_]+)\\.out\\(([^)]*)\\).*::([a-z0-9_]+)\"" _ "${entry}")
  set(op ${CMAKE_MATCH_1})
  set(kernel ${CMAKE_MATCH_3})
  string(REGEX MATCHALL "[A-Za-z!?<>]+ [a-z_]+" schema_parameters "${CMAKE_MATCH_2}")
  set(parameters "KernelRuntimeContext& ctx")
  set(arguments "")
  set(outs "")
  foreach(parameter IN LISTS schema_parameters)
    string(REPLACE " " ";" parameter "${parameter}")
    list(POP_FRONT parameter schema_type name)
    fused_quant_cpp_type("${schema_type}" type)
    string(APPEND parameters ",\n    ${type} ${name}")
    if(schema_type STREQUAL "Tensor!")
      list(APPEND outs ${name})
    else()
      string(APPEND arguments "\n      .add(\"${name}\", ${name})")
    endif()
  endforeach()
  list(JOIN outs ", " results)
  if(results STREQUAL outs)
    set(signature "Tensor& ${kernel}(${parameters})")
  else()
    list(TRANSFORM outs REPLACE ".+" "Tensor&" OUTPUT_VARIABLE returns)
    list(JOIN returns ", " returns)
    set(signature "std::tuple<${returns}> ${kernel}(${parameters})")
  endif()
  string(APPEND declarations "${signature};\n\n")
  string(APPEND definitions "${signature} {\n  et::Call(\"${op}\")${arguments}\n"
    "      .run(ctx, {${results}});\n  return {${results}};\n}\n\n")
  string(APPEND registrations
    "    Kernel(\"fused_quant::${op}.out\", et::call_from_stack<${kernel}>),\n")
  return(PROPAGATE declarations definitions registrations)
endfunction()

function(fused_quant_generate_kernels yaml templates destination)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${yaml})
  file(READ ${yaml} text)
  # Square brackets and semicolons have a meaning in CMake's lists.
  string(REGEX REPLACE "#[^\n]*" "" text "${text}")
  string(REGEX REPLACE "\\([a-z]!\\)" "!" text "${text}")
  string(REPLACE "[" "<" text "${text}")
  string(REPLACE "]" ">" text "${text}")
  string(REPLACE "SymInt" "int" text "${text}")
  string(REGEX MATCHALL "- func:[^\"]*\"[^\"]*\"" entries "${text}")
  set(declarations "")
  set(definitions "")
  set(registrations "")
  foreach(entry IN LISTS entries)
    fused_quant_generate_kernel("${entry}")
  endforeach()
  configure_file(${templates}/executorch.h.in ${destination}/include/fused_quant/executorch.h @ONLY)
  configure_file(${templates}/kernels.cpp.in ${destination}/kernels.cpp @ONLY)
endfunction()
