if(ISOFORM_TESTS)
  find_package(rapidcheck REQUIRED CONFIG)
endif()

isoform_component(plan PUBLIC isoform_ir TEST rapidcheck)
