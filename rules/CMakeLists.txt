isoform_component(rules PUBLIC isoform_ir isoform_egraph PRIVATE Boost::headers)

# The built-in rules are embedded as text, and parsed like a user's.
file(GLOB topics CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} library/*.rules)
set(embedded "")
foreach(topic IN LISTS topics)
  file(READ ${PROJECT_SOURCE_DIR}/${topic} text)
  string(APPEND embedded "{\"${topic}\", R\"rules(${text})rules\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${topic})
endforeach()
file(CONFIGURE OUTPUT rule_library.inc CONTENT "@embedded@" @ONLY)
target_include_directories(isoform_rules PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
